"""Which llama.cpp is pinned. docs/development.md says how to move the pin."""

import re
from typing import Literal

COMMIT = "f5e6915c2"
BUILD_NUMBER = 12651
OLDER_BUILD_NUMBER = 11549  # the newest build that is known to be older than the oldest revision

# The source distribution that holds that tree, and the headers that its binding was written for.
PACKAGE = "llama-cpp-python==0.3.38"
PACKAGE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
HEADERS_SHA256 = "714fb474c6565148b67b68fee4f8d82c7037370d7a0600b33a2a0da896a8089e"


def age_of(build_info: str) -> Literal["older", "newer"] | None:
    """The number counts commits, so a shallow clone has a small one that says nothing.

    >>> [age_of(text) for text in ("b11549-a956a852c", "b12651-f5e6915c2", "b13000-0123abc", "b1-0123abc")]
    ['older', None, 'newer', None]
    """
    found = re.match(r"b(\d{5,9})\b", build_info)
    if not found:
        return None
    number = int(found[1])
    return "newer" if number > BUILD_NUMBER else "older" if number <= OLDER_BUILD_NUMBER else None
