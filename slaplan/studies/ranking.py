"""Which runs may be ranked, and relative differences between their costs."""

import numpy as np
import pandas as pd

from slaplan.core.problem import TOLERANCE
from slaplan.studies.records import Record, has_valid_plan

CUT_OFF = "cut off"
NOT_COMPARABLE = "not comparable"
FUTURE_MARK = "(sees the future)"
CUT_OFF_LEGEND = (
    "A run that was cut off before it finished is not ranked, and is no baseline. "
    "Run it again with a higher time limit, or with none."
)
FUTURE_LEGEND = "A method that sees the future has an advantage, so a lower cost wins nothing against an online method."


def is_ranked(record: Record) -> bool:
    """Return whether the run finished with a valid plan. `record` may also be a `Result.summary()`."""
    return has_valid_plan(record) and not record["cut_off"]


def divide_by_reference(difference: pd.Series, reference: pd.Series) -> pd.Series:
    """Return `difference / |reference|`, which keeps its sign where the reference is a profit.

    The result is 0 where the difference is 0, and otherwise NaN where the reference is 0 up to rounding.
    """
    is_defined = reference.abs() > TOLERANCE * difference.abs()
    return (difference / reference.abs()).where(is_defined, np.nan).mask(difference == 0, 0.0)


def has_undefined_share(table: pd.DataFrame, share_column: str, amount_column: str) -> bool:
    """Return whether some row has an amount of money but no percentage, because its reference is 0."""
    return bool((table[share_column].isna() & table[amount_column].notna()).any())


def describe_missing_baseline(baseline: str) -> str:
    """Return the message for a baseline that has no ranked run."""
    return f"There are no savings: the baseline {baseline} did not finish with a valid plan."
