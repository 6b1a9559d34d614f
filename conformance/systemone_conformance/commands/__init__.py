"""A thin file for each command, named after it. cli.py has their descriptions."""
