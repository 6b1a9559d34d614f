"""Comparing a reply with the right one, and explaining a difference."""
