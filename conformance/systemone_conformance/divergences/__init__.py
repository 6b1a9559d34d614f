"""What llama.cpp is known to do otherwise than the specification, and how to recognise it."""
