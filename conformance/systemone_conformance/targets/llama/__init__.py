"""All that the suite knows of llama.cpp: its source, build, variables, log lines and messages."""
