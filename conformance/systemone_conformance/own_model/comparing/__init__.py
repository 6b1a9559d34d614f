"""The parts of `compare` and `snapshot`: their sides, pairs of answers, noise, the stored form, and the report."""
