"""Reaching a server, and what it offers."""
