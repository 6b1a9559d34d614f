"""Checking arithmetic on replicas: which trials there are, measuring one, and locating what fails it."""
