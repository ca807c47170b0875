"""Column specifications, parsed tables, and the collector of their faults."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.errors import Fault, InputError

TableSource: TypeAlias = str | Path | pd.DataFrame

MAX_ROWS_PER_FAULT = 5


@dataclass(frozen=True)
class Column:
    """The specification of a column to read.

    Attributes
    ----------
    name
        The standard name of the column.
    kind
        The type of its cells. A "whole" is an integer, a "flag" is a Boolean, a "share" is a number that may be
        written as a percentage, and a "time" is a signed number or a timestamp. All numbers must be finite.
    optional
        Whether the column may be absent. It is then absent from `Table.frame` too.
    nullable
        Whether a cell may be empty. It is then NaN.
    signed
        Whether a number may be negative.
    unique
        Whether duplicate values are an error.
    choices
        The values that a text column allows, matched case-insensitively.
    synonyms
        Regular expressions for normalized headers that probably mean this column.
    is_true_by_default
        Whether an absent flag means yes, so that an unused column with a similar header matters where it says no.
    allows_units
        Whether a number may have a unit, as in 500m or 2Gi.
    """

    name: str
    kind: Literal["text", "number", "whole", "share", "flag", "time"] = "number"
    optional: bool = False
    nullable: bool = False
    signed: bool = False
    unique: bool = False
    choices: tuple[str, ...] = ()
    synonyms: tuple[str, ...] = ()
    allows_units: bool = False
    is_true_by_default: bool = False


@dataclass(frozen=True)
class Table:
    """A parsed and validated table.

    Attributes
    ----------
    source_name
        The path of the file, or the name of a table that was passed as a DataFrame.
    frame
        The columns under their standard names, indexed by the row numbers that the user's editor shows.
    notes
        Remarks on how the table was read, which the problem passes on to its results.
    unused_columns
        The source's other headers in their original spelling, except those in `ignore_columns`.
    column_loader
        Reads the columns with the given headers from the source, as text.
    columns_with_units
        The columns in which a cell had a unit.
    """

    source_name: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    column_loader: Callable[[Sequence[str]], pd.DataFrame] | None = field(default=None, compare=False, repr=False)
    columns_with_units: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def get_values(self, column: str, default: float | str = np.nan) -> np.ndarray:
        """Return the values of `column`, with `default` for empty cells, or for all rows if the column is absent."""
        if column not in self.frame:
            return np.full(len(self.frame), default)
        return self.frame[column].fillna(default).to_numpy()

    def get_strings(self, column: str) -> pd.Series:
        """Return a text column, with "" for empty cells, or for all rows if the column is absent."""
        if column not in self.frame:
            return pd.Series("", index=self.frame.index, dtype="str")
        return self.frame[column].fillna("")

    def read_unused_columns(self, headers: Sequence[str] | None = None) -> pd.DataFrame:
        """Read unused columns from the source, by default all of them.

        Returns
        -------
        pandas.DataFrame
            The cells as text, with "" for empty ones, under the index of `frame`.
        """
        headers = self.unused_columns if headers is None else headers
        if not headers or self.column_loader is None:
            return pd.DataFrame(index=self.frame.index)
        cells = self.column_loader(headers)
        return cells if cells.index.equals(self.frame.index) else cells.loc[self.frame.index]


@dataclass
class FaultCollector:
    """Collects the faults of an input, so that one `InputError` reports all of them."""

    faults: list[Fault | str] = field(default_factory=list)

    def add_rows(
        self,
        table: Table,
        rows: ArrayLike,
        describe: Callable[[int], str],
        *,
        column: str | None = None,
        key: str | None = None,
        remedy: str = "",
    ) -> None:
        """Add a fault for each of `rows` (a mask or row indices), with the message `describe(row_index)`."""
        row_indices = np.asarray(rows)
        if row_indices.dtype == bool:
            row_indices = np.flatnonzero(row_indices)
        for row_index in row_indices[:MAX_ROWS_PER_FAULT].tolist():
            row_number = table.frame.index[row_index]
            self.faults.append(Fault(describe(row_index), table.source_name, row_number, column, key, remedy))
        omitted_count = len(row_indices) - MAX_ROWS_PER_FAULT
        if omitted_count > 0:
            message = f"and {omitted_count:,} more rows like that."
            self.faults.append(Fault(message, table.source_name, column=column, key=key))

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Collect the faults of an `InputError` that the block raises, so that validation can continue."""
        try:
            yield
        except InputError as error:
            self.faults += error.details

    def raise_if_any(self) -> None:
        """Raise `InputError` if any fault was collected."""
        if self.faults:
            raise InputError(*self.faults)
