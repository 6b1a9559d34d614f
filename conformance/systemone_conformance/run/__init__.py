"""A run: survey the target, plan the checks, and execute them."""
