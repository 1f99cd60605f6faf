"""Tables in the terminal. Users' names stay text: nothing here reads markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def new_console(*, stderr: bool = False) -> Console:
    console = Console(markup=False, highlight=False, emoji=False, stderr=stderr)
    console.width = console.width if console.is_terminal else 200
    return console


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    new_console().print(table)
