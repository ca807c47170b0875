"""The subproblem that the simulation passes to a solver: one provider's rebalancing in one tick."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slaplan.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Rebalancing:
    """Reassign the VMs of the triggered hosts, minimising the cost of migrations, power and load above thresholds."""

    use: Ints  # (vms, 2)
    source: Ints  # (vms,) the current host
    free_capacity: Ints  # (hosts, 2) below the threshold, without these VMs
    move_cost: Floats  # (vms, hosts + 1); the last column is leaving the provider; infinite if forbidden
    wake_cost: Floats  # (hosts,) the cost of powering on an empty host
    excess_cost: Floats  # (2,) per thousandth that remains above a threshold

    @cached_property
    def max_excess(self) -> Ints:
        """The current load above the thresholds (hosts, 2), which a solution may not exceed."""
        load = np.zeros_like(self.free_capacity)
        np.add.at(load, self.source, self.use)
        return (load - self.free_capacity).clip(0)
