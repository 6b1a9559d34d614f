"""Accounting for a wrong reply: as a known divergence, or by its cause."""
