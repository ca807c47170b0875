"""One labelled series of a workload, and the limits on its size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from slaplan.core.arrays import Floats
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import MAX_MAGNITUDE
from slaplan.io.series import (
    Labels,
)
from slaplan.io.tables import Table, TableSource
from slaplan.io.tables.cells import MAX_BYTES, MAX_HEADER_ROW
from slaplan.io.tables.files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, split_sheet_name
from slaplan.problems.scaling.settings import MAX_SAMPLES

MAX_UNIX_SECONDS = 9e9  # a larger number is in milliseconds
BLOCK_BYTES = 1 << 22
SIZE_REMEDY = "Export a shorter period, or use a longer interval."


class EmptySeriesFault(Fault):
    """A workload without any sample, on which a live controller holds."""


@dataclass(frozen=True, eq=False)
class LoadSeries:
    """The samples of one series in one file.

    Attributes
    ----------
    table
        The column `time`, and either `rate` or `count`.
    labels
        What distinguishes the series from the others.
    format
        The format of the source.
    metric
        The metric's name, or the header of the table's load column.
    is_kind_known
        False if the source does not show whether the values are rates or counts.
    partial_reason
        Why the server marked its response as incomplete; empty if it did not.
    """

    table: Table
    labels: Labels = field(default_factory=dict)
    format: Literal["table", "prometheus", "cloudwatch"] = "table"
    metric: str = ""
    is_kind_known: bool = True
    partial_reason: str = ""


def get_load_column(table: Table) -> Literal["rate", "count"]:
    """Return the name of the column that holds the load."""
    if ("rate" in table) == ("count" in table):
        description = "both 'rate' and 'count'" if "rate" in table else "no column 'rate' or 'count'"
        remedy = (
            'Name the column that holds the load: [columns.workload] rate = "..." for operations per second, '
            'or count = "..." for operations per interval.'
        )
        if table.unused_columns:
            remedy += f" The other columns are {', '.join(map(repr, table.unused_columns[:8]))}."
        raise InputError(Fault(f"there is {description}.", table.source_name, key="columns.workload", remedy=remedy))
    return "rate" if "rate" in table else "count"


def format_sources(tables: Sequence[Table]) -> str:
    """Name the first source and count the others."""
    first, *others = dict.fromkeys(table.source_name for table in tables)
    return f"{first} and {len(others):,} more" if others else first


def check_sample_count(source: str, sample_count: int) -> None:
    """Raise InputError if `sample_count` exceeds the limit."""
    if sample_count > MAX_SAMPLES:
        message = f"{sample_count:,} samples are over the limit of {MAX_SAMPLES:,}."
        raise InputError(Fault(message, source, remedy=SIZE_REMEDY))


def check_row_count(source: TableSource) -> None:
    """Refuse a table that has too many rows before its cells are parsed."""
    if isinstance(source, pd.DataFrame):
        check_sample_count("workload", len(source))
    if not isinstance(source, str | Path) or split_sheet_name(Path(source))[0].suffix.lower() in WORKBOOK_SUFFIXES:
        return
    row_count = 0
    with suppress(OSError, ValueError, pa.ArrowException):  # the table reader reports these
        if Path(source).suffix.lower() in PARQUET_SUFFIXES:
            import pyarrow.parquet

            row_count = pyarrow.parquet.read_metadata(source).num_rows
        else:
            with pa.input_stream(str(source)) as stream:
                for _ in range(MAX_BYTES // BLOCK_BYTES):
                    block = stream.read(BLOCK_BYTES)
                    row_count += block.count(b"\n")
                    if not block or row_count > MAX_SAMPLES + MAX_HEADER_ROW:
                        break
    if row_count > MAX_SAMPLES + MAX_HEADER_ROW:
        raise InputError(
            Fault(f"its rows are over the limit of {MAX_SAMPLES:,} samples.", str(source), remedy=SIZE_REMEDY)
        )


def build_export_table(source: str, unix_seconds: Floats, values: Floats, column: str, series_number: int = 1) -> Table:
    """Validate the samples of a JSON export, and return them as a table whose rows are numbered from 1."""
    for is_invalid, remedy in (
        (~((unix_seconds >= 0) & (unix_seconds < MAX_UNIX_SECONDS)), "Times must be Unix seconds."),
        ((values > MAX_MAGNITUDE) | (values < 0), "A load must be finite and not negative."),
    ):
        if is_invalid.any():
            index = int(is_invalid.argmax())
            sample = f"[{unix_seconds[index]:.15g}, {values[index]:g}]"
            message = f"sample {index + 1} of series {series_number} is {sample}."
            raise InputError(Fault(message, source, remedy=remedy))
    times = pd.DatetimeIndex(np.rint(unix_seconds * 1e3).astype("datetime64[ms]"), tz="UTC")
    return Table(source, pd.DataFrame({"time": times, column: values}, index=pd.RangeIndex(1, len(values) + 1)))


def compute_ticks(tables: Sequence[Table], clock: Clock) -> Floats:
    """Return the times of the concatenated tables as ticks."""
    return np.concatenate([clock.to_ticks(table.frame["time"], table.source_name) for table in tables])
