"""A template with one thing changed, as an engine with one mistake would read it."""

from copy import deepcopy
from functools import cache

from jinja2 import nodes
from jinja_constructs import label
from systemone_reference.template import environment

JINJA = environment()
NEAR_OPERATOR = {"eq": "ne", "ne": "eq", "lt": "lteq", "gt": "gteq"}
NEAR_ATTRIBUTE = {"index": "index0", "index0": "index", "last": "first"}


@cache
def mutants(source, only_text=False):
    """Compiled templates, by what was changed."""
    found = {}
    for number, node in enumerate(JINJA.parse(source).find_all(nodes.Node)):
        if only_text and not isinstance(node, nodes.TemplateData):
            continue
        for name, changes in changes_to(node):
            tree = JINJA.parse(source)  # compiling rewrites a tree, so each mutant needs its own
            vars(list(tree.find_all(nodes.Node))[number]).update(deepcopy(changes, {id(JINJA): JINJA}))
            found[f"{label(node)} (node {number}): {name}"] = JINJA.from_string(tree.set_environment(JINJA))
    return found


def changes_to(node):
    """Pairs of a name and new values for the node's fields."""
    match node:
        case nodes.If() | nodes.CondExpr():
            yield "always", {"test": nodes.Const(True)}
            yield "never", {"test": nodes.Const(False)}
        case nodes.And() | nodes.Or():
            yield "left side only", {"right": node.left}
            yield "right side only", {"left": node.right}
        case nodes.Not():
            yield "dropped", {"node": nodes.Not(node.node)}
        case nodes.Operand():
            yield "another operator", {"op": NEAR_OPERATOR[node.op]}
        case nodes.Sub():
            yield "sides swapped", {"left": node.right, "right": node.left}
        case nodes.Filter():
            yield "dropped", {"name": "default", "args": [], "kwargs": []}
            if node.kwargs:
                yield "options ignored", {"kwargs": []}
        case nodes.Getattr(node=nodes.Name(name="loop")):
            yield "another attribute", {"attr": NEAR_ATTRIBUTE[node.attr]}
        case nodes.For():
            yield "skipped", {"iter": nodes.List([])}
        case nodes.Assign() | nodes.AssignBlock():
            yield "dropped", {"target": nodes.Name("unused", "store")}
        case nodes.Const(value=bool()):
            yield "flipped", {"value": not node.value}
        case nodes.Const(value=int()):
            yield "one more", {"value": node.value + 1}
        case nodes.Const(value=str()):
            yield from text_changes("value", node.value)
        case nodes.TemplateData():
            yield from text_changes("data", node.data)


def text_changes(field, text):
    yield "another first character", {field: "§" + text[1:]}
    yield "another last character", {field: text[:-1] + "§"}
    for name, trimmed in (("trimmed on the left", text.lstrip()), ("trimmed on the right", text.rstrip())):
        if trimmed != text:
            yield name, {field: trimmed}
