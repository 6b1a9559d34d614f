"""Holding two sides' answers against each other, for `compare` and for updating a snapshot."""
