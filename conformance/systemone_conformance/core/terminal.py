"""Writing to the terminal: results, notes, errors, progress and tables.

Text from requests and servers can never steer it.
"""

import re
import shlex
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import requires

from .options import without_key


class CannotRun(Exception):
    """The run cannot go on (exit status 2). The message is one line, which names the cause and the cure."""


def installing(extra: str) -> str:
    """This command adds an extra to the Python that is running. It names the packages, since we are on no index."""
    needed = [line.partition(";") for line in requires("systemone-conformance") or ()]
    packages = [name.strip() for name, _, marker in needed if extra in marker]
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])


def visible(text: str) -> str:
    r"""This spells out every character that does not print, but keeps line breaks.

    >>> print(visible("red\x1b[31m\u200b"))
    red\x1b[31m\u200b
    """
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


# Every cut of a server's words goes through one of these three, since a part of the API key is no longer found.


def shorten(text: str, limit: int = 300) -> str:
    text = without_key(text)
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters)"


def head(text: str, limit: int) -> str:
    return without_key(text)[:limit]


def tail(text: str, limit: int) -> str:
    return without_key(text)[-limit:]


def say(text: str = "") -> None:
    print(_no_commands(visible(text)), flush=True)


def note(text: str) -> None:
    """Progress and warnings are kept apart from the results. Each is one line."""
    print(_no_commands(one_line(text)), file=sys.stderr, flush=True)


def _no_commands(text: str) -> str:
    r"""CI runners obey a line that starts with "::", and "##[" or "##vso[" anywhere.

    >>> print(_no_commands(" ::error::a ##[group]b"))
     \u003a:error::a \u0023#[group]b
    """
    return re.sub(r"#(?=#(?:vso)?\[)", r"\\u0023", re.sub(r"(?m)^( *):(?=:)", r"\1\\u003a", text))


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int | None], None]]:
    """This yields `update(done, total)`: a bar on a terminal, and a line per quarter in a log."""
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = (bars.TextColumn(visible(title), markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
        with bars.Progress(*columns, bars.TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return

    logged = 0

    def update(done: int, total: int | None) -> None:
        nonlocal logged
        step = 4 * done // total if total else done // 1000
        if step > logged:
            logged = step
            note(f"{title}: {done}" + (f"/{total}" if total else ""))

    yield update


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Collection[int] = (0,)) -> str:
    """Columns are set to the right, but for those whose numbers are in `left`. A cell is never two lines.

    >>> print(table(["name", "n"], [["[red]a", 1], ["b", 200]]))
    name      n
    [red]a    1
    b       200
    """
    from rich.cells import cell_len

    cells = [[one_line(str(value)) for value in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(number: int, text: str) -> str:
        space = " " * (widths[number] - cell_len(text))
        return text + space if number in left else space + text

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells)
