"""This Jinja stops a template before it takes too long or too much memory.

Jinja's sandbox keeps a template from the system, but not from `9 ** (9 ** 9)`. So each rendering has a budget,
and pays from it for every loop and macro that it runs, and for every value that it works on.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from itertools import permutations
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment, SandboxedFormatter
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from ..values import BadModel

MAX_SOURCE = 100_000  # characters of the template
MAX_STEPS = 5_000_000  # a step is one node of the template, or one item of a value that it works on
MAX_VALUE = 8_000_000  # characters in one value, such as the prompt
MAX_HANDLED = 256_000_000  # characters in all the values together
MAX_DIGITS = 1000  # of an integer

# The filters and tests that take the same time for a value of any size.
FREE = {"count", "d", "default", "first", "last", "length"}
FREE_TESTS = {"boolean", "defined", "float", "integer", "iterable", "mapping", "none", "number", "sequence", "string"}


class Runaway(BadModel):
    """The template went past a limit."""


def at_most(amount: float, most: int, what: str) -> None:
    if amount > most:
        raise Runaway(f"its template goes past the limit of {most:,} {what}")


@dataclass
class Budget:
    steps: int = 0
    characters: int = 0

    def pay(self, steps: int = 0, characters: int = 0) -> None:
        self.steps += steps
        self.characters += characters
        at_most(self.steps, MAX_STEPS, "steps")
        at_most(characters, MAX_VALUE, "characters in one value")
        at_most(self.characters, MAX_HANDLED, "characters in all its values")


budget: ContextVar[Budget] = ContextVar("budget")


def weigh(value: Any) -> int:
    """Pay for a value, and return about how long it prints. A list that is in it twice counts twice."""
    own, length, pending = budget.get(), 0, [value]
    while pending:
        each = pending.pop()
        if isinstance(each, str | bytes):
            length += len(each)
        elif isinstance(each, int):
            at_most(digits(each), MAX_DIGITS, "digits")
            length += digits(each)
        elif isinstance(each, range):
            own.pay(steps=len(each))
        elif isinstance(each, Namespace):
            pending.append(object.__getattribute__(each, "_Namespace__attrs"))
        elif isinstance(each, Collection):
            own.pay(steps=len(each))
            length += 2 * len(each)
            pending += [*each, *each.values()] if isinstance(each, Mapping) else each
    own.pay(characters=length)
    return length


def digits(number: int) -> int:
    return 1 + number.bit_length() * 3 // 10


def weighed(value: Any) -> Any:
    weigh(value)
    return value


def foresee(name: str, subject: Any, arguments: Sequence[Any]) -> None:
    """Pay beforehand for an operator, filter or method whose result can be far larger than what it is given."""
    own, length = budget.get(), weigh(subject)
    longest = max(map(weigh, arguments), default=0)
    numbers = [abs(each) for each in arguments if isinstance(each, int)]
    number = max(numbers, default=0)
    match name, subject, arguments:
        case "**", int(), [int(exponent)] if abs(subject) > 1:
            at_most(exponent // 4, MAX_DIGITS, "digits")  # even 2 gains a digit in every four doublings
        case "round", _, _:
            at_most(number, MAX_DIGITS, "digits")
        case ("*", int(times), [Collection() as repeated]) | ("*", Collection() as repeated, [int(times)]):
            own.pay(characters=weigh(repeated) * max(times, 0))
        case "center" | "ljust" | "rjust" | "zfill" | "to_bytes", _, _:
            own.pay(characters=number)
        case "batch" | "slice", _, _:
            own.pay(steps=number)
        case "replace", bytes(), [old, *_]:
            own.pay(characters=subject.count(old) * longest)
        case "replace", _, [old, *_]:
            own.pay(characters=str(subject).count(str(old)) * longest)
        case "indent", _, _:
            own.pay(characters=(1 + len(str(subject).splitlines())) * max(longest, number))
        case "expandtabs", _, _:
            own.pay(characters=str(subject).count("\t") * (number or 8))
        case "translate", _, _:  # each character may become its argument
            own.pay(characters=length * longest)
        case "striptags" | "urlize" | "wordwrap", _, _:  # these copy the rest of the text again and again
            own.pay(steps=length**2 // 10_000, characters=length * longest)
        case "strip" | "lstrip" | "rstrip" | "trim", _, _:
            own.pay(steps=length * longest // 10_000)
        case "join", _, _:  # the filter is given the separator, and the method the items
            for items, separator in permutations([subject, *arguments], 2):
                if isinstance(items, Collection) and isinstance(separator, str | bytes):
                    own.pay(characters=len(items) * len(separator))
        case "sum", Collection(), _ if any(isinstance(each, Collection) for each in arguments):
            own.pay(steps=len(subject) * length // 100)  # lists are copied at each addition
        case "tojson" | "pprint", _, _:
            own.pay(characters=margins(subject) * max(longest, number, 1))
        case "%" | "format" | "odd" | "even" | "divisibleby", str() | bytes(), _:  # the three tests use % too
            own.pay(characters=padding(str(subject), arguments) + str(subject).count("%(") * longest)


def padding(text: str, arguments: Sequence[Any]) -> int:
    """Add up the widths and precisions in a format for %, where a star stands for an argument.

    >>> padding("%5s %.2f %*d", [("a", 0.5, 30, 1)])
    37
    """
    given = [each for argument in arguments for each in (argument if isinstance(argument, tuple) else [argument])]
    star = max((abs(each) for each in given if isinstance(each, int)), default=0)
    widths = re.findall(r"[%)][-+ #0]*([\d*]*)\.?([\d*]*)", text)
    return sum(star if "*" in width else int(width or 0) for pair in widths for width in pair)


def margins(value: Any) -> int:
    """Count the indents that it takes to print each item on a line of its own."""
    total, depth, level = 0, 0, [value]
    while level:
        total += depth * len(level)
        containers = [each for each in level if isinstance(each, dict | list | tuple)]
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
        depth += 1
    return total


def paid(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a filter or a test pay. Jinja gives some of them its environment before their subject."""
    first = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        arguments = [*given[:first], *map(listed, given[first:])] if name in ("join", "sum") else given
        subject = str(weighed(arguments[first])) if name == "format" else arguments[first]
        by_name = [named["old"], *named.values()] if "old" in named else named.values()  # replace(new=..., old=...)
        foresee(name, subject, [*arguments[first + 1 :], *by_name])
        return weighed(function(*arguments, **named))

    return call


def listed(value: Any) -> Any:
    """Filters such as `map` give their items one by one, so these cannot be counted before."""
    return list(value) if isinstance(value, Iterator) else value


class Fields(SandboxedFormatter):
    """This formatter pays for each field of str.format before it is padded."""

    def format_field(self, value: Any, format_spec: str) -> Any:
        widths = sum(map(int, re.findall(r"\d+", format_spec)))
        budget.get().pay(characters=weigh(value) + widths)
        return super().format_field(value, format_spec)


class Tolls(NodeTransformer):
    """This pass adds payment to the parts of a template that the sandbox has no hook for."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        match node:
            case nodes.For() | nodes.Macro() | nodes.CallBlock() | nodes.Block():
                steps = toll("pay_steps", nodes.Const(10 + sum(1 for _ in node.find_all(nodes.Node))))
                if isinstance(node, nodes.For) and node.test:  # this runs for the items that it leaves out too
                    node.test = nodes.Or(steps, node.test)
                else:
                    node.body.insert(0, nodes.ExprStmt(steps))
            case nodes.Output() | nodes.Concat():
                node.nodes = [toll("pay_for", each) for each in node.nodes]
            case nodes.Compare() | nodes.Operand():
                node.expr = toll("pay_for", node.expr)
            case nodes.Pair():  # a key is hashed
                node.key = toll("pay_for", node.key)
            case nodes.Getitem(arg=nodes.Slice()):
                return toll("pay_for", node)
            case nodes.Getitem():
                node.arg = toll("pay_for", node.arg)
        return node


def toll(name: str, value: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)


class LimitedCompiler(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        """Filters are wrapped only now, so that those which were added to the environment pay too."""
        jinja: Any = self.environment
        for table, free in ((jinja.filters, FREE), (jinja.tests, FREE_TESTS)):
            table.update({name: paid(name, each) for name, each in table.items() if name not in free})
        jinja.filters.update(pay_for=weighed, pay_steps=lambda steps: budget.get().pay(steps))
        super().visit_Template(Tolls().visit(node).set_environment(jinja), frame)


class LimitedTemplate(jinja2.Template):
    def render(self, *args: Any, **kwargs: Any) -> str:
        token = budget.set(Budget())
        try:
            return str(weighed(super().render(*args, **kwargs)))
        except RecursionError:
            raise Runaway("its template calls itself too deeply") from None
        finally:
            budget.reset(token)


class LimitedEnvironment(SandboxedEnvironment):
    """This environment makes its template pay. It serves one template only."""

    code_generator_class = LimitedCompiler
    template_class = LimitedTemplate
    intercepted_binops = frozenset(SandboxedEnvironment.default_binop_table)

    def __init__(self, **options: Any) -> None:
        super().__init__(optimized=False, **options)  # the optimizer would compute while it compiles
        self.globals["lipsum"] = self.undefined(name="lipsum")  # random text, of any length

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        foresee(operator, left, [right])
        return weighed(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *given: Any, **named: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps str.format
        name, subject = getattr(method, "__name__", ""), getattr(method, "__self__", None)
        own = {key: value for key, value in named.items() if key not in ("_loop_vars", "_block_vars")}  # not Jinja's
        if name in ("format", "format_map") and isinstance(subject, str):
            Fields(self).vformat(subject, given, given[0] if name == "format_map" else own)
        elif not isinstance(function, Macro):  # a macro pays as it runs
            given = tuple(map(listed, given)) if name == "join" else given
            foresee(name, subject, [*given, *own.values()])
        return weighed(super().call(context, function, *given, **named))
