"""Tables as Markdown and LaTeX, with users' text escaped and selected cells in bold."""

import re
from collections.abc import Callable, Collection

import pandas as pd
from tabulate import tabulate

from slaplan.core.formatting import Cells, escape_control_characters

CellIndex = tuple[int, int]  # row and column

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\^{}",
        "~": r"\textasciitilde{}",
        "<": r"\ensuremath{<}",
        ">": r"\ensuremath{>}",
        "|": r"\ensuremath{|}",
        "`": r"\`{}",
    }
)


def format_markdown(table: pd.DataFrame | Cells, bold_cells: Collection[CellIndex] = ()) -> str:
    """Return `table` as a Markdown pipe table."""
    cells = table if isinstance(table, Cells) else Cells.from_table(table)
    header, *rows = _mark_up_cells(cells, _escape_markdown, bold_cells, "**{}**")
    alignments = ["right" if is_numeric else "left" for is_numeric in cells.numeric] if rows else None
    return tabulate(rows, header, "pipe", colalign=alignments, disable_numparse=True) + "\n"


def format_latex(cells: Cells, bold_cells: Collection[CellIndex] = ()) -> str:
    """Return `cells` as a `tabular` for the booktabs package."""
    # The booktabs format of `tabulate` is unsuitable, because it would also escape \textbf.
    texts = _mark_up_cells(cells, _escape_latex, bold_cells, r"\textbf{{{}}}")
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    paddings = [str.rjust if is_numeric else str.ljust for is_numeric in cells.numeric]
    header, *rows = (
        " " + " & ".join(pad(text, width) for text, pad, width in zip(row, paddings, widths, strict=True)) + r" \\"
        for row in texts
    )
    alignments = "".join("r" if is_numeric else "l" for is_numeric in cells.numeric)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)


def _escape_latex(text: str) -> str:
    # An empty group separates a leading [ or * from the \\ of the previous row, and prevents the ligatures -- and ''.
    return re.sub(r"^(?= *[\[*])|(?<=-)(?=-)|(?<=')(?=')", "{}", text.translate(_LATEX_ESCAPES))


def _mark_up_cells(
    cells: Cells, escape: Callable[[str], str], bold_cells: Collection[CellIndex], bold_template: str
) -> list[list[str]]:
    """Return the escaped header, followed by the escaped rows."""
    header, *rows = ([escape(escape_control_characters(text)) for text in row] for row in (cells.header, *cells.rows))
    for row, column in bold_cells:
        rows[row][column] = bold_template.format(rows[row][column])
    return [header, *rows]
