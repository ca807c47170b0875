"""Performance models: the throughput of a configuration, and the share of handled operations that are late."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints

# From (configurations, types) counts, none of them empty, to a throughput and a drop for each.
PerformanceModel = Callable[[Ints], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """A performance model in which throughput is a sum over the VMs, and the drop rate is constant.

    Attributes
    ----------
    throughput
        The operations per second of one VM of each type.
    drop
        The share of handled operations that are late.
    """

    throughput: Floats  # (types,) operations per second
    drop: float

    def __call__(self, configurations: Ints) -> tuple[Floats, Floats]:
        """Return the throughput and drop rate of each of the (configurations, types) counts."""
        return configurations @ self.throughput, np.full(len(configurations), self.drop)
