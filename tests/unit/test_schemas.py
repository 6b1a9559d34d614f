"""The compiled validator, which decides, agrees with jsonschema, which gives the words."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st
from systemone_fixtures.records import golden
from systemone_fixtures.schemas import violation, worded_violation

REPLY = golden("lev")["response.shape.each-type"].reply.body
ABSENT = object()


def places(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


@settings(max_examples=400)
@given(st.sampled_from(list(places(REPLY))), st.sampled_from([ABSENT, None, True, -1, 2, 0.5, 1.0, "noul", [], {}]))
def test_they_agree_on_any_damaged_reply(path, value):
    reply = holder = copy.deepcopy(REPLY)
    for key in path[:-1]:
        holder = holder[key]
    del holder[path[-1]]
    if value is not ABSENT:
        holder[path[-1]] = value
    assert violation("response", reply) == worded_violation("response", reply)
