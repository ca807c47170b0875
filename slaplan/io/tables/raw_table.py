"""The interface between the readers of each file format and the parser."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from slaplan.core.errors import Fault
from slaplan.core.settings import normalize_header

# A list holds Python objects of mixed types, with None for an empty cell.
RawColumn: TypeAlias = "pa.ChunkedArray | list[object]"


@dataclass(frozen=True)
class ExpectedColumns:
    """The table that a reader searches for. All headers are normalized with `normalize_header`."""

    table_name: str
    headers: frozenset[str]
    required_headers: frozenset[str]
    max_rows: int

    def match_headers(self, header_row: Iterable[object]) -> frozenset[str]:
        """Return the expected headers that occur in `header_row`."""
        return self.headers.intersection(map(normalize_header, header_row))

    def find_column_indices(self, header_row: Iterable[object]) -> list[int]:
        """Return the indices of the expected headers in `header_row`."""
        return [index for index, cell in enumerate(header_row) if normalize_header(cell) in self.headers]


@dataclass(frozen=True)
class InvalidCell:
    """A spreadsheet cell that is not empty but has no value, such as a formula error."""

    description: str  # completes the sentence "price is ...", and includes the remedy


@dataclass(frozen=True)
class RawTable:
    """The header row of a table and the unparsed cells below it."""

    source_name: str
    header_row: Sequence[object]
    row_numbers: pd.Index  # as the user's editor shows them
    columns: dict[int, RawColumn]  # the expected columns, by their index in the header row
    may_use_point_as_thousands: bool = False  # whether the text 1.200 can mean 1200 in this source
    faults: tuple[Fault | str, ...] = ()
