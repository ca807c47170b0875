"""Printing: results go to standard output, and notes and errors to standard error. Users' text is escaped."""

import json
from collections.abc import Iterable

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from slaplan.core.formatting import Cells, escape_control_characters

MAX_TABLE_WIDTH = 500  # characters


def escape_text(text: object) -> Text:
    """Return `text` so that neither Rich markup nor control sequences in it take effect."""
    return Text(escape_control_characters(text))


def print_message(label: str, message: str) -> None:
    """Print a message with a bold label, such as "note" or "error", to standard error."""
    Console(stderr=True, soft_wrap=True).print(Text(f"{label}:", "bold"), escape_text(message))


def print_notes(notes: Iterable[str]) -> None:
    """Print each note to standard error."""
    for note in notes:
        print_message("note", note)


def print_json(value: object) -> None:
    """Print `value` as strict JSON."""
    print(json.dumps(value, indent=2, allow_nan=False))


def print_lines(lines: Iterable[str]) -> None:
    """Print each line without wrapping it."""
    console = Console(soft_wrap=True)
    for line in lines:
        console.print(escape_text(line))


def print_bullets(items: Iterable[str]) -> None:
    """Print the items as a list."""
    print_lines(f"- {item}" for item in items)


def print_table(frame: pd.DataFrame) -> None:
    """Print a table with a header, and with its numbers aligned to the right."""
    cells = Cells.from_table(frame)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, is_numeric in zip(cells.header, cells.numeric, strict=True):
        table.add_column(escape_text(name), justify="right" if is_numeric else "left")
    for row in cells.rows:
        table.add_row(*map(escape_text, row))
    _print_at_full_width(table)


def print_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    """Print names and values in two columns."""
    table = Table.grid(padding=(0, 2))
    for name, value in pairs:
        table.add_row(escape_text(name), escape_text(value))
    _print_at_full_width(table)


def _print_at_full_width(table: Table) -> None:
    """Print a table even if it is wider than the terminal, because a truncated number would be wrong."""
    console = Console()
    table_width = console.measure(table, options=console.options.update_width(MAX_TABLE_WIDTH)).maximum
    console.width = max(console.width, table_width)
    console.print(table)
