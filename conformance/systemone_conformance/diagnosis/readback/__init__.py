"""Reading a server's own prompt from its probabilities. aiming.py plans a reading, and asking.py makes it."""
