"""A study's tables for Markdown and LaTeX: the selection of columns, and the best values, which are set in bold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.formatting import Cells, format_value
from slaplan.core.problem import OPTIMALITY_GAP, TOLERANCE
from slaplan.reports import typesetting
from slaplan.studies.ranking import FUTURE_MARK

TableFormat = Literal["markdown", "latex"]
Direction = Literal["min", "max"]


@dataclass(frozen=True)
class PaperTable:
    """A table with all its columns, and how it is typeset.

    Attributes
    ----------
    values : pandas.DataFrame
        All columns that can be selected.
    label_columns : list of str
        The columns that identify a row. They are always shown.
    default_columns : list of str
        The columns that are shown if none are selected.
    best_rows : dict
        For a column, the indices of the rows that hold its best value.
    cost_headers : dict
        The literal header of each column that holds costs under a name that the user chose.
    """

    values: pd.DataFrame
    label_columns: Sequence[str]
    default_columns: Sequence[str]
    best_rows: Mapping[str, Sequence[int]] = field(default_factory=dict)
    cost_headers: Mapping[str, str] = field(default_factory=dict)

    def render_text(self, table_format: TableFormat, columns: str | Sequence[str] | None, bold: bool) -> str:
        """Return the table with the given `columns` as Markdown or LaTeX."""
        names = list(self.default_columns) if columns is None else self._resolve_columns(columns)
        table = self.values[names]
        if "method" in names and "sees_future" in self.values and "sees_future" not in names and not self.cost_headers:
            table = table.assign(method=mark_foresight(self.values["method"], self.values["sees_future"]))
        # A column's name selects its number format, which a method called "gap" must not do.
        cells = Cells.from_table(table.rename(columns=dict.fromkeys(self.cost_headers, "cost")))
        header = [self.cost_headers.get(name, text) for name, text in zip(names, cells.header, strict=True)]
        bold_cells = [(row, column) for column, name in enumerate(names) for row in self.best_rows.get(name, ())]
        format_cells = typesetting.format_latex if table_format == "latex" else typesetting.format_markdown
        return format_cells(replace(cells, header=header), bold_cells if bold else [])

    def _resolve_columns(self, columns: str | Sequence[str]) -> list[str]:
        """Return the label columns that `columns` omits, followed by `columns`. An item may list names with commas."""
        available_names = list(self.values.columns)
        names = []
        for item in [columns] if isinstance(columns, str) else columns:
            names += [item] if item in available_names else [name.strip() for name in str(item).split(",")]
        if unknown_names := [name for name in names if name not in available_names]:
            raise InputError(
                *(
                    Fault(f"There is no column {name!r}.", key="columns", remedy=suggest_name(name, available_names))
                    for name in unknown_names
                )
            )
        return list(dict.fromkeys([*(name for name in self.label_columns if name not in names), *names]))


def mark_foresight(methods: pd.Series, sees_future: pd.Series) -> list[str]:
    """Return the names in `methods`, with a mark on those that see the future unless all of them do."""
    return [
        f"{method} {FUTURE_MARK}" if is_marked else method
        for method, is_marked in zip(methods, sees_future & (not sees_future.all()), strict=True)
    ]


def list_filled_columns(table: pd.DataFrame) -> list[str]:
    """Return the names of the columns that have a value in some row, or all names if there is no row."""
    return list(table.columns if table.empty else table.columns[table.notna().any()])


def find_best_indices(values: pd.Series, column_name: str, direction: Direction) -> list[int]:
    """Return the indices of the best of `values`, and of those that equal it within the tolerance or as printed."""
    values = values.dropna()
    if values.empty:
        return []
    best = values.min() if direction == "min" else values.max()
    is_printed_alike = values.map(lambda value: format_value(value, column_name)) == format_value(best, column_name)
    return list(values.index[is_printed_alike | np.isclose(values, best, rtol=OPTIMALITY_GAP, atol=TOLERANCE)])


def find_best_rows(
    summary: pd.DataFrame, directions: Mapping[str, Direction], group_labels: pd.Series
) -> dict[str, list[int]]:
    """Return the best rows of each column in `directions`, among the rows that have the same `group_labels`.

    A row competes only if all its runs finished with a valid plan. Rows that see the future compete separately.
    """
    best_rows: dict[str, list[int]] = {name: [] for name in directions}
    if len(summary) < 2:
        return best_rows
    is_competing = (summary["valid"] == summary["runs"]) & (summary["cut_off"] == 0)
    for _, rows in summary[is_competing].groupby([group_labels[is_competing], "sees_future"], observed=True):
        for name, direction in directions.items():
            is_zero_count = pd.api.types.is_integer_dtype(rows[name]) and not rows[name].any()
            if not is_zero_count:
                best_rows[name] += find_best_indices(rows[name], name, direction)
    return best_rows
