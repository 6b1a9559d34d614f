"""Reading a label as one of a question's options. Where two readings are possible, it refuses."""

import json
import re

from systemone_reference.values import Json

TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "t", "1"), "true"),
    **dict.fromkeys(("false", "no", "n", "f", "0"), "false"),
}


def plain(text: str) -> str:
    """Without the differences that typing and spreadsheets make.

    >>> plain(" Yes "), plain("2.0"), plain("2,00")
    ('yes', '2', '2')
    """
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", " ".join(text.split()).casefold())


def option_for(label: Json, question: Json) -> str | None:
    """The key of the right option, or None for a blank. Raises ValueError."""
    text = label if isinstance(label, str) else json.dumps(label)
    kind, criteria = question.get("type") or "choice", question.get("criteria")
    if kind == "choice" and isinstance(criteria, dict) and isinstance(label, str) and label in criteria:
        return label
    if label is None or not plain(text):
        return None

    if kind == "noul":
        readings, wanted = {TRUTH[plain(text)]} if plain(text) in TRUTH else set(), "yes or no"
    elif kind == "score" and isinstance(criteria, list):
        names = [(str(level), [str(level), str(description)]) for level, description in enumerate(criteria)]
        # A JSON number is a level. Text could be a level or its description.
        readings = {
            key for key, spellings in names if plain(text) in map(plain, spellings[: 1 + isinstance(label, str)])
        }
        wanted = f"a level from 0 to {len(criteria) - 1}, or its description"
    elif kind == "choice" and isinstance(criteria, dict):
        readings = {key for key in criteria if plain(key) == plain(text)}
        if not readings and len(criteria) == 2 and {TRUTH.get(plain(key)) for key in criteria} == {"true", "false"}:
            readings = {key for key in criteria if TRUTH[plain(key)] == TRUTH.get(plain(text))}
        wanted = "one of " + ", ".join(list(criteria)[:10])
    else:
        raise ValueError("the question has no valid type and criteria")

    if len(readings) > 1:
        cure = "use JSON Lines, with the level as a number" if kind == "score" else "write the key exactly"
        raise ValueError(f"{text!r} could be {' or '.join(sorted(readings))}: {cure}")
    if not readings:
        raise ValueError(f"{text[:80]!r} is not {wanted}")
    return readings.pop()
