"""The reliability rating that a provider keeps for each partner."""

import math

from slaplan.problems.federation.settings import Settings


class PartnerRecord:
    """The VM-ticks that a partner has hosted and its weighted incidents, both with exponential decay."""

    def __init__(self, settings: Settings) -> None:
        self._decay_rate = math.log(2) * settings.tick_seconds / 3600 / settings.ratings.half_life_hours  # per tick
        self._tick = 0
        self._vm_count = 0
        self._hosted_ticks = 0.0
        self._incident_weight = 0.0

    def record_event(self, tick: int, vm_count_change: int = 0, incident_weight: float = 0.0) -> None:
        """Advance to `tick`, and record a change in the number of hosted VMs or an incident."""
        decayed_share = -math.expm1(-self._decay_rate * (tick - self._tick))
        self._hosted_ticks += decayed_share * (self._vm_count / self._decay_rate - self._hosted_ticks)
        self._incident_weight += incident_weight - decayed_share * self._incident_weight
        self._tick = tick
        self._vm_count += vm_count_change

    def compute_rating(self, tick: int) -> float:
        """Return the rating from 0 to 1. It is 1 without incidents, so that a new partner can be selected."""
        self.record_event(tick)
        return (self._hosted_ticks + 1) / (self._hosted_ticks + 1 + self._incident_weight)
