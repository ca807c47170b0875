"""The part of the federation's MILP that makes its penalties and counts exact under any objective.

Minimising the cost needs only lower bounds on the penalties. This module adds the upper bounds, with one binary
variable for each `max(0, excess)`, and counts the VMs in breach from those variables. The indices are those of `milp`.
"""

import math
from collections.abc import Iterator

import pyomo.core as pyo
from pyomo.core.base.var import VarData

from slaplan.core.budget import Budget
from slaplan.core.problem import TOLERANCE
from slaplan.formulations.components import (
    Constraints,
    Expression,
    add_constraints,
    build_sum,
    build_weighted_sum,
    set_values,
)
from slaplan.formulations.federation.milp import RESOURCE_NAMES, OfflineModel, Terms, compute_value
from slaplan.problems.federation.plan import Plan

MICROSECONDS_PER_SECOND = 1_000_000


class BreachModel:
    """Extends an `OfflineModel` in real units with the indicators of breaches."""

    def __init__(self, base: OfflineModel, budget: Budget) -> None:
        self.base = base
        m = base.model
        self.loads_from_tier = dict(self._list_loads_from_tier())
        m.is_late = pyo.Var(list(base.downtimes), domain=pyo.Binary)
        m.has_surplus = pyo.Var(list(base.migration_counts), domain=pyo.Binary)
        m.is_tier_short = pyo.Var(list(self.loads_from_tier), domain=pyo.Binary)
        self.is_tier_short = dict(m.is_tier_short.items())
        m.is_short = pyo.Var(base.live_ticks, domain=pyo.Binary)
        self.is_short = dict(m.is_short.items())
        m.in_breach = pyo.Var(list(m.late), domain=pyo.Binary)
        m.violations = pyo.Expression(expr=build_sum(m.in_breach.values()))
        self.breach_causes: dict[int, list[VarData]] = {v: [] for v in m.in_breach}
        for v, cause in (*m.is_late.items(), *m.has_surplus.items(), *((v, x) for (v, _), x in self.is_short.items())):
            self.breach_causes[v].append(cause)
        families = {
            "free_power": base.link_power(base.problem.hosts.power_price == 0),
            "powered_only_if_used": self._forbid_idle_power(),
            "crosses_only_if_moved": self._forbid_crossings_within_group(),
            "exact_late": self._tie_late_seconds(),
            "exact_surplus": self._tie_surplus_migrations(),
            "exact_missing": self._tie_shortages(),
            "short_vm": self._tie_vm_shortages(),
            "breach": self._tie_breaches(),
        }
        add_constraints(m, families, budget)

    def _list_loads_from_tier(self) -> Iterator[tuple[tuple[int, int, int, int], Terms]]:
        """Yield the load of tier k and of all tiers with higher rates, which the host serves before the lower ones."""
        for (h, t, r), loads in self.base.tier_loads.items():
            total = Terms([], [])
            for k, load in reversed(loads.items()):
                total = Terms(total.weights + load.weights, total.variables + load.variables)
                yield (h, t, r, k), total

    def _forbid_idle_power(self) -> Constraints:
        base = self.base
        for (h, t), vms in base.candidate_vms.items():
            yield (h, t), base.powered[h, t] <= build_sum([base.on[v, h, t] for v in vms])

    def _forbid_crossings_within_group(self) -> Constraints:
        """Require `is_in_group + was_in_group + crosses <= 2`."""
        for index, occupancy in self.base.list_group_occupancies():
            yield index, build_sum([*occupancy, self.base.crosses[index[:3]]]) <= 2

    def _tie_late_seconds(self) -> Constraints:
        m = self.base.model
        for v, downtime in self.base.downtimes.items():
            allowance = self.base.allowances[v]
            amount = build_weighted_sum(*downtime)
            min_excess = _compute_min_excess(downtime, allowance)
            yield from _tie_excess((v,), m.late[v], amount, allowance, m.is_late[v], min_excess, m.late[v].ub)

    def _tie_surplus_migrations(self) -> Constraints:
        m = self.base.model
        for v, count in self.base.migration_counts.items():
            limit = float(self.base.problem.vms.max_migrations[v])
            yield from _tie_excess((v,), m.surplus[v], count, limit, m.has_surplus[v], 1, m.surplus[v].ub)

    def _tie_shortages(self) -> Constraints:
        base = self.base
        min_excess = 1 / base.amount_unit  # Every use and capacity is a whole number of thousandths.
        for (h, t, r, k), load in self.loads_from_tier.items():
            missing = build_sum([base.missing[h, t, r, tier] for tier in base.tier_loads[h, t, r] if tier >= k])
            capacity = base.get_capacity(h, r)
            amount = build_weighted_sum(*load)
            max_excess = max(sum(load.weights) - capacity, 0)
            is_short = self.is_tier_short[h, t, r, k]
            yield from _tie_excess((h, t, r, k), missing, amount, capacity, is_short, min_excess, max_excess)

    def _list_shortage_causes(self) -> Iterator[tuple[int, int, int, list[VarData]]]:
        """Yield each v, h and t with the indicators under which v would receive less than it uses on h."""
        base = self.base
        for v, t in base.live_ticks:
            tiers = [(r, base.tiers[r][v]) for r in RESOURCE_NAMES if base.use[v, r, t]]
            for h in base.allowed_hosts[v]:
                yield v, h, t, [self.is_tier_short[h, t, r, k] for r, k in tiers if (h, t, r) in base.tier_loads]

    def _tie_vm_shortages(self) -> Constraints:
        """Require that, where `on` is 1, `is_short` is the disjunction of its causes."""
        for v, h, t, causes in self._list_shortage_causes():
            signs = [-1] * len(causes)
            variables = [self.base.on[v, h, t], self.is_short[v, t], *causes]
            yield (v, h, t, "upper"), build_weighted_sum([1, 1, *signs], variables) <= 1
            if count := len(causes):
                yield (v, h, t, "lower"), build_weighted_sum([-count, count, *signs], variables) >= -count

    def _tie_breaches(self) -> Constraints:
        for v, causes in self.breach_causes.items():
            in_breach = self.base.model.in_breach[v]
            yield (v, "upper"), in_breach <= build_sum(causes)
            yield from (((v, index), cause <= in_breach) for index, cause in enumerate(causes))

    def encode_plan(self, plan: Plan) -> None:
        """Set the variables' values to the valid `plan`."""
        base = self.base
        m = base.model
        base.encode_plan(plan)
        is_late = [m.late[v].value > base.allowances[v] * TOLERANCE for v in m.is_late]
        set_values(m.is_late.values(), map(int, is_late))
        set_values(m.has_surplus.values(), [int(m.surplus[v].value > 0) for v in m.has_surplus])
        excess = [compute_value(load) - base.get_capacity(h, r) for (h, _, r, _), load in self.loads_from_tier.items()]
        set_values(self.is_tier_short.values(), [int(round(amount * base.amount_unit) > 0) for amount in excess])
        short_ticks = {
            (v, t)
            for v, h, t, causes in self._list_shortage_causes()
            if base.on[v, h, t].value and any(cause.value for cause in causes)
        }
        set_values(self.is_short.values(), [int(index in short_ticks) for index in self.is_short])
        is_in_breach = [any(cause.value for cause in causes) for causes in self.breach_causes.values()]
        set_values(m.in_breach.values(), map(int, is_in_breach))


def _tie_excess(
    index: tuple[int, ...],
    excess: Expression,
    amount: Expression,
    limit: float,
    is_exceeded: VarData,
    min_excess: float,
    max_excess: float,
) -> Constraints:
    """Require `excess == max(0, amount - limit)`, and that `is_exceeded` is 1 exactly if that is positive."""
    yield (*index, "lower"), amount - excess <= limit
    yield (*index, "upper"), excess <= amount - limit * is_exceeded
    yield (*index, "zero"), excess <= max_excess * is_exceeded
    yield (*index, "positive"), excess >= min_excess * is_exceeded


def _compute_min_excess(downtime: Terms, allowance: float) -> float:
    """Return a number of seconds below every positive excess, from the common divisor of the migrations' downtimes."""
    step = max(math.gcd(*(round(seconds * MICROSECONDS_PER_SECOND) for seconds in downtime.weights)), 1)
    step_seconds = step / MICROSECONDS_PER_SECOND
    next_downtime = (math.floor(allowance * (1 + TOLERANCE) / step_seconds) + 1) * step_seconds
    return (next_downtime - allowance) / 2
