"""Pure functions: two replies and a tolerance in, a difference out."""
