"""Reads the tables of a scenario under its `[columns]`, `[format]` and edits, and the tables of a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.settings import Format, TableSettings
from slaplan.io.tables.cells import MAX_ROWS
from slaplan.io.tables.edits import apply_edits
from slaplan.io.tables.header_units import check_header_units, check_shared_units, get_time_unit
from slaplan.io.tables.reader import read_table, read_table_with_format_fallback
from slaplan.io.tables.table import Column, FaultCollector, Table, TableSource
from slaplan.io.tables.time_units import check_time_unit
from slaplan.io.tables.unused_columns import check_shared_columns, check_unused_columns, describe_unused_columns

TableSpecs: TypeAlias = Mapping[str, tuple[TableSource, Sequence[Column]]]


def read_tables(
    table_specs: TableSpecs,
    settings: TableSettings,
    significant_columns: Mapping[str, Mapping[str, str]] | None = None,
    max_rows: Mapping[str, int] | None = None,
) -> dict[str, Table]:
    """Read several tables, apply their edits, and report the faults of all of them together.

    Parameters
    ----------
    table_specs
        The source and the columns of each table, by its name.
    settings
        The scenario's settings.
    significant_columns
        For each table, the columns that the problem does not read but that could change the answer: a regular
        expression for the normalized header, and a remedy in which `{column}` is replaced by the header.
    max_rows
        For each table, the row count above which a file is refused before it is parsed.
    """
    collector = FaultCollector()
    for name in settings.columns:
        if name not in table_specs:
            message = f"[columns.{name}] names no table of this scenario."
            collector.faults.append(Fault(message, key=f"columns.{name}", remedy=suggest_name(name, table_specs)))
    for key in settings.edits:
        if (name := key.partition(".")[0]) not in table_specs:
            message = f"this scenario has no table {name!r} to change."
            collector.faults.append(Fault(message, key, key=key, remedy=suggest_name(name, table_specs)))
    tables = {}
    for name, (source, columns) in table_specs.items():
        with collector.catch_errors():
            row_limit = (max_rows or {}).get(name, MAX_ROWS)
            table = read_scenario_table(
                source, columns, name, settings, (significant_columns or {}).get(name), row_limit
            )
            tables[name] = apply_edits(table, name, columns, settings)
    collector.faults += check_shared_columns(tables)
    collector.faults += check_shared_units(tables, settings)
    collector.raise_if_any()
    return tables


def read_scenario_table(
    source: TableSource,
    columns: Sequence[Column],
    name: str,
    settings: TableSettings,
    significant_columns: Mapping[str, str] | None = None,
    max_rows: int = MAX_ROWS,
) -> Table:
    """Read one table under the scenario's settings, without its edits, and check its units and unused columns."""
    table = read_table(source, columns, name, settings.columns.get(name), settings.format, max_rows=max_rows)
    unused = tuple(header for header in table.unused_columns if not settings.is_column_ignored(name, header))
    table = replace(table, notes=(*table.notes, *describe_unused_columns(table)), unused_columns=unused)
    faults = list(check_unused_columns(table, name, columns, significant_columns or {}))
    faults += check_header_units(table, name, columns, settings)
    if settings.check_time_unit and (time_unit := get_time_unit(settings)):
        faults += check_time_unit(table, columns, time_unit)
    if faults:
        raise InputError(*faults)
    return table


def read_plan_tables(table_specs: TableSpecs, format: Format) -> dict[str, Table]:
    """Read the tables of a plan, and report the faults of all of them together."""
    tables = {}
    collector = FaultCollector()
    for name, (source, columns) in table_specs.items():
        with collector.catch_errors():
            tables[name] = read_table_with_format_fallback(source, columns, name, format)
    collector.raise_if_any()
    return tables
