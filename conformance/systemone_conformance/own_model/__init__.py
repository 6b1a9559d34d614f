"""The library for users' own models and data."""
