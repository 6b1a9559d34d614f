"""Checking arithmetic on replicas: which trials there are, running one, and what comes of it."""
