"""Reads the cells of a DataFrame or a Parquet file, whose columns have data types."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import normalize_header
from slaplan.io.tables.cells import check_table_size, convert_read_errors
from slaplan.io.tables.raw_table import ExpectedColumns, RawColumn, RawTable

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData

BYTES_PER_CELL = 8


def read_frame(frame: pd.DataFrame, expected: ExpectedColumns) -> RawTable:
    """Read the `expected` columns of a DataFrame. Its index supplies the row numbers, and named levels are columns."""
    column_count = frame.shape[1]
    check_table_size(expected.table_name, column_count=column_count)
    headers = set(map(normalize_header, frame.columns))
    level_names = [name for name in frame.index.names if name is not None and normalize_header(name) not in headers]
    header_row = [*frame.columns, *level_names]
    columns = {}
    for index in expected.find_column_indices(header_row):
        if index < column_count:
            columns[index] = _convert_to_raw_column(frame.iloc[:, index])
        else:
            level = frame.index.names.index(header_row[index])
            columns[index] = _convert_to_raw_column(frame.index.get_level_values(level))
    return RawTable(expected.table_name, header_row, frame.index.set_names([None] * frame.index.nlevels), columns)


def _convert_to_raw_column(column: pd.Series | pd.Index) -> RawColumn:
    if column.dtype != object:  # Arrow would coerce mixed values to one type, and add a time zone to naive timestamps
        with suppress(pa.ArrowException, TypeError):
            values = pa.array(column, from_pandas=True)
            return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    return [None if is_empty else cell for cell, is_empty in zip(column.tolist(), column.isna().tolist(), strict=True)]


def read_parquet(path: Path, expected: ExpectedColumns) -> RawTable:
    """Read only the `expected` columns of a Parquet file. Row numbers start at 1."""
    import pyarrow.parquet as pq

    with convert_read_errors(path, "Give a complete Parquet file.", LookupError, TypeError), path.open("rb") as stream:
        file = pq.ParquetFile(stream)
        schema = file.schema_arrow
        metadata = file.metadata
        check_table_size(path, row_count=metadata.num_rows, column_count=len(schema), max_rows=expected.max_rows)
        header_row = list(schema.names)
        column_indices = expected.find_column_indices(header_row)
        names = [header_row[index] for index in column_indices]
        for index in column_indices:
            _reject_periods(path, schema.field(index))
        check_table_size(path, _estimate_stored_bytes(metadata, names))
        # Text is read dictionary-encoded, so that its size can be checked before it is expanded.
        leaf_paths = {leaf.path for leaf in file.schema}
        flat_names = [name for name in names if name in leaf_paths]
        file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=flat_names, pre_buffer=False)
        table = file.read(list(dict.fromkeys(names)), use_threads=False)
        table.validate()
        check_table_size(path, sum(_count_text_bytes(chunk) for column in table.columns for chunk in column.chunks))
        columns = {
            index: _convert_to_utc(table.column(table.column_names.index(header_row[index])))
            for index in column_indices
        }
        for index_level in (schema.pandas_metadata or {}).get("index_columns", []):
            # pandas stores a RangeIndex as metadata, without a column.
            if isinstance(index_level, dict) and index_level["name"] not in (None, *header_row):
                labels = range(index_level["start"], index_level["stop"], index_level["step"])
                if len(labels) == metadata.num_rows:
                    columns[len(header_row)] = pa.chunked_array([np.arange(labels.start, labels.stop, labels.step)])
                    header_row.append(index_level["name"])
    row_count = len(table) if names else metadata.num_rows
    return RawTable(str(path), header_row, pd.RangeIndex(1, row_count + 1), columns)


def _reject_periods(path: Path, field: pa.Field) -> None:
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        message = f"{field.name} holds pandas periods, which would be read as numbers."
        raise InputError(Fault(message, str(path), column=field.name, remedy="Store timestamps."))


def _estimate_stored_bytes(metadata: "FileMetaData", column_names: list[str]) -> int:
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in row_groups for index in range(group.num_columns))
    stored_bytes = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in column_names)
    return max(stored_bytes, BYTES_PER_CELL * metadata.num_rows * len(column_names))


def _count_text_bytes(chunk: pa.Array) -> int:
    if not isinstance(chunk, pa.DictionaryArray):
        return 0
    chunk.validate(full=True)  # checks that the text is valid UTF-8
    with suppress(pa.ArrowNotImplementedError):
        return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py()
    return 0


def _convert_to_utc(column: pa.ChunkedArray) -> pa.ChunkedArray:
    has_time_zone = pa.types.is_timestamp(column.type) and column.type.tz
    return column.cast(pa.timestamp(column.type.unit, "UTC")) if has_time_zone else column
