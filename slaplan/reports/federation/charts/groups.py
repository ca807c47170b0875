"""Selects the providers that a chart shows by name."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.federation.instance import Instance
from slaplan.reports.charts import escape_label


def group_providers(problem: Instance, weight: Floats, max_groups: int) -> tuple[Ints, list[str]]:
    """Return each provider's group index, and the labels of at most `max_groups` groups.

    The account and the providers with the highest `weight` have a group each, and the others share one. A provider
    with a weight of 0 has the index -1.
    """
    present = np.flatnonzero(weight > 0)
    ranked = present[np.lexsort((-weight[present], present != problem.account))]
    named = np.sort(ranked if len(ranked) <= max_groups else ranked[: max_groups - 1])
    group = np.where(weight > 0, len(named), -1)
    group[named] = np.arange(len(named))
    labels = [escape_label(name) for name in problem.providers.name[named]]
    if other_count := len(ranked) - len(named):
        labels.append(f"{other_count:,} others")
    return group, labels
