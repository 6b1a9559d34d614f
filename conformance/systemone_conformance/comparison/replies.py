"""Reading a reply that may have any shape, and showing one in a line."""

import json

from systemone_reference import Reply
from systemone_reference.values import Json

from ..core.terminal import shorten


def shares_of(answer: Json) -> dict[str, float]:
    """These are an answer's probabilities by option. A noul has the options true and false."""
    if answer["type"] == "noul":
        return {"false": 1 - answer["noul"], "true": answer["noul"]}
    return dict(answer["probabilities"])


def tokens_in(reply: Reply) -> int | None:
    usage = reply.body.get("usage") if isinstance(reply.body, dict) else None
    count = usage.get("input_tokens") if isinstance(usage, dict) else None
    return int(count) if isinstance(count, int | float) else None


def outline_of(reply: Reply) -> dict[str, tuple[str, list[str]]]:
    """This has each question's type and options, and is empty for a refusal."""
    answers = reply.body["answers"] if reply.status == 200 else {}
    return {name: (each["type"], sorted(each.get("probabilities", ()))) for name, each in answers.items()}


def blank_reply(request: str) -> Reply:
    """This has the questions and options that the answer to a valid request must have, with no numbers."""
    answers = {}
    for name, question in json.loads(request)["questions"].items():
        criteria = () if question["type"] == "noul" else question["criteria"]
        keys = map(str, range(len(criteria))) if question["type"] == "score" else criteria
        answers[name] = {"type": question["type"], "probabilities": dict.fromkeys(keys)}
    return Reply(200, {"answers": answers})


def error_message(reply: Reply) -> str:
    error = reply.body.get("error", reply.body.get("detail")) if isinstance(reply.body, dict) else None
    if isinstance(error, list) and error and isinstance(error[0], dict):
        return f"{error[0].get('msg')}, at {show([each.get('loc') for each in error if isinstance(each, dict)])}"
    return str(error.get("message", "") if isinstance(error, dict) else error or "")


def same(a: Json, b: Json) -> bool:
    """The two are equal as JSON, where true is not 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return bool(a == b and isinstance(a, bool) == isinstance(b, bool))


def show(value: Json) -> str:
    return shorten(json.dumps(value, ensure_ascii=False))


def summary(reply: Reply, question: str | None = None) -> str:
    """This is a reply in one line: its status, and its error or one of its answers."""
    try:
        answers = reply.body["answers"]
        question = next(iter(answers)) if question is None else question
        which = f"question {show(question)} of {len(answers)}: " if answers.keys() != {question} else ""
        brief = json.loads(json.dumps(answers.get(question)), parse_float=lambda text: float(f"{float(text):.5g}"))
        return f"{reply.status}, {show(reply.body['usage']['input_tokens'])} tokens, {which}{show(brief)}"
    except (LookupError, TypeError, AttributeError, StopIteration):
        return f"{reply.status}, {show(reply.body)}"
