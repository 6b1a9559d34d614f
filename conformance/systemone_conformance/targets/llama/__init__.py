"""Getting and compiling llama.cpp."""
