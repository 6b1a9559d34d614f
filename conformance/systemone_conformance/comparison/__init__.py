"""Pure functions on replies. compare.py holds one reply against another, and form.py judges one by itself."""
