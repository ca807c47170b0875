"""CloudWatch exports: the JSON of get-metric-data and get-metric-statistics, and the console's CSV."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import normalize_header
from slaplan.io.tables import Column, read_table
from slaplan.problems.scaling.readers.load_series import LoadSeries, build_export_table
from slaplan.problems.scaling.settings import Settings

REMEDY = "Save the JSON output of aws cloudwatch get-metric-data or get-metric-statistics."
STATISTICS = ("Sum", "SampleCount", "Average", "Maximum", "Minimum")
CONSOLE_HEADER_ROWS = 6
CONSOLE_HEADER_BYTES = 1 << 20
# get-metric-data does not return the statistic or the unit, so only the label shows what the values are.
COUNT_LABEL = re.compile(r"(RequestCount|\bRequests|\bInvocations|\bCount|\bNumberOfMessagesSent)\b")
DERIVED_LABEL = re.compile(r"\b(average|avg|maximum|max|minimum|min|p\d+|rate|per|period|rps)\b|/s\b", re.IGNORECASE)


def is_response(response: object) -> bool:
    """Return whether decoded JSON is a CloudWatch response."""
    return isinstance(response, dict) and ("MetricDataResults" in response or "Datapoints" in response)


def parse_response(response: dict, source: str) -> list[LoadSeries]:
    """Return the series of a decoded response."""
    try:
        if "Datapoints" in response:
            return _parse_statistics(response, source)
        return _parse_metric_data(response, source)
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        message = f"this is not a complete CloudWatch response ({type(error).__name__}: {str(error)[:200]})."
        raise InputError(Fault(message, source, remedy=REMEDY)) from None


def _parse_metric_data(response: dict, source: str) -> list[LoadSeries]:
    results = response["MetricDataResults"]
    # The CLI concatenates pages, of which all but a metric's last are marked PartialData.
    statuses = {(result.get("Id"), result.get("Label")): result.get("StatusCode", "Complete") for result in results}
    reasons = [f"StatusCode is {status!r}" for status in statuses.values() if status != "Complete"]
    if response.get("NextToken"):
        reasons.append("it has a NextToken")
    if response.get("Messages"):
        reasons.append(f"it has the message {str(response['Messages'][0])[:200]!r}")
    series = []
    for number, result in enumerate(results, 1):
        if len(result["Timestamps"]) != len(result["Values"]):
            raise ValueError("Timestamps and Values differ in length")
        if not result["Values"]:
            continue
        label = str(result.get("Label", ""))
        values = np.array(result["Values"], dtype=float)
        table = build_export_table(source, _parse_timestamps(result["Timestamps"]), values, "count", number)
        # The Average or Maximum of a request count is always 1.
        is_kind_known = _is_count_label(label) and not (values == 1).all()
        labels = {"Id": str(result.get("Id", "")), "Label": label}
        series.append(LoadSeries(table, labels, "cloudwatch", label, is_kind_known, next(iter(reasons), "")))
    return series


def _parse_statistics(response: dict, source: str) -> list[LoadSeries]:
    datapoints = response["Datapoints"]
    label = str(response.get("Label", ""))
    if not datapoints:
        return []
    unit = datapoints[0].get("Unit")
    is_rate = unit == "Count/Second"
    statistic = next((name for name in (("Average",) if is_rate else ()) + STATISTICS if name in datapoints[0]), "Sum")
    is_count = statistic == "Sum" and _is_count_label(label)
    is_kind_known = statistic in ("Average", "Maximum") if is_rate else is_count
    times = _parse_timestamps([datapoint["Timestamp"] for datapoint in datapoints])
    values = np.array([datapoint[statistic] for datapoint in datapoints], dtype=float)
    table = build_export_table(source, times, values, "rate" if is_rate else "count")
    return [LoadSeries(table, {"Label": label}, "cloudwatch", f"{statistic} of {label}", is_kind_known)]


def _parse_timestamps(timestamps: Sequence[str | float]) -> np.ndarray:
    """Return Unix seconds. The CLI and boto3 write ISO 8601, and the API itself writes numbers."""
    if not isinstance(timestamps[0], str):
        return np.array(timestamps, dtype=float)
    times = pd.to_datetime(tuple(timestamps), format="ISO8601", utc=True)
    return (times - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()


def _is_count_label(label: str) -> bool:
    return bool(COUNT_LABEL.search(label)) and not DERIVED_LABEL.search(label)


def read_console_header(path: Path) -> dict[str, list[str]]:
    """Return the rows Id, StatusCode, Messages, Full label and Label of a console CSV; nothing for any other file."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(CONSOLE_HEADER_BYTES).splitlines()[:CONSOLE_HEADER_ROWS]
        # A spreadsheet may have saved the file again with another separator.
        first_cell = re.match(r'"?Id"? *([,;\t])', lines[0] if lines else "")
        if first_cell is None:
            return {}
        reader = csv.reader(lines, delimiter=first_cell[1], skipinitialspace=True)
        rows = {row[0].strip(): [cell.strip() for cell in row[1:]] for row in reader if row}
    except (OSError, ValueError, csv.Error):
        return {}  # the table reader reports the error
    return rows if {"Id", "StatusCode", "Label"} <= rows.keys() else {}


def read_console_csv(path: Path, header: dict[str, list[str]], settings: Settings) -> list[LoadSeries]:
    """Read a console CSV: one column for each metric, or the one that `[columns.workload]` names."""
    renamed = settings.columns.get("workload", {})
    column = "rate" if "rate" in renamed else "count"
    named_header = renamed.get(column)
    labels = header["Label"]
    indices = [index for index, label in enumerate(labels) if label and named_header in (None, label)]
    columns = (Column("time", "time"), Column(column, nullable=True))
    if not indices and named_header:  # the reader reports the missing column
        read_table(path, columns, "workload", {"time": "Label", column: named_header}, settings.format)
        indices = [list(map(normalize_header, labels)).index(normalize_header(named_header))]
    series = []
    for index in indices:
        label = labels[index]
        metadata = {name: cells[index] if index < len(cells) else "" for name, cells in header.items()}
        if list(map(normalize_header, labels)).count(normalize_header(label)) > 1:
            table = read_table(_read_console_column(path, index, column), columns, str(path), format=settings.format)
        else:
            table = read_table(path, columns, "workload", {"time": "Label", column: label}, settings.format)
        status = metadata["StatusCode"]
        series.append(
            LoadSeries(
                replace(table, unused_columns=(), column_loader=None),
                {"Id": metadata["Id"], "Label": label},
                "cloudwatch",
                label,
                is_kind_known=bool(named_header) or _is_count_label(f"{metadata.get('Full label', '')} {label}"),
                partial_reason="" if status in ("Complete", "") else f"StatusCode is {status!r}",
            )
        )
    return series


def _read_console_column(path: Path, index: int, column: str) -> pd.DataFrame:
    """Return the times and the metric at `index` as text, by row number. Labels need not be unique."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    delimiter = next(character for character in lines[0] if character in ",;\t")
    rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    header_row = next(number for number, row in enumerate(rows, 1) if row and row[0].strip() == "Label")
    cells = {
        number: (row[0], "".join(row[index + 1 : index + 2]))
        for number, row in enumerate(rows[header_row:], header_row + 1)
        if any(row)
    }
    return pd.DataFrame(list(cells.values()), index=list(cells), columns=["time", column])
