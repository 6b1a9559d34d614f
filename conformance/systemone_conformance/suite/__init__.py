"""The checks, and the pytest suite that runs them."""

import os

from systemone_reference.engine import cache_root

# Hypothesis would otherwise keep its tables in the user's working folder.
os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache_root().absolute() / "hypothesis"))
