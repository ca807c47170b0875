"""Checks on the names that group a table's rows."""

import numpy as np

from slaplan.io.tables.table import FaultCollector, Table


def check_case_variants(table: Table, column: str, collector: FaultCollector) -> None:
    """Add a fault for each name in `column` that differs from an earlier one only by case."""
    names = table.get_strings(column)
    first_spelling = names.groupby(names.str.casefold().to_numpy()).transform("first")
    collector.add_rows(
        table,
        np.flatnonzero((names != first_spelling) & ~names.duplicated()),
        lambda index: f"{column} is {names.iloc[index]!r}, and {first_spelling.iloc[index]!r} in an earlier row.",
        column=column,
        remedy="Use one spelling, or names that differ by more than case.",
    )
