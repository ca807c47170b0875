"""The event loop. It visits only the ticks with an overloaded host, a VM that starts or ends, or a periodic review."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.heuristics.federation.site import Site
from slaplan.heuristics.federation.state import SimulationState
from slaplan.heuristics.federation.strategy import Strategy, SupportsOrder, SupportsReview
from slaplan.problems.federation.instance import Instance
from slaplan.problems.federation.plan import Plan


def run_simulation(
    problem: Instance,
    strategies: Sequence[Strategy],
    budget: Budget,
    on_interrupt: Callable[[Plan, int], None] | None = None,
) -> Plan:
    """Simulate one strategy for each provider, and return the resulting plan.

    On a timeout or Ctrl-C, `on_interrupt` receives a valid plan and the tick from which it has no migrations.
    """
    state = SimulationState(problem, budget)
    try:
        _EventLoop(state, strategies).process_events()
    except (TimeLimitExceeded, KeyboardInterrupt):
        if on_interrupt:
            del state.projected_load  # the evaluator allocates an array of the same size
            on_interrupt(_complete_plan(problem, state.plan_rows, state.tick), state.tick)
        raise
    del state.projected_load  # the sites form a reference cycle, which would keep it until garbage collection
    return Plan.of(problem, state.plan_rows)


class _EventLoop:
    """Dispatches the events of each tick to the providers' strategies."""

    def __init__(self, state: SimulationState, strategies: Sequence[Strategy]) -> None:
        self._state = state
        self._strategies = strategies
        self._sites: list[Site] = []
        self._arrivals: dict[int, list[tuple[int, int]]] = defaultdict(list)  # (VM, end) by tick
        self._departures: dict[int, list[int]] = defaultdict(list)
        self._reviews: dict[int, list[tuple[SupportsReview, Site]]] = defaultdict(list)
        self._ordering_strategies: dict[int, SupportsOrder] = {}
        lifetimes = state.problem.lives
        for vm, start, end in zip(lifetimes.vm.tolist(), lifetimes.start.tolist(), lifetimes.end.tolist(), strict=True):
            self._arrivals[start].append((vm, end))
            self._departures[end].append(vm)
        for provider, strategy in enumerate(strategies):
            site = Site(state, provider, strategy, self._sites)
            self._sites.append(site)
            if isinstance(strategy, SupportsOrder):
                self._ordering_strategies[provider] = strategy
            if isinstance(strategy, SupportsReview) and strategy.review_ticks:
                for tick in range(strategy.review_ticks, state.problem.ticks, strategy.review_ticks):
                    self._reviews[tick].append((strategy, site))

    def process_events(self) -> None:
        state = self._state
        tick_count = state.problem.ticks
        self._place_arrivals(self._arrivals[0])
        for event_tick in sorted({*self._arrivals, *self._departures, *self._reviews, tick_count} - {0}):
            while state.tick < event_tick and (tick := state.find_next_overload(event_tick)) < tick_count:
                self._process_tick(tick)

    def _process_tick(self, tick: int) -> None:
        state = self._state
        state.budget.check()
        triggered_hosts = state.advance_to(tick)
        for vm in self._departures.get(tick, ()):
            state.end_vm(vm)
        for provider, hosts in groupby(triggered_hosts, state.provider.__getitem__):
            offset = state.problem.host_slices[provider].start
            self._strategies[provider].relieve(self._sites[provider], [host - offset for host in hosts])
        for strategy, site in self._reviews.get(tick, ()):
            strategy.review(site)
        if tick in self._arrivals:
            self._place_arrivals(self._arrivals[tick])

    def _place_arrivals(self, arrivals: list[tuple[int, int]]) -> None:
        """Place the VMs that start. One that its strategy does not place goes on the least utilised fallback host."""
        state = self._state
        unplaced_vms: dict[int, list[int]] = defaultdict(list)
        for vm, end in arrivals:
            state.start_vm(vm, end)
            if state.last_move_tick[vm] < 0 and (host := int(state.problem.vms.first_host[vm])) >= 0:
                state.assign_vm(vm, host)
            else:
                unplaced_vms[state.owner[vm]].append(vm)
        for owner, vms in sorted(unplaced_vms.items()):
            for vm in self._order_arrivals(owner, vms):
                if state.host[vm] < 0:
                    self._strategies[owner].place(self._sites[owner], vm)
                if state.host[vm] < 0:
                    hosts = _get_fallback_hosts(state.problem, owner)
                    utilisation = (state.load[:, hosts] / state.capacity[:, hosts]).max(axis=0)
                    state.assign_vm(vm, int(hosts[utilisation.argmin()]))

    def _order_arrivals(self, owner: int, vms: list[int]) -> list[int]:
        if owner not in self._ordering_strategies:
            return vms
        ordered = self._ordering_strategies[owner].order(self._sites[owner], vms.copy())
        if not isinstance(ordered, Iterable) or Counter(ordered := list(ordered)) != Counter(vms):
            raise self._state.build_violation("did not return each new VM once from order(site, vms)")
        return ordered


def _get_fallback_hosts(problem: Instance, owner: int) -> Ints:
    """Return the owner's hosts, or those of its sellers if it has none."""
    is_owned = problem.hosts.provider == owner
    return np.flatnonzero(is_owned if is_owned.any() else problem.may_host[owner])


def _complete_plan(problem: Instance, rows: list[tuple[int, int, int, bool]], tick: int) -> Plan:
    """Keep the `rows` before `tick`, and assign the VMs that start later to their fallback hosts round-robin."""
    lifetimes = problem.lives
    pending = np.flatnonzero(lifetimes.start >= tick)
    vm = lifetimes.vm[pending]
    is_first_lifetime = np.searchsorted(lifetimes.vm, vm) == pending
    host = np.where(is_first_lifetime, problem.vms.first_host[vm], -1)
    for owner in np.unique(problem.vms.owner[vm]).tolist():
        is_unassigned = (problem.vms.owner[vm] == owner) & (host < 0)
        host[is_unassigned] = np.resize(_get_fallback_hosts(problem, owner), is_unassigned.sum())
    simulated_rows = np.array(rows, dtype=np.int64).reshape(-1, 4)
    added_rows = np.column_stack([lifetimes.start[pending], vm, host, np.zeros_like(vm)])
    return Plan.of(problem, np.vstack([simulated_rows[simulated_rows[:, 0] < tick], added_rows]))
