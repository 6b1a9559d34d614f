"""One report, in several forms."""
