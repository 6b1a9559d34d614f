"""Planting one-line mistakes in C++ by rule, so that nobody chooses the easy ones."""

import re
from dataclasses import dataclass

COMPARISONS = {"<": "Less", "<=": "AtMost", ">": "More", ">=": "AtLeast", "==": "Equal", "!=": "Unequal"}
TOKEN = re.compile(
    r"""(?P<comment>//.*)|(?P<text>"(?:[^"\\]|\\.)*")|(?P<letter>'(?:[^'\\]|\\.)')"""
    r"|(?<= )(?P<comparison>[<>]=?|[=!]=)(?= )|\b(?P<truth>true|false)\b"
    r"|(?<![\w.])(?P<number>0x[0-9a-fA-F]+|\d+(?:\.\d+f?)?)(?![\w.])"
)
STATEMENT = re.compile(r"(\s+)((?:throw |[\w.:\[\]\">-]+(?: *[+-]?= |\()).*;)\s*(//.*)?$")
# Declarations, which must stay constant, and messages, whose wording is free.
LEFT_ALONE = re.compile(
    r"^\s*(#|char \w+\[|template |using )|SRV_|SLT_|GGML_ASSERT"
    r"|send_error|_error\(|invalid_argument\(|throw err|const auto \["
)


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    change: str
    text: str


def plant(file: str, source: str, lines: range, mutants: list[Mutant]) -> str:
    """The source with every mutant of those lines compiled in. They are appended to `mutants`."""
    planted = source.split("\n")
    for index in lines:
        original = planted[index]

        def register(change: str, index: int = index, original: str = original) -> int:
            mutants.append(Mutant(file, index + 1, change, original.strip()))
            return len(mutants) - 1

        def rewrite(hit: re.Match[str]) -> str:
            kind, text, where = hit.lastgroup, hit[0], f"column {hit.start() + 1}"
            if kind == "comment" or hit.string[: hit.start()].endswith("case "):
                return text
            if kind == "comparison":
                what = {"==": "never holds", "!=": "always holds"}.get(text, "moves its boundary")
                return f"{text} {COMPARISONS[text]}{{{register(f'{text} {what}, {where}')}}} {text}"
            if kind == "text":
                wrong = text[:-1] + '" "x"'
                return f"misspelt({register(f'{text} gains a letter, {where}')}, {text}, {wrong})"
            function, what = ("flipped", "is flipped") if kind == "truth" else ("one_more", "is one more")
            return f"{function}({register(f'{text} {what}, {where}')}, {text})"

        line = original if LEFT_ALONE.search(original) else TOKEN.sub(rewrite, original)
        whole = planted[index - 1].rstrip().endswith((";", "{", "}")) or planted[index - 1].lstrip().startswith("//")
        if whole and (statement := STATEMENT.match(line)) and not re.match(r"\s*(SRV_|SLT_|GGML_)", line):
            line = f"{statement[1]}if (!mutant({register('the statement is left out')})) {{ {statement[2]} }}"
        planted[index] = line
    return "\n".join(planted)


def function_lines(source: str, opening: str) -> range:
    """From the line that has `opening` to the brace that closes it."""
    lines = source.split("\n")
    start = next(i for i, line in enumerate(lines) if opening in line)
    closing = re.match(" *", lines[start])[0] + "}"
    return range(start + 1, next(i for i in range(start, len(lines)) if lines[i].startswith(closing)))
