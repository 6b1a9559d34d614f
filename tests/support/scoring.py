"""What tests measure of replies."""

from systemone_conformance.comparison.compare import Comparison, centred_logs
from systemone_conformance.comparison.replies import shares_of, tokens_in
from systemone_fixtures.models.replicas.recorded import Scored


def widest_gap(right, got):
    """Both must have numbers. Otherwise the gap is infinite, and would pass for a strong signal."""
    seen = Comparison(right, got)
    assert seen.samples, (right, got)
    return seen.gap


def scored(reply):
    """This is a reply as the replicas' golden files keep it: by sorted ids and keys, and a noul's true first."""
    assert reply.status == 200, reply

    def values(answer):
        shares = shares_of(answer)
        return centred_logs(shares[key] for key in sorted(shares, reverse=answer["type"] == "noul"))

    return Scored(tokens_in(reply), tuple(values(answer) for _, answer in sorted(reply.body["answers"].items())))
