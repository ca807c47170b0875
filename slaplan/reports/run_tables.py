"""The display of tables that have one row for each run or method."""

import pandas as pd

from slaplan.studies.ranking import CUT_OFF, has_undefined_share

_FLAG_COLUMNS = ("cut_off", "sees_future")


def drop_unused_flags(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table without the flag columns that are false in every row."""
    return table.drop(columns=[name for name in _FLAG_COLUMNS if name in table and not table[name].any()])


def select_saving_column(table: pd.DataFrame) -> str:
    """Return "saving", or "difference" if the baseline costs 0, so that some saving has no percentage."""
    return "difference" if has_undefined_share(table, "saving", "difference") else "saving"


def mask_cut_off_rows(table: pd.DataFrame, is_cut_off: pd.Series) -> pd.DataFrame:
    """Return a table of runs in which a run that was cut off shows only its method and durations."""
    columns = table.columns.difference(["method", "sees_future", "status", "seconds", "method_seconds"])
    masked = table.astype({name: "Int64" for name in columns if pd.api.types.is_integer_dtype(table[name])})
    masked = masked.assign(**{name: masked[name].mask(is_cut_off) for name in columns})
    return masked.assign(status=table["status"].mask(is_cut_off, CUT_OFF))
