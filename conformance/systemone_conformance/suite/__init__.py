"""The checks as pytest tests. test_conformance.py says how to run them."""
