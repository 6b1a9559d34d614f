"""What users do with their own models and data."""
