"""The commands other than `check` and `build`. Each is imported only when it is run."""
