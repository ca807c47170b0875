"""The expected costs over the horizon of the moves that the headroom strategy compares."""

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.heuristics.federation.residents import Residents
from slaplan.heuristics.federation.risk import ENVELOPE, RiskModel
from slaplan.heuristics.federation.site import Site
from slaplan.heuristics.federation.strategy import Quote

ALLOWANCE_WEIGHT = 0.5  # of the opportunity cost of a migration that the SLA still allows
PARTNER_SHORTAGE_SHARE = 0.1  # the expected shortage at a partner, as a share of use, for the lowest category
MIGRATION_TIE_BREAK_FACTOR = 10  # a migration must gain more than the tie-break between hosts
MIN_DOWNTIME_SECONDS = 1e-9


class MoveCosts:
    """Estimates the costs of moves for one provider. `caution` is a factor on the penalties."""

    def __init__(self, site: Site, risk: RiskModel, caution: float) -> None:
        self._site = site
        self._risk = risk
        self._caution = caution

    def estimate_insertion_cost(self, scenarios: Floats) -> Floats:
        """Return the cost (vms, hosts) of adding each VM to each host. The lowest utilisation breaks ties."""
        site = self._site
        risk = self._risk
        site.check_time()
        added_penalty = risk.estimate_penalty(risk.load + scenarios[:, None]) - risk.estimate_penalty(risk.load)
        power_cost = np.where(risk.vm_count == 0, site.power_price * risk.horizon_ticks, 0.0)
        utilisation = (risk.load[:, :, ENVELOPE] / site.capacity.T).max(axis=1)
        return added_penalty + power_cost + risk.tie_break_cost * utilisation

    def estimate_migration_cost(self, residents: Residents, seconds: float) -> Floats:
        """Return each VM's penalty for a migration with `seconds` of downtime, or its opportunity cost if higher."""
        remaining_share = 1 - self._site.tick / self._site.ticks
        penalty = residents.compute_migration_penalty(seconds)
        max_penalty = residents.compute_migration_penalty(seconds, is_exhausted=True)
        count_by_downtime = residents.remaining_downtime / max(seconds, MIN_DOWNTIME_SECONDS)
        free_count = np.minimum(residents.remaining_migrations, count_by_downtime).clip(1)
        opportunity_cost = ALLOWANCE_WEIGHT * remaining_share * max_penalty / free_count**2
        tie_break_cost = MIGRATION_TIE_BREAK_FACTOR * self._risk.tie_break_cost
        return np.maximum(penalty, opportunity_cost) * self._caution + tie_break_cost

    def estimate_internal_migration_cost(self, residents: Residents, source: int) -> Floats:
        """Return the cost (vms, hosts) of migrating each VM from `source` to each of the provider's hosts."""
        site = self._site
        downtime = site.settings.downtime
        return np.where(
            np.equal(site.centre, site.centre[source]),
            self.estimate_migration_cost(residents, downtime.host)[:, None],
            self.estimate_migration_cost(residents, downtime.data_centre)[:, None],
        )

    def estimate_partner_penalty(self, residents: Residents) -> Floats:
        """Return the expected penalty (vms, 2) per unit used at a partner, where the lowest rate has shortage first."""
        min_rate = self._risk.penalty_rate
        rate = residents.shortage_penalty
        exposure = np.divide(min_rate, rate, out=np.zeros_like(rate), where=rate > 0)
        return PARTNER_SHORTAGE_SHARE * self._caution * min_rate * exposure**2

    def select_best_quote(self, vm: int) -> tuple[Quote | None, float]:
        """Return the list price or bid with the lowest expected cost, and that cost."""
        site = self._site
        residents = site.describe_vms(vm)
        use = self._risk.estimate_total_use(residents)[0]
        penalty = float(self.estimate_partner_penalty(residents)[0] @ use)
        offers = [
            (quote, float(use @ quote.unit_price) + penalty / quote.rating)
            for quote in (*site.quotes(vm), *site.quotes(vm, auction=True))
        ]
        return min(offers, key=lambda offer: offer[1], default=(None, np.inf))
