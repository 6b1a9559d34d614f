"""Reading files as people keep them."""
