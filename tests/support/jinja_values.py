"""Which kinds of value reach which of a template's constructs, such as "truth of empty list"."""

from jinja2 import Undefined, nodes, pass_context
from jinja_constructs import label
from systemone_reference.template import environment

# The fields in which a node takes a value. Where only its truth counts, the node does not matter.
TRUTH = {nodes.If: "test", nodes.CondExpr: "test", nodes.And: "left", nodes.Or: "left", nodes.Not: "node"}
OPERAND = {nodes.Filter: "node", nodes.Test: "node", nodes.Getitem: "node", nodes.Compare: "expr", nodes.For: "iter"}


def kind(value):
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, Undefined):
        return "undefined"
    return ("" if value else "empty ") + type(value).__name__


def values_reached(source, all_inputs):
    found = set()

    def watch(_context, value, construct):
        found.add(f"{construct} of {kind(value)}")
        if construct == "For" and len(value) == 1:
            found.add("For of one item")
        return value

    def watched(node, construct):
        return nodes.Filter(node, "watch", [nodes.Const(construct)], [], None, None, lineno=1)

    jinja = environment()
    jinja.filters["watch"] = pass_context(watch)  # which keeps Jinja2 from running it while it compiles
    tree = jinja.parse(source)
    for node in list(tree.find_all(nodes.Node)):
        if field := TRUTH.get(type(node)):
            setattr(node, field, watched(getattr(node, field), "truth"))
        elif field := OPERAND.get(type(node)):
            setattr(node, field, watched(getattr(node, field), label(node)))
        elif isinstance(node, nodes.Output):
            node.nodes = [
                each if isinstance(each, nodes.TemplateData) else watched(each, "print") for each in node.nodes
            ]
    template = jinja.from_string(tree.set_environment(jinja))
    for inputs in all_inputs:
        template.render(inputs)
    return found
