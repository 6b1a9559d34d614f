"""CI has time for only some cases of the slowest tests. `tox -e thorough` runs the others."""

import pytest


def of_which_in_ci(cases, *chosen):
    assert all(each in cases for each in chosen)
    return [each if each in chosen else pytest.param(each, marks=pytest.mark.thorough) for each in cases]
