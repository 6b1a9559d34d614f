"""laya's own server, with a mistake planted in it: laya_with.py MISTAKE"""

import json
import sys

import laya.agent
import laya.common
import laya.serve


def compact_state():
    def serialize(state):
        return state if isinstance(state, str) else json.dumps(state, ensure_ascii=False, separators=(",", ":"))

    laya.agent.serialize_state = laya.common.serialize_state = serialize


def levels_from_one():
    right = laya.common.render_options

    def render(question):
        texts = right(question)
        return [text.replace(f"level {n}:", f"level {n + 1}:", 1) for n, text in enumerate(texts)]

    laya.common.render_options = render


def no_clamp():
    laya.agent.clamp_temperature = lambda value, *_: float(value)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    laya.serve.main()
