"""Tables in the terminal. Users' names stay text: nothing here reads markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

WIDTH_OUTSIDE_A_TERMINAL = 200


def new_console(*, stderr: bool = False) -> Console:
    """Make a console that prints text as it is, and that folds no table of usual width in a file or a pipe."""
    console = Console(markup=False, highlight=False, emoji=False, stderr=stderr)
    if not console.is_terminal:
        console.width = WIDTH_OUTSIDE_A_TERMINAL
    return console


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table to stdout. A cell that is too wide is folded, and never cut short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    new_console().print(table)
