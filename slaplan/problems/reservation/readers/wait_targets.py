"""Reader of the wait targets in the table of classes."""

import numpy as np

from slaplan.io.tables import Column, FaultCollector, Table
from slaplan.problems.reservation.instance import WaitTargets

DEFAULT_WAIT_QUANTILE = 0.95
WAIT_COLUMNS = (
    Column("max_wait_seconds", optional=True, nullable=True, synonyms=("(max_?|target_?)wait(ing)?(_.*)?",)),
    Column(
        "wait_quantile",
        "share",
        optional=True,
        nullable=True,
        synonyms=("(wait_)?(quantile|percentile)|service_level",),
    ),
)


def read_wait_targets(table: Table) -> WaitTargets | None:
    """Return the wait targets, or None if no class has one."""
    max_seconds = table.get_values("max_wait_seconds")
    quantile = table.get_values("wait_quantile")
    has_target = ~np.isnan(max_seconds)
    faults = FaultCollector()
    faults.add_rows(
        table,
        has_target & ~np.isnan(table.get_values("max_rejection")),
        lambda _: "the class has both max_rejection and max_wait_seconds, but a class that queues is never rejected.",
        column="max_wait_seconds",
        remedy="Empty one of the two cells.",
    )
    faults.add_rows(
        table,
        has_target & ((quantile <= 0) | (quantile > 1)),
        lambda row: f"wait_quantile is {quantile[row]:g}.",
        column="wait_quantile",
        remedy="It must be in (0, 1]: write 0.95 or 95%.",
    )
    faults.raise_if_any()
    if not has_target.any():
        return None
    return WaitTargets(max_seconds, np.where(has_target, np.nan_to_num(quantile, nan=DEFAULT_WAIT_QUANTILE), np.nan))
