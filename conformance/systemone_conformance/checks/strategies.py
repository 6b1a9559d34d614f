"""Generated requests. They stay short, because a short prompt shows one wrong byte best."""

import json
import math
import struct

from hypothesis import strategies as st
from systemone_fixtures.cases import case
from systemone_fixtures.cases.classifier import pair
from systemone_fixtures.cases.rendering import NEAR_SPACES, SPACES
from systemone_fixtures.models.probes.vocabulary import CONTROL, USER_DEFINED
from systemone_reference.values import Json

from ..divergences.imitations import library_float, printf_float

Requests = st.SearchStrategy[str]

# Hand-picked floats miss the faults of shortest-digit printing, so these are drawn by how they are stored and typed.
FLOATS = st.one_of(
    st.binary(min_size=8, max_size=8).map(lambda bits: struct.unpack("<d", bits)[0]).filter(math.isfinite),
    st.builds(lambda n, places: n / 10**places, st.integers(-(10**9), 10**9), st.integers(0, 9)),
    st.builds(lambda n, power: float(f"{n}e{power}"), st.integers(-99, 99), st.integers(-8, 24)),
    st.integers(-1074, 1023).map(lambda power: 2.0**power),
)
INTEGERS = st.one_of(
    st.integers(-(2**63), 2**63 - 1),
    st.builds(
        lambda sign, bits, step: sign * (2**bits + step),
        *(st.sampled_from([1, -1]), st.integers(0, 62), st.integers(-1, 1)),
    ),
)
CHARACTERS = st.one_of(
    st.characters(max_codepoint=0x7F),
    st.sampled_from(SPACES + NEAR_SPACES),
    st.characters(categories=["Cc", "Cf", "Co", "Cn", "Mn", "Mc", "Me", "Zl", "Zp", "Zs", "Lt", "Lm", "Nl", "No"]),
    st.characters(min_codepoint=0x10000),
    st.characters(codec="utf-8"),
)
WORDS = st.text('abAB01 _-\n"', max_size=4)
UNICODE = st.text(CHARACTERS, min_size=1, max_size=5)
FRAGMENTS = [*CONTROL, *USER_DEFINED, "<|", "|>", "<", ">", "|", "¦", "%", "a_1", " ", "\u200b", "<<clef:", "<<d1omni:"]
SPECIAL = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=4).map("".join)
SCALARS = st.none() | st.booleans() | st.integers(-99, 99) | st.sampled_from([0.5, 20.0]) | WORDS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=6
)
# With no reference, a known divergence could not be recognised, so its floats are left out of these.
SAFE_FLOATS = FLOATS.filter(lambda x: library_float(x) == printf_float(x) == repr(x))
LEAVES = SAFE_FLOATS | INTEGERS | st.text('aB1 é日😀"\\\n', max_size=4).map("x{}".format)
FLAT_OBJECTS = st.dictionaries(st.sampled_from(["b", "a", "10", "2", "é"]), LEAVES, min_size=2, max_size=4)


def in_each_place(values: st.SearchStrategy[Json], keys: st.SearchStrategy[str] = WORDS) -> Requests:
    """The values go in as the state, the instructions, and the last option's description."""

    def write(state: Json, instructions: Json, key: str, description: Json) -> str:
        return case.body(state, case.choice(dict.fromkeys(case.KEYS[:7]) | {key: description}, instructions))

    return st.builds(write, values, values, keys, values)


def in_values_and_keys(texts: st.SearchStrategy[str]) -> Requests:
    return in_each_place(texts | st.builds(lambda key, text: [{key: text}], texts, texts), texts)


def sweep(numbers: st.SearchStrategy[float] | st.SearchStrategy[int]) -> Requests:
    """A request has twelve numbers. Shrinking turns the innocent ones to 0."""
    return st.lists(numbers, min_size=12, max_size=12).map(case.body)


def of_any_size() -> Requests:
    questions = st.one_of(
        st.integers(1, 56).map(case.numbered), st.integers(0, 12).map(case.score), st.just(case.noul())
    )
    return st.lists(questions, min_size=1, max_size=2).map(lambda asked: case.asking(*asked))


def budgeted() -> Requests:
    def write(lengths: list[int], question: int) -> str:
        options = {str(i): case.filler(length, i) for i, length in enumerate(lengths)}
        return case.asking(case.choice(options, case.filler(question)))

    return st.builds(write, st.lists(st.integers(0, 60), min_size=1, max_size=9), st.integers(1, 220))


def damaged(valid: list[str]) -> Requests:
    """One field of a valid request is replaced or removed. Most are then invalid; the reference says which."""

    def damage(request: str, field: str, value: Json) -> str:
        body = json.loads(request)
        holder = body["questions"]["q"] if field in ("type", "instructions", "criteria") else body
        holder.pop(field, None)
        holder.update(case.present({field: value}))
        return json.dumps(body)

    fields = ["type", "instructions", "criteria", "state", "questions", "files", "images", "videos"]
    junk = st.just(case.ABSENT) | VALUES | st.sampled_from(["choice", "score", "noul"])
    return st.builds(damage, st.sampled_from(valid), st.sampled_from(fields), junk)


# These two tables are by requirement.
VALID = [case.asking(asked) for asked in (case.choice("cd"), case.score(2), case.noul({"true": "t"}))]
FOR_ANY_QUESTION = {
    "render.json": in_each_place(VALUES),
    "render.floats": sweep(FLOATS),
    "render.integers": sweep(INTEGERS),
    "render.unicode": in_values_and_keys(UNICODE),
    "render.special-tokens": in_values_and_keys(SPECIAL),
    "request.option-limit": of_any_size(),
    "request.criteria": damaged(VALID),
    "layout.head-budget": budgeted(),
    "layout.piece-budget": budgeted(),
}
FOR_CLASSIFIER = {
    "render.unicode": UNICODE.map(pair),
    "render.special-tokens": SPECIAL.map(pair),
    "request.criteria": damaged([pair(), pair("s", case.noul(case.ABSENT, case.ABSENT))]),
}
