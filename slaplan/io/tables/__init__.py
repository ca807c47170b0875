"""The table reader that all problems share."""

from slaplan.io.tables.edits import apply_edits
from slaplan.io.tables.reader import read_table
from slaplan.io.tables.scenario_tables import read_plan_tables, read_scenario_table, read_tables
from slaplan.io.tables.table import Column, FaultCollector, Table, TableSource

__all__ = [
    "Column",
    "FaultCollector",
    "Table",
    "TableSource",
    "apply_edits",
    "read_plan_tables",
    "read_scenario_table",
    "read_table",
    "read_tables",
]
