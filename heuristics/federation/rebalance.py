"""The strategy that passes each tick's rebalancing to a solver, and places new VMs with the paper's levels."""

from collections.abc import Callable

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.heuristics.federation.levels import ThreeLevels
from slaplan.heuristics.federation.site import Site
from slaplan.problems.federation.rebalancing import Rebalancing
from slaplan.problems.federation.usage import CPU, MILLI

# A share of the cost of 1 GHz of excess. It minimises the number of migrations where the SLAs make them free.
TIE_BREAK_SHARE = 1e-3
DEFAULT_EXCESS_COST = 1e-6  # if no shortage has a penalty

# Takes the number of assignment variables and a builder of the subproblem. Returns each VM's target, or None.
RebalancingSolver = Callable[[int, Callable[[], Rebalancing]], Ints | None]


class SolverStrategy(ThreeLevels):
    """Resolves overloads with `solve`, and falls back to the three levels if it returns None."""

    def __init__(self, solve: RebalancingSolver, horizon_ticks: float) -> None:
        super().__init__("mmwf", "mmlt", "cheapest-fit")
        self._solve = solve
        self._horizon_ticks = horizon_ticks

    def relieve(self, site: Site, hosts: list[int]) -> None:
        """Reassign the VMs of those `hosts` that are still above their limit."""
        hosts = [host for host in hosts if (site.load[:, host] > site.limit[:, host]).any()]
        vms_by_host = [site.residents(host).vms for host in hosts]
        if not sum(map(len, vms_by_host)):
            return
        vms = np.concatenate(vms_by_host)
        source = np.repeat(hosts, [len(host_vms) for host_vms in vms_by_host])
        variable_count = len(vms) * (len(site.centre) + 1)
        targets = self._solve(variable_count, lambda: self._build_rebalancing(site, vms, source))
        if targets is None:
            super().relieve(site, hosts)
            return
        leaves_provider = targets == len(site.centre)
        for row in np.flatnonzero(~leaves_provider & (targets != source)).tolist():
            site.move(int(vms[row]), int(targets[row]))
        for vm in vms[leaves_provider].tolist():  # each quote was for one VM, so a partner may refuse one of several
            self._try_evict(site, vm)

    def _build_rebalancing(self, site: Site, vms: Ints, source: Ints) -> Rebalancing:
        residents = site.describe_vms(vms)
        downtime = site.settings.downtime
        centre = np.array(site.centre)
        horizon = min(self._horizon_ticks, site.ticks - site.tick)
        excess_cost = horizon * residents.shortage_penalty.max(axis=0)
        if not excess_cost.all():  # a trigger requires a response even if shortage has no penalty
            excess_cost[excess_cost == 0] = TIE_BREAK_SHARE * excess_cost.max() or DEFAULT_EXCESS_COST
        tie_break_cost = TIE_BREAK_SHARE * MILLI * excess_cost[CPU]
        same_centre_cost, other_centre_cost, partner_cost = (
            residents.compute_migration_penalty(seconds)[:, None] + tie_break_cost * (1 + level / 10)
            for level, seconds in enumerate((downtime.host, downtime.data_centre, downtime.provider))
        )
        internal_cost = np.where(centre[source, None] == centre, same_centre_cost, other_centre_cost)
        internal_cost[np.arange(len(vms)), source] = 0
        eviction_cost = np.array([_compute_eviction_cost(site, vm) for vm in vms.tolist()])
        move_cost = np.column_stack([internal_cost, partner_cost[:, 0] + horizon * eviction_cost])
        free_capacity = (site.limit - site.load).T.copy()
        np.add.at(free_capacity, source, residents.use)
        is_empty = [not len(site.get_hosted_vms(host)) for host in range(len(centre))]
        wake_cost = np.where(is_empty, horizon * site.power_price, 0.0)
        return Rebalancing(residents.use, source, free_capacity, move_cost, wake_cost, excess_cost)


def _compute_eviction_cost(site: Site, vm: int) -> float:
    """Return the cost per tick of a VM that leaves: the lowest quote if it is owned, or else the lost income."""
    if site.owns(vm):
        return min((quote.price for quote in site.quotes(vm)), default=np.inf)
    return float(site.get_contract_price(vm) @ site.use(vm))
