"""Readers for the Bitbrains (GWA-T-12), Materna (GWA-T-13) and PlanetLab directories, as published."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from slaplan.core.arrays import Floats
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import Format
from slaplan.io.tables import Column, FaultCollector, read_table
from slaplan.problems.federation.readers.gaps import Samples
from slaplan.problems.federation.readers.resampling import resample_usage
from slaplan.problems.federation.settings import Settings, Trace
from slaplan.problems.federation.usage import MAX_CELLS, Usage

KB_PER_GB = 2**20
MHZ_PER_GHZ = 1000
MAX_HEADER_BYTES = 4096
MATERNA_DATE_FORMAT = "%d.%m.%Y %H:%M:%S"
CORE_GHZ = 2.6  # for a VM's size where a file has cores but no provisioned MHz; Bitbrains' usual core
MAX_EPOCH_SECONDS = 1e11  # the year 5138: larger timestamps are milliseconds
PLANETLAB_INTERVAL_SECONDS = 300.0
MAX_FILE_BYTES = 1 << 28
MAX_FAULTS = 10

MEASUREMENT_COLUMNS = (
    "CPU usage [MHZ]",
    "Memory usage [KB]",
    "CPU cores",
    "CPU capacity provisioned [MHZ]",
    "Memory capacity provisioned [KB]",
)
# The published Bitbrains files hold seconds, although their header says milliseconds.
TIME_COLUMNS = {"bitbrains": "Timestamp [ms]", "materna": "Timestamp"}


def read_trace(trace: Trace, settings: Settings) -> Usage:
    """Read a VM from each file of the trace's directory, in the natural sort order of the file names."""
    directory = trace.folder
    is_planetlab = trace.format == "planetlab"
    _check_size_keys(trace)
    prefix = f"{directory.resolve().name}/" if trace.prefix is None else trace.prefix
    read_file = _read_planetlab_file if is_planetlab else _read_archive_file
    faults = FaultCollector()
    vms = []
    sample_count = 0
    for path in _list_files(directory, "*" if is_planetlab else "*.csv"):
        try:
            if (byte_count := path.stat().st_size) > MAX_FILE_BYTES:
                message = f"the file has {byte_count:,} bytes, and the limit is 256 MiB."
                raise InputError(Fault(message, str(path), remedy="Split the period."))
            vms.append(read_file(path, prefix + (path.name if is_planetlab else path.stem), trace, settings.format))
            sample_count += len(vms[-1].seconds)
        except InputError as error:
            faults.faults += error.details
        except OSError as error:
            faults.faults.append(Fault(f"cannot be read ({error.strerror}).", str(path), remedy="Repair or remove it."))
        if len(faults.faults) >= MAX_FAULTS or sample_count > MAX_CELLS:
            message = f"stopped reading at {path.name}, after {sample_count:,} samples."
            faults.faults.append(Fault(message, str(directory)))
            break
    faults.raise_if_any()
    return resample_usage(vms, settings, str(directory))


def _check_size_keys(trace: Trace) -> None:
    """Require `cpu_ghz` and `ram_gb` for PlanetLab, and reject them for the formats that state sizes."""
    source = str(trace.folder)
    if trace.format == "planetlab":
        if trace.cpu_ghz is None or trace.ram_gb is None:
            remedy = "Give the trace cpu_ghz (the GHz at 100%) and ram_gb (the GB that each VM uses)."
            message = "PlanetLab's files hold only percentages of CPU."
            raise InputError(Fault(message, source, key="traces.cpu_ghz", remedy=remedy))
    elif trace.cpu_ghz is not None or trace.ram_gb is not None:
        message = f"{trace.format} files state the sizes of their VMs."
        raise InputError(Fault(message, source, key="traces.cpu_ghz", remedy="Remove cpu_ghz and ram_gb."))


def _list_files(directory: Path, pattern: str) -> list[Path]:
    if not directory.is_dir():
        remedy = "Unpack the archive. Paths are relative to the scenario file."
        raise InputError(Fault("no such directory.", str(directory), key="traces.folder", remedy=remedy))
    matches = directory.glob(pattern.replace("csv", "[cC][sS][vV]"))
    files = [path for path in matches if not path.is_dir() and not path.name.startswith(".")]
    if not files:
        remedy = "Name the directory that has a file for each VM."
        raise InputError(Fault(f"it holds no {pattern} files.", str(directory), key="traces.folder", remedy=remedy))
    return sorted(files, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name))


def _read_archive_file(path: Path, name: str, trace: Trace, file_format: Format) -> Samples:
    """Read a Bitbrains or Materna file of the Grid Workloads Archive."""
    columns = _parse_published_layout(path, trace.format) or _parse_as_table(path, trace.format, file_format)
    seconds, used_mhz, used_kb, cores, provisioned_mhz, provisioned_kb = columns
    if not (np.isfinite(used_mhz) & np.isfinite(used_kb)).any():
        raise InputError(Fault("there is no complete sample below the header.", str(path), remedy="Remove the file."))
    if seconds.min() > MAX_EPOCH_SECONDS:
        seconds = seconds / 1000
    first = seconds.argmin()  # a later size would leak future information to the strategies
    ghz = provisioned_mhz[first] / MHZ_PER_GHZ if provisioned_mhz[first] > 0 else cores[first] * CORE_GHZ
    size = np.nan_to_num([ghz, provisioned_kb[first] / KB_PER_GB])
    return Samples(name, seconds, np.array([used_mhz / MHZ_PER_GHZ, used_kb / KB_PER_GB]), (size[0], size[1]))


def _parse_published_layout(path: Path, layout: str) -> list[Floats] | None:
    """Parse a file on the fast path. Return None unless it has the published layout and only valid values."""
    with path.open("rb") as file:
        header = [cell.strip('"\t\r\n') for cell in file.readline(MAX_HEADER_BYTES).decode("latin-1").split(";")]
    required_columns = [TIME_COLUMNS[layout], *MEASUREMENT_COLUMNS]
    if any(header.count(name) != 1 for name in required_columns):
        return None
    is_materna = layout == "materna"
    column_types = dict.fromkeys(required_columns, pa.float64())
    if is_materna:
        column_types[TIME_COLUMNS[layout]] = pa.timestamp("s")
    try:
        table = csv.read_csv(
            path,
            csv.ReadOptions(column_names=header, skip_rows=1, use_threads=False),
            csv.ParseOptions(delimiter=";"),
            csv.ConvertOptions(
                include_columns=required_columns,
                column_types=column_types,
                null_values=[],
                decimal_point="," if is_materna else ".",
                timestamp_parsers=[MATERNA_DATE_FORMAT],
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.to_numpy().astype(float) for column in table.columns]
    return columns if len(table) and all(0 <= values.min() <= values.max() < np.inf for values in columns) else None


def _parse_as_table(path: Path, layout: str, file_format: Format) -> list[Floats]:
    """Parse a file with the general table reader, which accepts other formats and locates each error."""
    time_column = TIME_COLUMNS[layout]
    columns = [Column(time_column, "time"), *(Column(name, nullable=True) for name in MEASUREMENT_COLUMNS)]
    try:
        table = read_table(path, columns, layout, format=file_format)
    except InputError as error:
        needs_date_format = any(fault.key == "format.dates" for fault in error.details)
        if layout == "materna" and not file_format.dates and needs_date_format:
            return _parse_as_table(path, layout, file_format.model_copy(update={"dates": MATERNA_DATE_FORMAT}))
        remedy = f"Is this a {layout} file? Correct the trace's format, or remove the file."
        faults = [
            replace(fault, remedy=remedy) if fault.key == f"columns.{layout}.{fault.column}" else fault
            for fault in error.details
        ]
        raise InputError(*faults) from None
    times = table.frame[time_column]
    seconds = times if times.dtype == "float64" else (times - pd.Timestamp(0, tz=times.dt.tz)).dt.total_seconds()
    return [seconds.to_numpy(), *(table.get_values(name) for name in MEASUREMENT_COLUMNS)]


def _read_planetlab_file(path: Path, name: str, trace: Trace, file_format: Format) -> Samples:
    """Read one CPU percentage from each line, five minutes apart. An empty line is a missing sample."""
    assert trace.cpu_ghz is not None and trace.ram_gb is not None
    try:
        lines = path.read_text(encoding=file_format.encoding).removeprefix("\ufeff").rstrip().splitlines()
    except (UnicodeError, LookupError):
        message = f"this is not {file_format.encoding} text."
        raise InputError(Fault(message, str(path), remedy="Save it as UTF-8, or remove it.")) from None
    if not lines:
        raise InputError(Fault("the file is empty.", str(path), remedy="Remove it."))
    percentages = np.full(len(lines), np.nan)
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        try:
            value = float(line)
        except ValueError:
            value = np.nan
        if not 0 <= value <= 100:
            message = f"{line[:40]!r} is not a number from 0 to 100."
            raise InputError(Fault(message, str(path), index + 1, remedy="Correct it."))
        percentages[index] = value
    use = np.array([percentages / 100 * trace.cpu_ghz, np.full(len(lines), trace.ram_gb)])
    return Samples(name, np.arange(len(lines)) * PLANETLAB_INTERVAL_SECONDS, use, (trace.cpu_ghz, trace.ram_gb))
