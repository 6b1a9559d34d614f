"""This folder has what only running the reference needs. A port has its own runtime, and can skip it."""
