"""Writing to the terminal. Text from requests and servers can never steer it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def visible(text: str) -> str:
    r"""Spell out every character that does not print, but keep line breaks.

    >>> print(visible("red\x1b[31m\u200b"))
    red\x1b[31m\u200b
    """
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def shorten(text: str, limit: int = 300) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters)"


def say(text: str = "") -> None:
    print(visible(text), flush=True)


def note(text: str) -> None:
    """Progress and warnings, kept apart from the results."""
    print(visible(text), file=sys.stderr, flush=True)


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield `update(done, total)`: a bar on a terminal, and a line per quarter in a log."""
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
