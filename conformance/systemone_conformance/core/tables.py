"""Tables as plain lines of text."""

import io
from collections.abc import Collection, Iterable, Sequence

from .terminal import one_line


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Collection[int] = (0,)) -> str:
    """Columns are set to the right, but for those whose numbers are in `left`. A cell is never markup or two lines.

    >>> print(table(["name", "n"], [["[red]a", 1], ["b", 200]]))
    name      n
    [red]a    1
    b       200
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        return Text(one_line(str(value)))

    laid_out = Table(box=None, pad_edge=False)
    for number, title in enumerate(header):
        laid_out.add_column(cell(title), justify="left" if number in left else "right", no_wrap=True)
    for row in rows:
        laid_out.add_row(*map(cell, row))
    page = io.StringIO()
    Console(file=page, width=10_000, height=100, color_system=None, force_jupyter=False).print(laid_out)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())
