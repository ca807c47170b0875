"""The MILP of one provider's rebalancing in one tick."""

from typing import NamedTuple

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.formulations.solver import LinearModel, ModelBuilder
from slaplan.problems.federation.rebalancing import Rebalancing


class RebalancingModel(NamedTuple):
    """The linear model with the columns that decode its solutions."""

    linear: LinearModel
    assignment_columns: Ints  # (vms, hosts + 1)
    start: Floats  # the feasible solution in which no VM moves

    def decode_targets(self, values: Floats) -> Ints:
        """Return each VM's host index, or the number of hosts if the VM leaves the provider."""
        return values[self.assignment_columns].argmax(axis=1)


def build_rebalancing_model(rebalancing: Rebalancing) -> RebalancingModel:
    """Build the model whose equations docs/theory/federation.md gives."""
    builder = ModelBuilder()
    vm_count = len(rebalancing.use)
    host_count = len(rebalancing.free_capacity)
    is_allowed = np.isfinite(rebalancing.move_cost)
    assignment = builder.add_columns(np.where(is_allowed, rebalancing.move_cost, 0), upper=is_allowed)
    excess = builder.add_columns(np.tile(rebalancing.excess_cost, (host_count, 1)), upper=rebalancing.max_excess)
    power_on = builder.add_columns(rebalancing.wake_cost, upper=1)

    assignment_rows = builder.add_rows(np.ones(vm_count), 1)
    builder.add_coefficients(assignment_rows[:, None], assignment)
    threshold_rows = builder.add_rows(upper=rebalancing.free_capacity)
    builder.add_coefficients(threshold_rows[None], assignment[:, :host_count, None], rebalancing.use[:, None])
    builder.add_coefficients(threshold_rows, excess, -1)
    empty_hosts = np.flatnonzero(rebalancing.wake_cost)
    power_rows = builder.add_rows(upper=np.zeros((vm_count, len(empty_hosts))))
    builder.add_coefficients(power_rows, assignment[:, empty_hosts])
    builder.add_coefficients(power_rows, power_on[empty_hosts], -1)

    linear = builder.build()
    start = np.zeros(len(linear.cost))
    start[assignment[np.arange(vm_count), rebalancing.source]] = 1
    start[excess] = rebalancing.max_excess
    return RebalancingModel(linear, assignment, start)
