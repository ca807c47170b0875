"""Missing samples and stray timestamps in the usage of VMs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, concatenate_ranges
from slaplan.core.errors import Fault, InputError
from slaplan.io.series import (
    GAPS_REMEDY,
    NEGLIGIBLE_SHARE,
    STRAY_SECONDS,
    Gaps,
    estimate_sampling,
    fill_gaps,
    find_outages,
    find_stray_times,
)
from slaplan.problems.federation.settings import Settings

GAP_FACTOR = 1.5  # a step of more sampling intervals than this is a gap; a shorter one is jitter
SHORT_GAP_SECONDS = 3600.0
STRAY_FACTOR = 10  # an outage this many times longer than the sampled time is suspect
MAX_INSERTED_SAMPLES = 20_000_000  # for one VM


@dataclass(frozen=True)
class Samples:
    """One VM's measurements."""

    name: str
    seconds: Floats  # (samples,)
    use: Floats  # (2, samples) GHz and GB; NaN for an empty cell
    size: tuple[float, float] = (0.0, 0.0)
    rows: np.ndarray | None = None  # (samples,) row numbers in the usage table; None for a trace

    def take(self, indices: Ints | Bools) -> "Samples":
        """Return the selected samples."""
        rows = None if self.rows is None else self.rows[indices]
        return replace(self, seconds=self.seconds[indices], use=self.use[:, indices], rows=rows)

    def get_row(self, index: int) -> int | None:
        """Return the table row of the sample at `index`, or None for a trace."""
        return None if self.rows is None else self.rows[index]


def get_sampling_interval(vms: Sequence[Samples], default: float) -> float:
    """Return the usual number of seconds between sorted samples, or `default` if there is no step."""
    steps = np.concatenate([vm.seconds[1:] - vm.seconds[:-1] for vm in vms])
    steps = steps[steps > 0]
    return estimate_sampling(steps).interval if len(steps) else default


def check_stray_timestamps(vms: Sequence[Samples], settings: Settings, source: str) -> None:
    """Refuse timestamps that are far from all others, as they would set the length of the period."""
    vms = [vm for vm in vms if len(vm.seconds)]
    start = min(vm.seconds[0] for vm in vms)
    end = max(vm.seconds[-1] for vm in vms)
    min_outage = min(max(SHORT_GAP_SECONDS, settings.tick_seconds), STRAY_SECONDS)
    if any(np.diff(vm.seconds, prepend=start, append=end).max() <= min_outage for vm in vms):
        return  # one VM's samples cover the whole period
    times = np.unique(np.concatenate([vm.seconds for vm in vms]))
    if len(times) < 3:
        return
    remedy = "Correct or remove the samples with wrong dates. If the dates are right, plan each period separately."
    outage = _find_stray_outage(times)
    if outage is None and settings.gaps is None:
        outage = _find_ambiguous_outage(times, max(SHORT_GAP_SECONDS, settings.tick_seconds))
        remedy = 'Correct the dates. If they are right, set gaps = "hold", "interpolate" or "zero".'
    if outage is None:
        return
    is_early = 2 * (outage + 1) < len(times)  # the side with fewer timestamps is reported
    stray_time = times[outage] if is_early else times[outage + 1]
    vm = next(vm for vm in vms if stray_time in vm.seconds)
    message = (
        f"{vm.name!r} has a stray timestamp, {_format_duration(times[outage + 1] - times[outage])} "
        f"{'before' if is_early else 'after'} the other samples. No VM has a sample in between."
    )
    row = vm.get_row(int(vm.seconds.searchsorted(stray_time)))
    raise InputError(Fault(message, source, row=row, column="time", remedy=remedy))


def _find_stray_outage(times: Floats) -> int | None:
    """Return the index of a step in `times` that isolates stray dates or splits the period in two, or None."""
    is_boundary = np.diff(find_stray_times(times))
    if is_boundary.any():
        return int(is_boundary.argmax())
    is_outage = find_outages(times)
    # Several outages may be the idle periods of a recurring job, whose meaning `gaps` gives.
    return int(is_outage.argmax()) if is_outage.sum() == 1 else None


def _find_ambiguous_outage(times: Floats, min_seconds: float) -> int | None:
    """Return the index of the first step in `times` that far exceeds the time that the samples cover, or None."""
    is_outage = find_outages(times, min_seconds, STRAY_FACTOR)
    return int(is_outage.argmax()) if is_outage.any() else None


def check_gaps(vm: Samples, is_absent: Bools, interval: float, settings: Settings, source: str) -> None:
    """Refuse a gap whose meaning can change the answer. `is_absent` marks the steps during which the VM is not live."""
    steps = vm.seconds[1:] - vm.seconds[:-1]
    interval = min(interval, max(SHORT_GAP_SECONDS, settings.tick_seconds))
    is_gap = (steps > GAP_FACTOR * interval) & ~is_absent
    if not is_gap.any():
        return
    missing = np.where(is_gap, steps - interval, 0.0)
    tolerance = GAP_FACTOR * interval  # one missing sample, with jitter
    if vm.rows is None or settings.max_gap_seconds is not None:
        tolerance = max(tolerance, SHORT_GAP_SECONDS, settings.max_gap_seconds or 0.0)
    if missing.sum() <= NEGLIGIBLE_SHARE * steps.sum():
        tolerance = max(tolerance, 2 * SHORT_GAP_SECONDS)
    is_in_use = vm.use.sum(axis=0) > 0
    missing[~(is_in_use[:-1] | is_in_use[1:])] = 0  # between two zeros, every setting gives 0
    longest = int(missing.argmax())
    if missing[longest] <= tolerance:
        return
    message = (
        f"{vm.name!r} has a gap of {_format_duration(steps[longest])} between two samples, "
        "and its use during the gap can change the answer."
    )
    remedy = GAPS_REMEDY
    if settings.max_gap_seconds is None:
        remedy += " If a VM is shut down during long gaps, set max_gap_seconds."
    if vm.rows is not None:
        remedy += f" If there is no such gap, check the time, time_zone and time_unit = {settings.time_unit!r}."
    raise InputError(Fault(message, source, row=vm.get_row(longest + 1), key="gaps", remedy=remedy))


def insert_missing_samples(vm: Samples, is_absent: Bools, interval: float, gaps: Gaps, counts: Counter[str]) -> Samples:
    """Insert a sample for every `interval` seconds of each gap in which the VM is live, as `gaps` specifies."""
    steps = np.diff(vm.seconds)
    missing_counts = np.where((steps > GAP_FACTOR * interval) & ~is_absent, np.rint(steps / interval) - 1, 0)
    if not missing_counts.any():
        return vm
    if missing_counts.sum() > MAX_INSERTED_SAMPLES:
        message = f"{vm.name!r} lacks {missing_counts.sum():,.0f} samples; the limit is {MAX_INSERTED_SAMPLES:,}."
        raise InputError(Fault(message, key="gaps", remedy="Sample less often, or split the period."))
    previous, offset = concatenate_ranges(np.ones(len(steps), np.int64), missing_counts.astype(np.int64))
    seconds = vm.seconds[previous] + offset * interval
    use = np.array([fill_gaps(vm.seconds, amounts, vm.seconds, seconds, gaps) for amounts in vm.use])
    counts[f"missing samples (gaps = {gaps!r})"] += len(seconds)
    indices = previous + 1
    return Samples(vm.name, np.insert(vm.seconds, indices, seconds), np.insert(vm.use, indices, use, axis=1), vm.size)


def _format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.5g} {unit}"
    return f"{seconds:.5g} seconds"
