"""Reads the columns that rules refer to into the form that `Source` describes."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.settings import normalize_header
from slaplan.io.tables import Column, FaultCollector, Table
from slaplan.problems.placement.readers.columns import WORD_LIST_COLUMNS
from slaplan.problems.placement.readers.names import unify_spelling


def read_attributes(
    table: Table,
    columns: Sequence[Column],
    is_case_sensitive: bool,
    faults: FaultCollector,
    tenant: Ints | None = None,
) -> pd.DataFrame:
    """Return `columns` of `table` with a default index.

    With `tenant`, which holds each row's tenant, one row may state a value for all the rows of its tenant.
    """
    attributes = {}
    no_values = pd.Index([], dtype="str")
    for column in columns:
        if column.name in table:
            codes, values = pd.factorize(_get_cells(table, column, is_case_sensitive))
            if tenant is not None:
                codes = _propagate_code(table, column.name, codes, tenant, "tenant", faults)
        else:
            codes = np.full(len(table), -1, dtype=np.int8)
            values = no_values
        attributes[column.name] = _decode_values(column, codes, values)
    return pd.DataFrame(attributes, pd.RangeIndex(len(table)), copy=False)


def read_any_column(table: Table, header: str) -> pd.Series:
    """Return a used, unused or ignored column as text, or raise `InputError` if the source has none with `header`."""
    for name in table.frame.columns:
        if normalize_header(name) == normalize_header(header):
            return table.frame[name].astype("str").fillna("")
    try:
        return table.read_unused_columns([header])[header]
    except (KeyError, ValueError):
        remedy = suggest_name(header, [*table.frame.columns, *table.unused_columns])
        raise InputError(Fault(f"there is no column {header!r}.", table.source_name, remedy=remedy)) from None


def check_cell_syntax(
    table: Table,
    column: str,
    parse_cell: Callable[[str], object],
    remedy: str,
    is_case_sensitive: bool,
    faults: FaultCollector,
) -> None:
    """Add a fault for each row whose cell of `column` makes `parse_cell` raise `ValueError`."""
    if column not in table:
        return
    cells = table.get_strings(column)
    messages = {}
    for text in cells.unique():
        try:
            parse_cell(text if is_case_sensitive else text.lower())
        except ValueError as error:
            messages[text] = f"in {column}, {error}."
    faults.add_rows(table, cells.isin(messages), lambda row: messages[cells.iloc[row]], column=column, remedy=remedy)


def resolve_groups(table: Table, attributes: pd.DataFrame, is_case_sensitive: bool, faults: FaultCollector) -> None:
    """Give the rows of `attributes` without a `group` that of their tenant's name, and each row its group's limits.

    Without any `max_per_vm` or `max_skew`, the groups have no effect and are left as they are.
    """
    limit_columns = [name for name in ("max_per_vm", "max_skew") if name in table and attributes[name].notna().any()]
    if not limit_columns:
        return
    stated_names = attributes["group"].astype("str")
    names = stated_names.where(attributes["group"].notna(), table.frame["tenant"].array)
    group, group_names = pd.factorize(names if is_case_sensitive else unify_spelling(names))
    attributes["group"] = pd.Categorical.from_codes(group, group_names)
    remedy = "Write 1 or more, or leave the cell empty for no limit."
    faults.add_rows(
        table, attributes["max_per_vm"] == 0, lambda _: "max_per_vm is 0.", column="max_per_vm", remedy=remedy
    )
    for name in limit_columns:
        codes, values = pd.factorize(attributes[name])
        codes = _propagate_code(table, name, codes, group, "group", faults)
        attributes[name] = np.append(values.to_numpy(float), np.nan)[codes]


def _get_cells(table: Table, column: Column, is_case_sensitive: bool) -> pd.Series:
    if column.kind != "text":
        return table.frame[column.name]
    texts = table.get_strings(column.name)
    if not is_case_sensitive:
        texts = texts.str.lower() if column.name in WORD_LIST_COLUMNS else unify_spelling(texts)
    return texts.where(texts != "")


def _decode_values(column: Column, codes: Ints, values: pd.Index) -> pd.Categorical | np.ndarray:
    """Return the value of each code, where the code -1 stands for an empty cell."""
    if column.kind == "text":
        return pd.Categorical.from_codes(codes, values)
    if column.kind == "flag":
        return np.append(values.to_numpy(bool), False)[codes]
    return np.append(values.to_numpy(float), np.nan)[codes]


def _propagate_code(table: Table, column: str, codes: Ints, owner: Ints, noun: str, faults: FaultCollector) -> Ints:
    """Give each row the code of its `owner`, which is a tenant or a group, and report the rows that contradict it."""
    owner_code = np.full(owner.max() + 1, -1)
    np.maximum.at(owner_code, owner, codes)
    faults.add_rows(
        table,
        (codes >= 0) & (codes != owner_code[owner]),
        lambda _: f"{column} differs from another row of this {noun}.",
        column=column,
        remedy=f"Give the {noun} one value.",
    )
    return owner_code[owner]
