"""What is asked of a server. Each check returns one finding."""
