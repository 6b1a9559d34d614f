"""The user's own model file and requests."""
