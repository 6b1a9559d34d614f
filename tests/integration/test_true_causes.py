"""Mistakes in the real server whose causes are easily mistaken, or that need several things at once to show."""

import deep_planting
import pytest
from real_server import check_here
from systemone_conformance.core.processes import USER_ENVIRONMENT
from systemone_conformance.core.storage import cache_folder, exclusive
from systemone_conformance.reports.outline import FAILURES, sections

pytestmark = pytest.mark.thorough

# By mistake: a check that it fails, words of its cause, and an operation that the report must name.
EXPECTED = {
    "q6-k-subnormal-scale": ("vllm-decision2/replica.weights.lookup-q6_k", "the lookup of embeddings", "GET_ROWS"),
    "q4-0-high-nibble-offset": ("vllm-d3/replica.weights.*q4_0", "the lookup of embeddings", "GET_ROWS"),
    "q8-0-token-in-a-tile": ("granite-switch/replica.weights.exact-q8_0", "from 64 tokens on", "MUL_MAT"),
    "norm-grid-limit": ("clef/replica.shape.rows", "only with 48 heads in one micro-batch", "RMS_NORM"),
    "variance-of-whole-blocks": ("laya/replica.shape.heads-6-on-6", "its embeddings, its norms", "NORM"),
    "type-embeddings-accumulate": ("laya/replica.scheduling.shared-prefixes", "the decision head", "ADD"),
    "prefix-hashes-not-chained": ("granite-switch/replica.scheduling.lookalikes", "after other requests", None),
    "softmax-first-streams-mask": ("lev/replica.scheduling.small-batches-together", "beside other requests", None),
    "transposed-values-stream-offset": ("openjev/replica.scheduling.small-batches", "a cache for each slot", None),
    "position-table-same-count": ("openjev/replica.media.images", "as many patches as the table", None),
}
BY_CHANCE = "slices-assumed-equal"  # it shows only when certain requests meet in one batch


@pytest.fixture(scope="module")
def faulty():
    with exclusive(folder := cache_folder("tools", "subtly-faulty")):
        return deep_planting.build(folder, (*EXPECTED, BY_CHANCE))


@pytest.mark.parametrize("mistake", EXPECTED)
def test_the_one_cause_is_the_true_one(mistake, faulty, monkeypatch):
    case, words, operation = EXPECTED[mistake]
    monkeypatch.setitem(USER_ENVIRONMENT, "MUTANT", mistake)
    (group,) = sections(check_here("--server", faulty, "--case", case))[FAILURES]
    assert words in group.title
    assert not operation or operation in {each.partition(":")[0] for each in group.example.suspects}


def test_no_switch_is_a_workaround_by_luck(faulty, monkeypatch):
    monkeypatch.setitem(USER_ENVIRONMENT, "MUTANT", BY_CHANCE)
    cases = (f"--case=granite-switch/replica.scheduling.{name}" for name in ("together", "hundreds"))
    (group,) = sections(check_here("--server", faulty, *cases))[FAILURES]
    assert group.example.switches == ("-fa off",)
