"""Starting servers, talking to them, and finding out what they are."""
