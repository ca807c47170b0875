"""The offline MILP of the whole period, for the federation's account.

Payments between providers cancel in that account, so auctions and compensation need no variables. CP-SAT needs
integer variables: amounts then count thousandths, and downtime counts small units that are rounded in the plan's
favour, so that the model's bounds remain valid.

As in docs/theory/federation.md, v indexes VMs, h hosts, t ticks, r resources and k penalty rates.
"""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyomo.core as pyo
from pyomo.core.base.var import VarData

from slaplan.core.arrays import Bools
from slaplan.core.budget import Budget
from slaplan.formulations.components import (
    Constraints,
    Expression,
    add_constraints,
    add_cost_objective,
    build_sum,
    build_weighted_sum,
    set_values,
)
from slaplan.problems.federation.instance import Instance
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.usage import CPU, MILLI, RAM

RESOURCE_NAMES = {CPU: "cpu", RAM: "ram"}
LEVEL_NAMES = ("host", "data_centre", "provider")  # the boundaries that a migration can cross
LEVELS = range(len(LEVEL_NAMES))
DOWNTIME_DIGITS = 6  # the integer model resolves the longest downtime to this many digits


class Terms(NamedTuple):
    """The terms of a linear expression."""

    weights: list[float]
    variables: list[VarData]


class OfflineModel:
    """Builds the Pyomo model, with one method for each family of constraints."""

    def __init__(self, problem: Instance, budget: Budget) -> None:
        live = problem.usage.live
        vms = problem.vms
        hosts = problem.hosts
        self.problem = problem
        self.use = problem.usage.use
        self.allowed_hosts = [np.flatnonzero(is_allowed).tolist() for is_allowed in problem.may_host[vms.owner]]
        self.live_ticks = [(v, t) for v, t in np.argwhere(live).tolist()]
        self.transitions = [(v, t) for v, t in self.live_ticks if t and live[v, t - 1]]  # where v can migrate
        self.candidate_vms: dict[tuple[int, int], list[int]] = {}  # by host and tick
        for v, t in self.live_ticks:
            for h in self.allowed_hosts[v]:
                self.candidate_vms.setdefault((h, t), []).append(v)
        self.host_groups = [np.arange(len(hosts.name)), hosts.centre, hosts.provider]  # by level and host
        self.is_integral = budget.solver == "cpsat"
        self.amount_unit = 1 if self.is_integral else MILLI  # thousandths
        downtime = problem.settings.downtime
        max_seconds = downtime.provider + downtime.per_gb / MILLI * int(self.use[:, RAM].max())
        self.downtime_unit = 1.0  # seconds
        if self.is_integral:
            self.downtime_unit = 10 ** math.floor(math.log10(max_seconds or 1) - DOWNTIME_DIGITS)
        self.max_downtime = max_seconds * live.sum(axis=1)
        self.allowances = [self._to_downtime_units(seconds, math.ceil) for seconds in vms.allowed_downtime.tolist()]
        self.rates = [np.unique(vms.shortage_penalty[:, r]).tolist() for r in RESOURCE_NAMES]
        self.tiers = [np.searchsorted(self.rates[r], vms.shortage_penalty[:, r]).tolist() for r in RESOURCE_NAMES]

        self.model = pyo.ConcreteModel("federation")
        self._add_variables()
        budget.check()
        self.downtimes = dict(self._list_downtimes())  # by VM, if it can exceed its allowance
        self.migration_counts = dict(self._list_migration_counts())
        self.tier_loads = dict(self._list_tier_loads())  # by (h, t, r) and k, if the host can be overloaded
        self._add_shortage_variables()
        budget.check()
        self._add_expressions()
        families = {
            "one_host": self._assign_each_vm(),
            "today": self._fix_first_hosts(),
            "power": self.link_power(hosts.power_price > 0),
            "crossing": self._count_crossings(),
            "downtime_limit": self._limit_downtimes(),
            "migration_limit": self._limit_migrations(),
            "tier": self._limit_shortages(),
            "capacity": self._limit_loads(),
        }
        add_constraints(self.model, families, budget)
        self._add_index_tables()

    def _add_variables(self) -> None:
        m = self.model
        vms = range(len(self.problem.vms.owner))
        domain = pyo.NonNegativeIntegers if self.is_integral else pyo.NonNegativeReals
        m.on = pyo.Var([(v, h, t) for v, t in self.live_ticks for h in self.allowed_hosts[v]], domain=pyo.Binary)
        m.powered = pyo.Var(list(self.candidate_vms), domain=pyo.Binary)
        m.crosses = pyo.Var([(v, t, level) for v, t in self.transitions for level in LEVELS], domain=pyo.Binary)
        m.late = pyo.Var(vms, domain=domain, bounds=(0, 0))
        m.surplus = pyo.Var(vms, domain=domain, bounds=(0, 0))
        # Plain dictionaries are faster to index than Pyomo's components.
        self.on = dict(m.on.items())
        self.powered = dict(m.powered.items())
        self.crosses = dict(m.crosses.items())

    def _add_shortage_variables(self) -> None:
        """Add `missing`, and raise the upper bounds of the VMs that can exceed an allowance."""
        m = self.model
        max_loads = {
            (*index, k): math.ceil(sum(load.weights))
            for index, loads in self.tier_loads.items()
            for k, load in loads.items()
        }
        domain = pyo.NonNegativeIntegers if self.is_integral else pyo.NonNegativeReals
        m.missing = pyo.Var(list(max_loads), domain=domain)
        self.missing = dict(m.missing.items())
        for index, shortage in self.missing.items():
            shortage.setub(max_loads[index])
        for v in self.downtimes:
            m.late[v].setub(math.ceil(self.max_downtime[v] / self.downtime_unit))
        for v in self.migration_counts:
            m.surplus[v].setub(self.problem.ticks)

    def _to_downtime_units(self, seconds: float, round_to_integer: Callable[[float], int] = math.floor) -> float:
        return round_to_integer(round(seconds / self.downtime_unit, 6)) if self.is_integral else seconds

    def _list_migration_ticks(self) -> Iterator[tuple[int, list[int]]]:
        for v, transitions in groupby(self.transitions, lambda transition: transition[0]):
            yield v, [t for _, t in transitions]

    def _list_downtimes(self) -> Iterator[tuple[int, Terms]]:
        downtime = self.problem.settings.downtime
        increments = np.diff([0, downtime.host, downtime.data_centre, downtime.provider]).tolist()
        host_units, *outer_units = [self._to_downtime_units(seconds) for seconds in increments]
        for v, ticks in self._list_migration_ticks():
            if self.problem.vms.allowed_downtime[v] < self.max_downtime[v]:
                ram_seconds = (downtime.per_gb / MILLI * self.use[v, RAM]).tolist()
                by_tick = [(host_units + self._to_downtime_units(ram_seconds[t - 1]), *outer_units) for t in ticks]
                crossings = [self.crosses[v, t, level] for t in ticks for level in LEVELS]
                yield v, Terms([units for by_level in by_tick for units in by_level], crossings)

    def _list_migration_counts(self) -> Iterator[tuple[int, Expression]]:
        for v, ticks in self._list_migration_ticks():
            if self.problem.vms.max_migrations[v] < len(ticks):
                yield v, build_sum([self.crosses[v, t, 0] for t in ticks])

    def _list_tier_loads(self) -> Iterator[tuple[tuple[int, int, int], dict[int, Terms]]]:
        """Yield the load of each tier, in ascending order of the penalty rate."""
        for (h, t), vms in self.candidate_vms.items():
            for r in RESOURCE_NAMES:
                uses = self.use[vms, r, t].tolist()
                if sum(uses) > self.problem.hosts.capacity[h, r]:
                    tiers = self.tiers[r]
                    loads = {k: Terms([], []) for k in sorted({tiers[v] for v in vms})}
                    for v, use in zip(vms, uses, strict=True):
                        loads[tiers[v]].weights.append(use / self.amount_unit)
                        loads[tiers[v]].variables.append(self.on[v, h, t])
                    yield (h, t, r), loads

    def _add_expressions(self) -> None:
        m = self.model
        hosts = self.problem.hosts
        vms = self.problem.vms
        m.migrations = pyo.Expression(expr=build_sum([self.crosses[v, t, 0] for v, t in self.transitions]))
        power_cost = build_weighted_sum(hosts.power_price[[h for h, _ in self.powered]].tolist(), self.powered.values())
        breakdown = {
            "hosts": float(hosts.price.sum()) * self.problem.ticks + power_cost,
            "downtime_penalty": build_weighted_sum(
                (vms.downtime_penalty * self.downtime_unit).tolist(), m.late.values()
            ),
            "migration_penalty": build_weighted_sum(vms.migration_penalty.tolist(), m.surplus.values()),
        }
        for resource, name in RESOURCE_NAMES.items():
            rates = [self.amount_unit * self.rates[r][k] if r == resource else 0 for _, _, r, k in self.missing]
            breakdown[f"{name}_penalty"] = build_weighted_sum(rates, self.missing.values())
        add_cost_objective(m, breakdown)

    def _assign_each_vm(self) -> Constraints:
        for v, t in self.live_ticks:
            yield (v, t), build_sum([self.on[v, h, t] for h in self.allowed_hosts[v]]) == 1

    def _fix_first_hosts(self) -> Constraints:
        lifetimes = self.problem.lives
        for v, first_lifetime in zip(*np.unique(lifetimes.vm, return_index=True), strict=True):
            if (h := self.problem.vms.first_host[v]) >= 0:
                yield int(v), self.on[v, h, lifetimes.start[first_lifetime]] == 1

    def link_power(self, is_linked: Bools) -> Constraints:
        """Require that each host in the (hosts,) mask `is_linked` is powered while it runs a VM."""
        linked_hosts = set(np.flatnonzero(is_linked).tolist())
        for (v, h, t), is_on in self.on.items():
            if h in linked_hosts:
                yield (v, h, t), is_on <= self.powered[h, t]

    def list_group_occupancies(self) -> Iterator[tuple[tuple[int, int, int, int], list[VarData]]]:
        """Yield (v, t, level, the group's first host) with v's `on` in that group at t, and then those at t - 1."""
        for level, labels in enumerate(self.host_groups):
            groups = [[list(group) for _, group in groupby(hosts, labels.item)] for hosts in self.allowed_hosts]
            for v, t in self.transitions:
                for group in groups[v]:
                    yield (v, t, level, group[0]), [self.on[v, h, tick] for tick in (t, t - 1) for h in group]

    def _count_crossings(self) -> Constraints:
        """Require `is_in_group - was_in_group <= crosses`."""
        for index, occupancy in self.list_group_occupancies():
            size = len(occupancy) // 2
            yield index, build_weighted_sum([1] * size + [-1] * (size + 1), [*occupancy, self.crosses[index[:3]]]) <= 0

    def _limit_downtimes(self) -> Constraints:
        for v, downtime in self.downtimes.items():
            yield v, build_weighted_sum(*downtime) - self.model.late[v] <= self.allowances[v]

    def _limit_migrations(self) -> Constraints:
        for v, count in self.migration_counts.items():
            yield v, count - self.model.surplus[v] <= float(self.problem.vms.max_migrations[v])

    def _limit_shortages(self) -> Constraints:
        for (h, t, r), loads in self.tier_loads.items():
            for k, load in loads.items():
                yield (h, t, r, k), self.missing[h, t, r, k] <= build_weighted_sum(*load)

    def _limit_loads(self) -> Constraints:
        for (h, t, r), loads in self.tier_loads.items():
            served = sum(build_weighted_sum(*load) - self.missing[h, t, r, k] for k, load in loads.items())
            is_powered = self.powered[h, t] if self.problem.hosts.power_price[h] else 1
            yield (h, t, r), served <= self.get_capacity(h, r) * is_powered

    def get_capacity(self, h: int, r: int) -> float:
        """Return host h's capacity of resource r, in the unit of `missing`."""
        return int(self.problem.hosts.capacity[h, r]) / self.amount_unit

    def _add_index_tables(self) -> None:
        m = self.model
        problem = self.problem
        hosts = problem.hosts
        providers = problem.providers.name
        m.vms = pd.DataFrame({"vm": problem.usage.names, "provider": providers[problem.vms.owner]})
        m.hosts = pd.DataFrame(
            {
                "host": hosts.name,
                "data_centre": problem.centres.name[hosts.centre],
                "provider": providers[hosts.provider],
            }
        )
        m.ticks = pd.DataFrame({"start_hours": np.arange(problem.ticks) * problem.settings.tick_hours})
        m.levels = pd.DataFrame({"level": LEVEL_NAMES})
        m.resources = pd.DataFrame({"resource": RESOURCE_NAMES})
        rates = [(r, k, rate * MILLI) for r in RESOURCE_NAMES for k, rate in enumerate(self.rates[r])]
        m.tiers = pd.DataFrame(rates, columns=["r", "k", "penalty_per_tick"]).set_index(["r", "k"])

    def decode_plan(self) -> Plan:
        """Return the plan that the variables' values represent."""
        host = np.full(self.problem.usage.live.shape, -1)
        for (v, h, t), variable in self.on.items():
            if (variable.value or 0) > 0.5:
                host[v, t] = h
        vm, tick = np.nonzero((np.diff(host, prepend=-1) != 0) & (host >= 0))
        return Plan.of(self.problem, np.column_stack([tick, vm, host[vm, tick], np.zeros_like(vm)]))

    def encode_plan(self, plan: Plan) -> None:
        """Set the variables' values to the valid `plan`. Its auctions change no part of the model."""
        m = self.model
        host = np.full(self.problem.usage.live.shape, -1)
        for row in np.argsort(plan.tick, kind="stable"):
            host[plan.vm[row], plan.tick[row] :] = plan.host[row]
        groups = [labels[host].tolist() for labels in self.host_groups]  # by level, VM and tick
        set_values(self.on.values(), [int(groups[0][v][t] == h) for v, h, t in self.on])
        is_powered = [(host[vms, t] == h).any() for (h, t), vms in self.candidate_vms.items()]
        set_values(self.powered.values(), map(int, is_powered))
        is_crossing = [groups[level][v][t] != groups[level][v][t - 1] for v, t, level in self.crosses]
        set_values(self.crosses.values(), map(int, is_crossing))
        late = dict.fromkeys(m.late, 0.0)
        late |= {v: compute_value(downtime) - self.allowances[v] for v, downtime in self.downtimes.items()}
        set_values(m.late.values(), [max(excess, 0) for excess in late.values()])
        surplus = dict.fromkeys(m.surplus, 0.0)
        surplus |= {v: pyo.value(n) - self.problem.vms.max_migrations[v] for v, n in self.migration_counts.items()}
        set_values(m.surplus.values(), [max(float(excess), 0) for excess in surplus.values()])
        set_values(self.missing.values(), self._compute_shortages())

    def _compute_shortages(self) -> Iterator[float]:
        """Yield the value of each `missing` under the values of `on`. The lowest rates are short first."""
        for (h, _, r), loads in self.tier_loads.items():
            amounts = [compute_value(load) for load in loads.values()]
            excess = sum(amounts) - self.get_capacity(h, r)
            for amount in amounts:
                yield min(max(excess, 0), amount)
                excess -= amount


def compute_value(terms: Terms) -> float:
    """Return the value of `terms` under the variables' current values."""
    return sum(weight * variable.value for weight, variable in zip(*terms, strict=True))
