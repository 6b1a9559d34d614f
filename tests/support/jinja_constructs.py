"""What a template asks of a Jinja engine, read from Jinja2's lexer and syntax tree.

A *construct* is something that an engine must implement, such as "filter trim" or "newline after print".
A *combination* is a way of putting constructs together, such as "If inside else". An engine that has the parts
should have the whole, but can get it wrong.
"""

import re
import string
from itertools import pairwise

import jinja2
from jinja2 import nodes

PLAIN = jinja2.Environment(keep_trailing_newline=True)  # trims nothing, so the lexer shows all the whitespace
TAGS = {"block": "block", "variable": "print", "comment": "comment", "raw": "raw"}
EDGES = {"\n": "newline", "\r": "return", "\t": "tab", " ": "space", "{": "{", "}": "}"}
KEYWORDS = {"if", "elif", "else", "endif", "for", "in", "endfor", "set", "endset", "is", "not", "and", "or"}


def constructs(source):
    found = {label(node) for node in PLAIN.parse(source).find_all(nodes.Node)}
    for kind, text in tokens(source):
        if kind == "string":
            found |= {f"literal in {text[0]}", *(f"escape {escape}" for escape in re.findall(r"\\.", text))}
            found |= {f"literal holds {what}" for what in unusual(text[1:-1], "'\"{}%\n\r\t")}
        elif kind == "data":
            found |= {f"text holds {what}" for what in unusual(text, "{}%\\\n\r\t")}
        elif kind.endswith(("_begin", "_end")) or kind == "operator" or text in KEYWORDS:
            found.add(f"token {text}")  # a tag's token includes any "-" or "+"
    return found | whitespace_patterns(source)


def combinations(source):
    found = set()
    for parent in PLAIN.parse(source).find_all(nodes.Node):
        found |= set(placements(parent))
    words = [text if kind == "operator" or text in KEYWORDS else kind for kind, text in tokens(source)]
    found |= {f"{first} then {second}" for first, second in pairwise(words) if "data" not in (first, second)}
    for kind, text in tokens(source):
        if kind in ("data", "string"):
            found |= {f"{kind} holds {mark}" for mark in string.punctuation if mark in text}
    for node in PLAIN.parse(source).find_all((nodes.Const, nodes.TemplateData)):
        text = node.value if isinstance(node, nodes.Const) else node.data
        if isinstance(text, str) and "\n\n" in text:
            found.add(f"{label(node)} holds a blank line")
        if isinstance(node, nodes.Const) and isinstance(text, str):
            found.add(f"literal starts with {EDGES.get(text[:1], 'other')}")
            found.add(f"literal ends with {EDGES.get(text[-1:], 'other')}")
    return found


def tokens(source):
    return [(kind, text) for _, kind, text in PLAIN.lex(source) if kind != "whitespace"]


def unusual(text, marks):
    return [repr(mark) for mark in marks if mark in text] + ([] if text.isascii() else ["non-ASCII"])


def label(node):
    """A node's kind, with whatever picks the code that runs it."""
    match node:
        case nodes.Filter() | nodes.Test():
            arguments = [*map(label, node.args), *(keyword.key for keyword in node.kwargs)]
            return f"{type(node).__name__} {node.name}({', '.join(arguments)})"
        case nodes.Call():
            return f"Call {getattr(node.node, 'name', None) or node.node.attr}"
        case nodes.Compare():
            return "Compare " + " ".join(operand.op for operand in node.ops)
        case nodes.Operand():
            return f"Operand of {node.op}"
        case nodes.Getattr(node=nodes.Name(name="loop")):
            return f"loop.{node.attr}"
        case nodes.Const():
            return type(node.value).__name__
    return type(node).__name__


def placements(parent):
    """Each child with its place. A bare name is left out: whatever takes `a.b` takes `a`."""
    for field, value in parent.iter_fields():
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, nodes.Node) and not isinstance(child, nodes.Name):
                yield f"{label(child)} as {field} of {label(parent)}"
    if isinstance(parent, nodes.If):
        yield from (f"elif number {number}" for number, _ in enumerate(parent.elif_, start=1))
        yield from (f"{label(child)} inside elif" for branch in parent.elif_ for child in branch.body)


def whitespace_patterns(source):
    """How the template begins and ends, and what each text has at the edges where it meets a tag."""
    stream = [("start", ""), *tokens(source), ("end", "")]

    def name(index):
        kind = stream[index][0]
        return TAGS.get(kind.partition("_")[0], kind)

    found = {f"starts with {name(1)}", f"ends with {name(-2)}"}
    for index, (kind, text) in enumerate(stream):
        if kind != "data":
            continue
        before, after = name(index - 1), name(index + 1)
        if text.isspace():
            found.add(f"only {text!r} between {before} and {after}")
        if text[0] in EDGES:
            found.add(f"{EDGES[text[0]]} after {before}")
        if text[-1] in EDGES:
            found.add(f"{EDGES[text[-1]]} before {after}")
        if re.search(r"\n[ \t]+\Z", text):
            found.add(f"indent before {after}")
        found |= {f"text holds {brace}" for brace in re.findall(r"\{.", text)}
    return found
