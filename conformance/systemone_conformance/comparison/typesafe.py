"""What TypeSafe's published contract says of requests and errors. docs/servers.md names its sources."""

import json

from systemone_reference import Refusal, Reply
from systemone_reference.request import parse_json
from systemone_reference.rules import is_payload
from systemone_reference.values import Json

MODEL = "jev-latest"  # the name that its clients send by default
MOST_OPTIONS, MOST_LEVELS = 255, 10
INVALID, TOO_LARGE = 422, 413


def admits(request: bytes) -> bool:
    """Whether the request has the contract's types. Only then must a server answer it."""
    try:
        body = parse_json(request)
        json.loads(request.decode())  # which takes no byte order mark
    except (Refusal, ValueError):
        return False
    if not (isinstance(body, dict) and is_payload(body.get("state")) and isinstance(body.get("questions"), dict)):
        return False
    return bool(body["questions"]) and all(name and _is_question(each) for name, each in body["questions"].items())


def _is_question(question: Json) -> bool:
    if not (isinstance(question, dict) and _is_optional(question.get("instructions"))):
        return False
    criteria = question.get("criteria")
    match question.get("type"), criteria:
        case "choice", dict():
            return 1 <= len(criteria) <= MOST_OPTIONS and all(map(_is_optional, criteria.values()))
        case "score", list():
            return 1 <= len(criteria) <= MOST_LEVELS and all(map(is_payload, criteria))
        case "noul", dict():
            return criteria.keys() <= {"true", "false"} and all(map(_is_optional, criteria.values()))
        case "noul", None:
            return True
    return False


def _is_optional(value: Json) -> bool:
    return value is None or is_payload(value)


def has_detail(reply: Reply) -> bool:
    """Whether an error is in the contract's style at all."""
    return isinstance(reply.body, dict) and "detail" in reply.body


def is_validation_error(reply: Reply) -> bool:
    """422, with a list that says where each fault is, what it is, and of what type."""
    detail = reply.body["detail"] if has_detail(reply) else None
    fields = {"loc": list, "msg": str, "type": str}
    if reply.status != INVALID or not (isinstance(detail, list) and detail):
        return False
    return all(
        isinstance(each, dict) and isinstance(each.get(k), kind) for each in detail for k, kind in fields.items()
    )
