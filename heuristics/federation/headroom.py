"""The headroom strategy: a greedy local search that makes a move only if its expected gain exceeds its cost."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.federation.move_costs import MoveCosts
from slaplan.heuristics.federation.residents import Residents
from slaplan.heuristics.federation.risk import HindsightRiskModel, RiskModel
from slaplan.heuristics.federation.site import Site
from slaplan.heuristics.federation.strategy import Quote
from slaplan.problems.federation.usage import CPU

MAX_CANDIDATE_VMS = 12  # the VMs of a host with the highest removal gain
MAX_MOVES_PER_HOST = 6  # in one tick
REVIEWED_HOST_SHARE = 0.25  # a review examines this share of the hosts, those with the highest expected penalty
MIN_REVIEWED_HOSTS = 4
UTILISATION_HYSTERESIS = 0.02  # a triggered host is examined again only after its utilisation has risen this much
MIN_BID_SHARE = 0.5  # bids are seldom below this share of the list price


class Headroom:
    """A `Strategy` that compares the expected shortage penalties with the costs of migrations and outsourcing.

    It separates VMs whose peaks have coincided, and prefers the migrations that the SLAs still allow.

    Parameters
    ----------
    review_ticks : int
        The number of ticks between two reviews of all hosts.
    caution : float
        A factor on all expected penalties.
    """

    def __init__(self, review_ticks: int = 24, caution: float = 1.0) -> None:
        self.review_ticks = review_ticks
        self._caution = caution
        self._site: Site | None = None

    def _bind_site(self, site: Site) -> RiskModel:
        """Return the risk model of `site`, and reset the state if the strategy last ran on another site."""
        if self._site is not site:
            self._site = site
            self._risk = self._create_risk_model(site)
            self._costs = MoveCosts(site, self._risk, self._caution)
            self._accepted_utilisation = np.zeros(len(site.centre))
        return self._risk

    def _create_risk_model(self, site: Site) -> RiskModel:
        return RiskModel(site, self.review_ticks, self._caution)

    def order(self, site: Site, vms: list[int]) -> list[int]:
        """Sort the new `vms` by decreasing CPU size, so that the small ones balance the load."""
        residents = site.describe_vms(vms)
        return residents.vms[np.argsort(-np.maximum(residents.size, residents.use)[:, CPU], kind="stable")].tolist()

    def place(self, site: Site, vm: int) -> bool:
        """Use the cheapest host, or a partner if the VM fits on no host and that is cheaper. See `Strategy.place`."""
        risk = self._bind_site(site)
        residents = site.describe_vms(vm)
        risk.refresh_load()
        scenarios = risk.build_scenarios(residents)
        insertion_cost = self._costs.estimate_insertion_cost(scenarios)[0]
        # A new VM has no history, and its first migrations are usually free, so it starts on an owned host if it fits.
        if not site.fits(vm).any():
            quote, outsourcing_cost = self._costs.select_best_quote(vm)
            # A VM that a partner hands back may stay there, so it never overloads an owned host.
            needs_partner = not len(insertion_cost) or vm in site.get_outsourced_vms().vms
            if quote and (needs_partner or outsourcing_cost < insertion_cost.min()):
                site.outsource(vm, quote)
                return True
            if needs_partner:
                return False
        self._move_vm(site, vm, scenarios[0], None, int(insertion_cost.argmin()))
        return True

    def admit(self, site: Site, vm: int) -> int:
        """Return the cheapest host on which the VM fits. See `Strategy.admit`."""
        risk = self._bind_site(site)
        risk.refresh_load()
        scenarios = risk.build_scenarios(site.describe_vms(vm))
        host = int(np.where(site.fits(vm), self._costs.estimate_insertion_cost(scenarios)[0], np.inf).argmin())
        risk.record_move(scenarios[0], None, host)
        return host

    def relieve(self, site: Site, hosts: list[int]) -> None:
        """Make the moves from `hosts` that have a positive expected gain. See `Strategy.relieve`."""
        self._bind_site(site)
        for host in hosts:
            if site.compute_utilisation()[host] > self._accepted_utilisation[host] + UTILISATION_HYSTERESIS:
                self._offload_host(site, host)
                self._accepted_utilisation[host] = site.compute_utilisation()[host]

    def review(self, site: Site) -> None:
        """Update the scenarios, offload the riskiest hosts of `site`, reclaim outsourced VMs and consolidate."""
        risk = self._bind_site(site)
        risk.record_period()
        risk.refresh_load()
        self._accepted_utilisation[:] = 0
        if not site.centre:
            return
        penalty = risk.estimate_penalty(risk.load)
        host_count = max(MIN_REVIEWED_HOSTS, int(REVIEWED_HOST_SHARE * len(penalty)))
        for host in np.argsort(-penalty, kind="stable")[:host_count].tolist():
            if penalty[host] > 0:
                self._offload_host(site, host)
        self._reclaim_outsourced_vms(site)
        self._consolidate_hosts(site)

    def _offload_host(self, site: Site, host: int) -> None:
        """Repeatedly make the move from `host` with the highest gain, while that gain is positive."""
        risk = self._risk
        costs = self._costs
        risk.refresh_load()
        for _ in range(MAX_MOVES_PER_HOST):
            residents = site.residents(host)
            scenarios = risk.build_scenarios(residents)
            removal_gain = risk.estimate_removal_gain(host, scenarios)
            max_gain = removal_gain - costs.estimate_migration_cost(residents, site.settings.downtime.host)
            rows = np.argsort(-max_gain, kind="stable")[: min(MAX_CANDIDATE_VMS, int((max_gain > 0).sum()))]
            if not len(rows):
                return
            candidates = site.describe_vms(residents.vms[rows])
            scenarios = scenarios[rows]
            gains = removal_gain[rows, None] - costs.estimate_insertion_cost(scenarios)
            gains = gains - costs.estimate_internal_migration_cost(candidates, host)
            gains[:, host] = -np.inf
            row, target = divmod(int(gains.argmax()), gains.shape[1])
            if not self._try_evict(site, host, candidates, scenarios, max(gains[row, target], 0)):
                if gains[row, target] <= 0:
                    return
                self._move_vm(site, int(candidates.vms[row]), scenarios[row], host, target)

    def _try_evict(self, site: Site, host: int, candidates: Residents, scenarios: Floats, min_gain: float) -> bool:
        """Outsource an owned VM or hand back a partner's if that gains more than `min_gain`, and report success."""
        # The envelope is a peak that has never been observed. It justifies an internal move, but not a partner's fee.
        removal_gain = self._risk.estimate_removal_gain(host, scenarios, use_envelope=False)
        gains = removal_gain - self._costs.estimate_migration_cost(candidates, site.settings.downtime.provider)
        use = self._risk.estimate_total_use(candidates)
        options: list[tuple[float, int, Quote | None]] = []
        for row, vm in enumerate(candidates.vms.tolist()):
            if not site.owns(vm):
                options.append((gains[row] - use[row] @ site.get_contract_price(vm), row, None))
            elif gains[row] - use[row] @ site.lowest_price * MIN_BID_SHARE > min_gain:
                quote, outsourcing_cost = self._costs.select_best_quote(vm)
                options.append((gains[row] - outsourcing_cost, row, quote))
        for gain, row, quote in sorted(options, key=lambda option: -option[0]):
            if gain <= min_gain:
                break
            if quote:
                site.outsource(int(candidates.vms[row]), quote)
            if quote or site.hand_back(int(candidates.vms[row])):
                self._risk.record_move(scenarios[row], host, None)
                return True
        return False

    def _reclaim_outsourced_vms(self, site: Site) -> None:
        """Move each outsourced VM to an owned host if that costs less than its fees and expected penalties."""
        costs = self._costs
        outsourced = site.get_outsourced_vms()
        if not len(outsourced.vms):
            return
        contract_prices = [site.get_contract_price(vm) for vm in outsourced.vms.tolist()]
        unit_cost = costs.estimate_partner_penalty(outsourced) + contract_prices
        outsourcing_cost = (self._risk.estimate_total_use(outsourced) * unit_cost).sum(axis=1)
        savings = outsourcing_cost - costs.estimate_migration_cost(outsourced, site.settings.downtime.provider)
        scenarios = self._risk.build_scenarios(outsourced)
        for row in np.argsort(-savings, kind="stable")[: int((savings > 0).sum())].tolist():
            insertion_cost = costs.estimate_insertion_cost(scenarios[[row]])[0]
            if insertion_cost.min() < savings[row]:
                self._move_vm(site, int(outsourced.vms[row]), scenarios[row], None, int(insertion_cost.argmin()))

    def _consolidate_hosts(self, site: Site) -> None:
        """Empty the least utilised host that has a power price, if the moves cost less than that saves."""
        risk = self._risk
        powered_hosts = np.flatnonzero((risk.vm_count > 0) & (site.power_price > 0))
        if not len(powered_hosts):
            return
        utilisation = (risk.load[powered_hosts].mean(axis=2) / site.capacity.T[powered_hosts]).max(axis=1)
        host = int(powered_hosts[utilisation.argmin()])
        residents = site.residents(host)
        if len(residents.vms) < len(site.get_hosted_vms(host)):
            return
        scenarios = risk.build_scenarios(residents)
        migration_cost = self._costs.estimate_internal_migration_cost(residents, host)
        saving = site.power_price[host] * risk.horizon_ticks + risk.estimate_penalty(risk.load[host], host)
        original_load = risk.load.copy()
        original_vm_count = risk.vm_count.copy()
        moves = []
        for row in np.argsort(-scenarios[:, CPU].mean(axis=1), kind="stable").tolist():
            move_cost = self._costs.estimate_insertion_cost(scenarios[[row]])[0] + migration_cost[row]
            move_cost[host] = np.inf
            saving -= move_cost.min()
            if saving <= 0:
                risk.load = original_load
                risk.vm_count = original_vm_count
                return
            target = int(move_cost.argmin())
            moves.append((int(residents.vms[row]), target))
            risk.record_move(scenarios[row], host, target)
        for vm, target in moves:
            site.move(vm, target)

    def _move_vm(self, site: Site, vm: int, scenarios: Floats, source: int | None, target: int) -> None:
        site.move(vm, target)
        self._risk.record_move(scenarios, source, target)


class Hindsight(Headroom):
    """The offline variant of `Headroom`, which knows the future `use` and its `period_peaks` by review period."""

    def __init__(self, review_ticks: int, caution: float, use: Ints, period_peaks: Ints) -> None:
        super().__init__(review_ticks, caution)
        self._use = use
        self._period_peaks = period_peaks

    def _create_risk_model(self, site: Site) -> RiskModel:
        return HindsightRiskModel(site, self.review_ticks, self._caution, self._use, self._period_peaks)
