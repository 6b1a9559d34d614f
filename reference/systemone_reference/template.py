"""The model's Jinja template, rendered as Hugging Face renders a chat template."""

import json
import time
from collections.abc import Callable
from functools import lru_cache
from typing import NoReturn

import jinja2
from jinja2.ext import Extension, LoopControlExtension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from .model import Inputs
from .runtime.runaways import MAX_SOURCE, LimitedEnvironment, Runaway, at_most
from .text import limit_depth
from .values import BadModel, Json, Refusal


def environment(limited: bool = False) -> jinja2.Environment:
    # Sandboxed, because a template is code that comes with a downloaded file.
    kind = LimitedEnvironment if limited else SandboxedEnvironment
    jinja = kind(trim_blocks=True, lstrip_blocks=True, extensions=[LoopControlExtension, Generation])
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
    """A `limited` template renders more slowly, and raises BadModel instead of running away."""
    at_most(len(source), MAX_SOURCE, "characters of source")
    try:
        template = environment(limited).from_string(source)
    except RecursionError:
        raise BadModel("its template does not parse: it is nested too deeply") from None
    except Exception as error:  # Jinja leaves some faults to Python's compiler, such as a break outside a loop
        raise BadModel(f"its template does not parse: {error}") from None

    def render(inputs: Inputs) -> str:
        for value in inputs.values():
            limit_depth(value, count_scalars=False)
        try:
            return template.render(inputs)
        except Runaway:
            raise
        except Exception as error:  # a template can raise anything
            raise Refusal(f"the model's template failed: {error}", 500) from None

    return render
