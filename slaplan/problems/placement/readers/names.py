"""Names and labels that differ only in letter case or spaces."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slaplan.core.errors import Fault
from slaplan.io.tables import Table
from slaplan.io.tables.table import MAX_ROWS_PER_FAULT
from slaplan.problems.placement.labels import SPOT, format_offering_names

_WHITESPACE = r"[\s\p{Z}]+"  # in the syntax of RE2, which Arrow uses


def normalize_names(names: pd.Index) -> pd.Index:
    """Return the comparison keys, which are the names in lower case without whitespace."""
    keys = pc.utf8_lower(pa.array(names, pa.large_string()))
    if pc.any(pc.match_substring_regex(keys, _WHITESPACE)).as_py():  # Searching is much faster than replacing.
        keys = pc.replace_substring_regex(keys, _WHITESPACE, "")
    return pd.Index(pd.array(keys, dtype="str"))


def unify_spelling(texts: pd.Series) -> pd.Series:
    """Replace each text by the first one that has the same comparison key."""
    codes, names = pd.factorize(texts)
    key_codes = pd.factorize(normalize_names(names))[0]
    first_index = np.unique(key_codes, return_index=True)[1]
    return pd.Series(names[first_index[key_codes[codes]]], index=texts.index)


def resolve_names(references: pd.Series, known_names: pd.Index) -> pd.Series:
    """Replace each unknown reference by the known name with the same comparison key, if there is exactly one."""
    is_unknown = (known_names.get_indexer(pd.Index(references)) < 0) & (references != "").to_numpy()
    if not is_unknown.any() or known_names.empty:
        return references
    by_key = pd.Series(known_names, index=normalize_names(known_names))
    by_key = by_key[~by_key.index.duplicated(keep=False)]
    matches = by_key.reindex(normalize_names(pd.Index(references[is_unknown]))).to_numpy()
    resolved = references.copy()
    resolved[is_unknown] = np.where(pd.isna(matches), references[is_unknown], matches)
    return resolved


def read_offering_names(table: Table, zones: tuple[str, ...], has_markets: bool) -> pd.Series:
    """Return the name of the offering that the columns `type`, `zone` and `market` state in each row of `table`."""
    if not zones and not has_markets:
        return table.get_strings("type")
    zone_names = table.get_strings("zone") if zones else pd.Series("", table.frame.index, dtype="str")
    if len(zones) == 1:
        zone_names = zone_names.replace("", zones[0])
    is_spot = (table.get_strings("market") == SPOT) & has_markets
    return format_offering_names(table.get_strings("type"), zone_names, is_spot)


def find_ambiguous_names(table: Table, column: str, distinct_names: pd.Index | None = None) -> list[Fault]:
    """Return a fault for each name in `column` that differs from an earlier one only in letter case or spaces.

    A caller that already has the column's `distinct_names` may pass them, to save time if they are unambiguous.
    """
    if distinct_names is not None:
        keys = normalize_names(distinct_names)
        if keys.equals(distinct_names) or keys.is_unique:
            return []
    names = table.frame[column].drop_duplicates()
    keys = normalize_names(pd.Index(names))
    faults = []
    for index in np.flatnonzero(keys.duplicated())[:MAX_ROWS_PER_FAULT].tolist():
        first = int(np.argmax(keys == keys[index]))
        message = (
            f"{column} {names.iloc[index]!r} differs from {names.iloc[first]!r} in row {names.index[first]} "
            "only in letter case or spaces."
        )
        remedy = "Use one spelling, or set case_sensitive_names = true if they are distinct."
        faults.append(Fault(message, table.source_name, names.index[index], column, remedy=remedy))
    return faults
