"""What every layer speaks of: options, checks, findings and the verdict, and the plumbing under them."""
