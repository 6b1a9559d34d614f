"""judge.py STATUS LIMIT: holds reply.txt, which is a body and then a status, against right-reply.json.

It exits 1 if they differ. LIMIT bounds the error of a centred log-probability. It needs only Python 3.
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def shares(answer: Any) -> dict[str, float]:
    return {"true": answer["noul"], "false": 1 - answer["noul"]} if "noul" in answer else answer["probabilities"]


def faults_of_answer(right: Any, got: Any, limit: float) -> Iterator[str]:
    p, q = shares(right), shares(got)
    errors = [math.log(max(q[key], 1e-12) / max(p[key], 1e-12)) for key in p]
    gap = max(abs(error - sum(errors) / len(errors)) for error in errors)
    if gap > limit:
        yield f"a centred log-probability is off by {gap:.3g}; the limit is {limit:g}"
        return
    if p.keys() != q.keys() or abs(sum(q.values()) - 1) > 1e-9:
        yield "the probabilities are not those of its options, or do not sum to 1"
    for name in right.keys() - {"probabilities", "noul"}:
        if name in ("score", "confidence"):
            is_right = abs(got[name] - right[name]) <= 1e-9 + len(p) * sum(abs(p[key] - q[key]) for key in p)
        else:
            is_right = got[name] == right[name] or (name == "choice" and q[got[name]] > q[right[name]])
        if not is_right:
            yield f"{name} is {got[name]!r} instead of {right[name]!r}"


def faults(right: Any, got: Any, limit: float) -> Iterator[str]:
    if "error" in right:
        yield from (f"error.{key} differs" for key in ("code", "type") if got["error"][key] != right["error"][key])
        return
    for name, count in right["usage"].items():
        if json.dumps(got["usage"][name]) != json.dumps(count):
            yield f"{name} is {got['usage'][name]} instead of {count}"
    if got["answers"].keys() != right["answers"].keys():
        yield "the answers are not those of the questions"
    for name, answer in right["answers"].items():
        yield from (f"question {name!r}: {fault}" for fault in faults_of_answer(answer, got["answers"][name], limit))


if __name__ == "__main__":
    wanted, limit = sys.argv[1], float(sys.argv[2])
    body, _, status = Path("reply.txt").read_text(encoding="utf-8", errors="replace").rpartition("\n")
    print(body)
    found = [f"the status is {status} instead of {wanted}"] if status != wanted else []
    try:
        found = found or list(faults(json.loads(Path("right-reply.json").read_bytes()), json.loads(body), limit))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        found = [f"the reply does not have the right form ({error!r})"]
    print("\n".join(f"WRONG: {fault}" for fault in found) or "RIGHT", file=sys.stderr)
    sys.exit(1 if found else 0)
