"""Measuring and fitting a model's calibration."""
