"""What only running the reference needs. A port has its own runtime, and can skip this folder."""
