"""Estimates the expected shortage penalties of a provider's hosts from scenarios of each VM's use.

A scenario refers to the same period for all VMs, so it preserves the correlation of their peaks.
"""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.federation.residents import Residents
from slaplan.heuristics.federation.site import Site
from slaplan.problems.federation.usage import MILLI

# Indices on the scenario axis.
CURRENT = 0  # the latest use
ENVELOPE = 1  # every VM at its peak
FIRST_PERIOD = 2  # from here on, the peaks of each review period

MAX_PERIODS = 60
HORIZON_HOURS = 24.0  # the time within which a move must recover its cost
CURRENT_HOURS = 2.0  # the expected duration of the latest use
PERIOD_WEIGHT = 0.3  # below 1, because a period's peaks neither coincide nor last for the whole period
ENVELOPE_WEIGHT = 0.01
MEMORY_HOURS = 72.0  # the time constant with which past periods lose weight
TIE_BREAK_SHARE = 4e-5  # of the penalty for a shortage of one thousandth for one tick
MIN_TIE_BREAK_RATE = 1e-12  # if there are neither penalties nor power prices
# The envelope adds a share of the size that a VM has never used: a constant share, and one that decays.
PERMANENT_MARGIN = 0.3
INITIAL_MARGIN = 0.6
MARGIN_DECAY_HOURS = 24.0


class RiskModel:
    """The load scenarios of one provider's hosts, estimated from the past.

    Attributes
    ----------
    load : ndarray
        The load of each host in each scenario, with shape (hosts, 2, scenarios).
    vm_count : ndarray
        The number of VMs on each host.
    penalty_rate : ndarray
        The lowest positive shortage penalty of each resource. Shortage is allocated to those VMs first.
    """

    # Above this utilisation the expected shortage rises cubically, and it reaches a slope of 1 at the capacity.
    onset_utilisation = 0.8

    def __init__(self, site: Site, period_ticks: int, caution: float) -> None:
        self._site = site
        self._period_ticks = period_ticks
        self._caution = caution
        self._ticks_per_hour = site.settings.hours_to_ticks(1)
        self._capacity = site.capacity.T[:, :, None].astype(np.float32)
        self._row_by_vm: dict[int, int] = {}
        self._period_peaks: Floats = np.empty((0, 2, MAX_PERIODS), np.float32)  # a ring buffer on the last axis
        self._peak: Floats = np.empty((0, 2))
        self._mean: Floats = np.empty((0, 2))
        self._observed_ticks: Floats = np.empty(0)
        self._period_count = 0
        self._load_tick = -1  # the tick for which `load` was computed
        self._weights = np.zeros(FIRST_PERIOD, np.float32)  # ticks
        self.penalty_rate = np.zeros(2)
        self.load = np.zeros((len(site.centre), 2, FIRST_PERIOD), np.float32)
        self.vm_count = np.zeros(len(site.centre), np.int64)

    @property
    def horizon_ticks(self) -> float:
        """The number of ticks over which costs are compared."""
        return min(HORIZON_HOURS * self._ticks_per_hour, self._site.ticks - self._site.tick)

    @property
    def tie_break_cost(self) -> float:
        """A cost that only breaks ties, and scales with the currency."""
        rate = self.penalty_rate.max() or self._site.power_price.max(initial=0) / MILLI or MIN_TIE_BREAK_RATE
        return TIE_BREAK_SHARE * float(rate)

    def record_period(self) -> None:
        """Update each VM's statistics with the review period that has just ended."""
        site = self._site
        vms = np.concatenate([*map(site.get_hosted_vms, range(len(site.centre))), site.get_outsourced_vms().vms])
        rows = self._register_vms(site.describe_vms(vms))
        history = site.history(vms, self._period_ticks)
        peak = history.max(axis=2)
        self._period_peaks[rows, :, self._period_count % MAX_PERIODS] = peak
        self._peak[rows] = np.maximum(self._peak[rows], peak)
        self._observed_ticks[rows] += self._period_ticks
        memory_ticks = np.minimum(self._observed_ticks[rows], MEMORY_HOURS * self._ticks_per_hour)
        smoothing_factor = self._period_ticks / memory_ticks.clip(self._period_ticks)
        self._mean[rows] += smoothing_factor[:, None] * (history.mean(axis=2) - self._mean[rows])
        self._period_count += 1
        self._load_tick = -1

    def refresh_load(self) -> None:
        """Recompute `load` and `vm_count`, at most once in a tick."""
        site = self._site
        if self._load_tick == site.tick:
            return
        self._load_tick = site.tick
        self._weights = self._caution * np.array(self._compute_weights(), np.float32)
        vms_by_host = [site.get_hosted_vms(host) for host in range(len(site.centre))]
        self.vm_count = np.array([len(vms) for vms in vms_by_host], np.int64)
        self.load = np.zeros((len(vms_by_host), 2, len(self._weights)), np.float32)
        if self.vm_count.any():
            scenarios = self.build_scenarios(site.describe_vms(np.concatenate(vms_by_host)))
            ends = np.cumsum(self.vm_count).tolist()
            for host, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
                scenarios[start:end].sum(axis=0, out=self.load[host])

    def _compute_weights(self) -> list[float]:
        """Return the number of ticks of the horizon that each scenario represents."""
        age = (self._period_count - 1 - np.arange(min(self._period_count, MAX_PERIODS))) % MAX_PERIODS
        decay = np.exp(-age * self._period_ticks / self._ticks_per_hour / MEMORY_HOURS)
        horizon = self.horizon_ticks
        current_ticks = min(CURRENT_HOURS * self._ticks_per_hour, horizon)
        return [current_ticks, ENVELOPE_WEIGHT * horizon, *(PERIOD_WEIGHT * horizon * decay / decay.sum())]

    def build_scenarios(self, residents: Residents) -> Floats:
        """Return each VM's use in each scenario, with shape (vms, 2, scenarios)."""
        rows = self._register_vms(residents)
        peak = np.maximum(self._peak[rows], residents.use)
        self._peak[rows] = peak
        decay = np.exp(-self._observed_ticks[rows] / self._ticks_per_hour / MARGIN_DECAY_HOURS)
        margin = PERMANENT_MARGIN + INITIAL_MARGIN * decay
        scenarios = np.empty((len(rows), 2, FIRST_PERIOD + min(self._period_count, MAX_PERIODS)), np.float32)
        scenarios[:, :, CURRENT] = residents.use
        scenarios[:, :, ENVELOPE] = peak + margin[:, None] * (residents.size - peak).clip(0)
        scenarios[:, :, FIRST_PERIOD:] = self._period_peaks[rows, :, : self._period_count]
        return scenarios

    def estimate_total_use(self, residents: Residents) -> Floats:
        """Return each VM's expected use summed over the horizon, with shape (vms, 2)."""
        rows = self._register_vms(residents)
        current_ticks = min(CURRENT_HOURS * self._ticks_per_hour, self.horizon_ticks)
        return current_ticks * residents.use + (self.horizon_ticks - current_ticks) * self._mean[rows]

    def estimate_penalty(self, load: Floats, hosts: int | slice = slice(None), use_envelope: bool = True) -> Floats:
        """Return the expected penalty over the horizon for `load` (..., 2, scenarios) on `hosts`."""
        capacity = self._capacity[hosts]
        excess = np.maximum(load - self.onset_utilisation * capacity, 0)
        ramp_width = (1 - self.onset_utilisation) * capacity
        on_ramp = np.minimum(excess, ramp_width)
        shortage = excess - on_ramp + on_ramp * on_ramp * on_ramp / (3 * ramp_width * ramp_width)
        if not use_envelope:
            shortage[..., ENVELOPE] = 0
        return shortage @ self._weights @ self.penalty_rate

    def estimate_removal_gain(self, host: int, scenarios: Floats, use_envelope: bool = True) -> Floats:
        """Return the reduction in the expected penalty of `host` from removing each VM of `scenarios`."""
        load = self.load[host]
        penalty = self.estimate_penalty(load, host, use_envelope)
        return penalty - self.estimate_penalty(load - scenarios, host, use_envelope)

    def record_move(self, scenarios: Floats, source: int | None, target: int | None) -> None:
        """Move one VM's `scenarios` between hosts. None stands for a location outside the provider."""
        if source is not None:
            self.load[source] -= scenarios
            self.vm_count[source] -= 1
        if target is not None:
            self.load[target] += scenarios
            self.vm_count[target] += 1

    def _register_vms(self, residents: Residents) -> Ints:
        """Return the rows of the VMs' statistics. Those of a new VM are initialised with its current use."""
        row_by_vm = self._row_by_vm
        known_count = len(row_by_vm)
        rows = np.array([row_by_vm.setdefault(vm, len(row_by_vm)) for vm in residents.vms.tolist()], np.int64)
        if len(row_by_vm) == known_count:
            return rows
        if len(row_by_vm) > len(self._period_peaks):
            added_count = 2 * len(row_by_vm) - len(self._period_peaks)
            self._period_peaks, self._peak, self._mean, self._observed_ticks = (
                np.concatenate([array, np.zeros((added_count, *array.shape[1:]), array.dtype)])
                for array in (self._period_peaks, self._peak, self._mean, self._observed_ticks)
            )
        is_new = rows >= known_count
        self._period_peaks[rows[is_new]] = residents.use[is_new, :, None]
        self._mean[rows[is_new]] = residents.use[is_new]
        rates = np.vstack([residents.shortage_penalty, self.penalty_rate])
        self.penalty_rate = np.where(rates > 0, rates, rates.max(axis=0)).min(axis=0)
        return rows


class HindsightRiskModel(RiskModel):
    """Uses the future: a scenario for each tick of the current period, and for the peaks of each later period."""

    onset_utilisation = 0.999

    def __init__(self, site: Site, period_ticks: int, caution: float, use: Ints, period_peaks: Ints) -> None:
        super().__init__(site, period_ticks, caution)
        self._actual_use = use
        self._actual_peaks = period_peaks

    def record_period(self) -> None:
        """Do nothing, because the scenarios do not depend on the past."""

    def _get_future_slices(self) -> tuple[slice, slice]:
        """Return the remaining ticks of the current period, and the later periods within the horizon."""
        tick = self._site.tick
        next_period = tick // self._period_ticks + 1
        period_count = min(int(self.horizon_ticks // self._period_ticks), MAX_PERIODS)
        ticks = slice(tick, min(next_period * self._period_ticks, self._site.ticks))
        return ticks, slice(next_period, min(next_period + period_count, self._actual_peaks.shape[2]))

    def _compute_weights(self) -> list[float]:
        ticks, periods = self._get_future_slices()
        period_weights = [PERIOD_WEIGHT * self._period_ticks] * (periods.stop - periods.start)
        return [0, 0, *[1] * (ticks.stop - ticks.start), *period_weights]

    def build_scenarios(self, residents: Residents) -> Floats:
        """Return each VM's current, maximum and future use, with shape (vms, 2, scenarios)."""
        self._register_vms(residents)
        ticks, periods = self._get_future_slices()
        vms = residents.vms
        future = np.concatenate([self._actual_use[vms, :, ticks], self._actual_peaks[vms, :, periods]], axis=2)
        parts = [residents.use[:, :, None], future.max(axis=2, keepdims=True), future]
        return np.concatenate(parts, axis=2, dtype=np.float32)

    def estimate_total_use(self, residents: Residents) -> Floats:
        """Return each VM's actual use summed over the horizon, with shape (vms, 2)."""
        tick = self._site.tick
        return self._actual_use[residents.vms, :, tick : tick + max(1, int(self.horizon_ticks))].sum(axis=2)
