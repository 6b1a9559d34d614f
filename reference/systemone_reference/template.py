"""This module renders the model's Jinja template as Hugging Face renders a chat template."""

import json
import time
from collections.abc import Callable
from functools import lru_cache
from typing import NoReturn

import jinja2
from jinja2.ext import Extension, LoopControlExtension
from jinja2.nodes import Node
from jinja2.parser import Parser

from .model import Inputs
from .runtime import sandbox
from .text import limit_depth
from .values import BadModel, Json, Refusal


def environment(limited: bool = False) -> jinja2.Environment:
    jinja = sandbox.environment(
        limited, trim_blocks=True, lstrip_blocks=True, extensions=[LoopControlExtension, Generation]
    )
    jinja.filters["tojson"] = tojson
    jinja.globals["raise_exception"] = raise_exception
    jinja.globals["strftime_now"] = time.strftime
    return jinja


class Generation(Extension):
    """{% generation %} marks the assistant's text for training. Its body renders as if it were not there."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own declaration)

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def tojson(value: Json, ensure_ascii: bool = False, **style: Json) -> str:
    """Jinja's own filter sorts keys and escapes HTML. This one is plain json.dumps."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **style)


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@lru_cache(maxsize=16)
def compile_template(source: str, limited: bool = False) -> Callable[[Inputs], str]:
    """Return the function that writes a prompt from its inputs. `limited` is only for the sandbox."""
    try:
        template = sandbox.compiled(environment(limited), source)
    except jinja2.TemplateError as error:
        raise BadModel(f"its template does not parse: {error}") from None

    def render(inputs: Inputs) -> str:
        for value in inputs.values():
            limit_depth(value, count_scalars=False)
        try:
            return template(inputs)
        except jinja2.TemplateError as error:
            raise Refusal(f"the model's template failed: {error}", 500) from None

    return render
