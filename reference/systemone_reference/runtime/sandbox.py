"""This module runs a template in a sandbox, because a template is code that comes with a downloaded file."""

from collections.abc import Callable
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from ..model import Inputs
from .runaways import MAX_SOURCE, LimitedEnvironment, Runaway, at_most


def environment(limited: bool, **options: Any) -> jinja2.Environment:
    """A `limited` environment renders more slowly, and raises BadModel instead of running away."""
    return (LimitedEnvironment if limited else SandboxedEnvironment)(**options)


def compiled(jinja: jinja2.Environment, source: str) -> Callable[[Inputs], str]:
    """Return the function that renders `source`. Every fault but a runaway is raised as a TemplateError."""
    at_most(len(source), MAX_SOURCE, "characters of source")
    try:
        template = jinja.from_string(source)
    except RecursionError:
        raise jinja2.TemplateError("it is nested too deeply") from None
    except Exception as error:  # Jinja leaves some faults to Python's compiler, such as a break outside a loop
        raise jinja2.TemplateError(str(error)) from None

    def render(inputs: Inputs) -> str:
        try:
            return template.render(inputs)
        except Runaway:
            raise
        except Exception as error:  # a template can raise anything
            raise jinja2.TemplateError(str(error)) from None

    return render
