"""What is kept of one side's reply to one request."""

import hashlib
import json
from dataclasses import dataclass, field

from systemone_reference import Reply
from systemone_reference.values import Json

from ..sources import refusal_in


@dataclass(frozen=True)
class Record:
    status: int
    refusal: str = ""  # with its status
    tokens: int = 0
    answers: dict[str, Json] = field(default_factory=dict)  # each has its type, and "noul" or "probabilities"
    temperatures: dict[str, float] = field(default_factory=dict)  # by question, where they are known

    @property
    def outline(self) -> object:
        """Two records can be compared if this is equal."""
        if self.status != 200:
            return None
        return {name: (answer["type"], set(distribution(answer))) for name, answer in self.answers.items()}

    @property
    def reply(self) -> Reply:
        return Reply(self.status, {"answers": self.answers})


def record_of(answer: dict[str, Json]) -> Record:
    """From what a source gives."""
    if answer["status"] != 200:
        return Record(answer["status"], refusal_in(answer))
    response = answer["response"]
    answers = {
        name: {key: each[key] for key in ("type", "noul" if each["type"] == "noul" else "probabilities")}
        for name, each in response["answers"].items()
    }
    temperatures = {question["id"]: question["temperature"] for question in answer.get("questions", ())}
    return Record(200, "", int(response["usage"]["input_tokens"]), answers, temperatures)


def distribution(answer: Json) -> dict[str, float]:
    if answer["type"] == "noul":
        return {"false": 1 - answer["noul"], "true": answer["noul"]}
    return dict(answer["probabilities"])


def key_of(request: str) -> str:
    """Layout and escapes make no other request. The order of keys does, and so does 1.50 for 1.5.

    >>> key_of('{"a": "\\\\u00e9"}') == key_of('{"a":"é"}'), key_of('{"a":1.5}') == key_of('{"a":1.50}')
    (True, False)
    """

    def number(text: str) -> object:
        return {"number": text}  # every object of the request has the one key "", so none looks like this

    try:
        parts = json.loads(request, parse_float=number, parse_int=number, object_pairs_hook=lambda pairs: {"": pairs})
        text = json.dumps(parts)
    except (ValueError, RecursionError):
        text = ascii(request)
    return hashlib.sha256(text.encode()).hexdigest()[:20]
