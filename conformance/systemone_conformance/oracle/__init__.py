"""The right answers, from the reference."""
