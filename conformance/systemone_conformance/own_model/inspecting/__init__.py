"""Faults in a model file that no server can be blamed for."""
