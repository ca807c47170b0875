"""Converts unevenly spaced samples to usage by tick."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints, mark_run_starts
from slaplan.core.errors import Fault, InputError
from slaplan.problems.federation.readers.gaps import (
    Samples,
    check_gaps,
    check_stray_timestamps,
    get_sampling_interval,
    insert_missing_samples,
)
from slaplan.problems.federation.settings import Settings
from slaplan.problems.federation.usage import MAX_AMOUNT, MILLI, Usage, check_array_size, to_milli

# Ticks far shorter than the sampling interval only repeat samples, so their number has a lower limit.
MAX_TICKS_PER_SAMPLE = 60
MAX_OVERSAMPLED_CELLS = 2_000_000


def resample_usage(vms: Sequence[Samples], settings: Settings, source: str) -> Usage:
    """Return the usage by tick, counted from the earliest sample. Its note counts each rule that was applied."""
    tick_seconds = settings.tick_seconds
    first = min(vms, key=lambda vm: vm.seconds.min())
    last = max(vms, key=lambda vm: vm.seconds.max())
    origin = first.seconds.min()
    slack = 1e-6 + min(4 * np.spacing(abs(origin)) / tick_seconds, 0.01)  # for times in hours or days, however late

    def get_ticks(seconds: Floats) -> Floats:
        return np.floor((seconds - origin) / tick_seconds + slack)

    tick_count = float(get_ticks(last.seconds.max())) + 1
    counts: Counter[str] = Counter()
    vms = [_clean_samples(vm, counts, source) for vm in vms]
    check_stray_timestamps(vms, settings, source)
    check_array_size(
        len(vms), tick_count, f"{source}, from the first time of {first.name!r} to the last of {last.name!r}"
    )
    interval = get_sampling_interval(vms, tick_seconds)
    _check_oversampling(len(vms) * tick_count, interval, settings, source)

    sample_ticks = [get_ticks(vm.seconds).astype(np.int64) for vm in vms]
    absences = _find_absences(sample_ticks, int(tick_count), settings)
    if settings.gaps is None:
        for vm, is_absent in zip(vms, absences, strict=True):
            check_gaps(vm, is_absent, interval, settings, source)
    use = np.zeros((len(vms), 2, int(tick_count)), np.int32)
    live = np.zeros((len(vms), int(tick_count)), bool)
    for index, (vm, ticks, is_absent) in enumerate(zip(vms, sample_ticks, absences, strict=True)):
        if not len(ticks):
            continue
        departures = ticks[:-1][is_absent]
        if settings.gaps is not None:
            vm = insert_missing_samples(vm, is_absent, interval, settings.gaps, counts)
            ticks = get_ticks(vm.seconds).astype(np.int64)
        _write_ticks(use[index], live[index], ticks, vm.use, departures, counts)
    summary = "; ".join(f"{rule}: {count:,}" for rule, count in counts.items() if count)
    names = pd.Index([vm.name for vm in vms], dtype="str")
    notes = (f"{source}: {summary}.",) if summary else ()
    return Usage(names, use, live, to_milli([vm.size for vm in vms]), notes, tick_seconds)


def _clean_samples(vm: Samples, counts: Counter[str], source: str) -> Samples:
    """Return the complete samples in order of time, one for each timestamp."""
    if (is_blank := np.isnan(vm.use.sum(axis=0))).any():
        counts["samples with an empty cell (treated as missing)"] += int(is_blank.sum())
        vm = vm.take(~is_blank)
    if (vm.seconds[1:] <= vm.seconds[:-1]).any():
        order = np.argsort(vm.seconds, kind="stable")
        order = order[np.roll(mark_run_starts(vm.seconds[order]), -1)]
        counts["repeated timestamps (the last row counts)"] += len(vm.seconds) - len(order)
        vm = vm.take(order)
    for verb, amount in (("uses", vm.use.max(initial=0)), ("has a size of", max(vm.size))):
        if amount > MAX_AMOUNT / MILLI:
            message = f"{vm.name!r} {verb} {amount:g} GHz or GB."
            raise InputError(Fault(message, source, remedy="Check the columns' units."))
    return vm


def _check_oversampling(cell_count: float, interval: float, settings: Settings, source: str) -> None:
    min_tick_seconds = interval / MAX_TICKS_PER_SAMPLE
    if cell_count > MAX_OVERSAMPLED_CELLS and settings.tick_seconds < min_tick_seconds:
        message = (
            f"tick_seconds = {settings.tick_seconds:g} gives {cell_count:,.0f} VM-ticks from samples that are "
            f"{interval:,g} seconds apart. With over {MAX_TICKS_PER_SAMPLE} ticks for each sample, "
            f"the limit is {MAX_OVERSAMPLED_CELLS:,}."
        )
        remedy = f"Set tick_seconds = {interval:g}, or correct time_unit if the samples are closer than that."
        raise InputError(Fault(message, source, key="tick_seconds", remedy=remedy))


def _find_absences(sample_ticks: Sequence[Ints], tick_count: int, settings: Settings) -> list[Bools]:
    """Mark, for each VM, the steps between samples that exceed `max_gap_seconds`.

    Ticks in which no VM has a sample are a monitoring outage, and do not count towards a step's length.
    """
    if settings.max_gap_seconds is None:
        return [np.zeros(len(ticks[1:]), dtype=bool) for ticks in sample_ticks]
    monitored = np.zeros(tick_count, bool)
    for ticks in sample_ticks:
        monitored[ticks] = True
    monitored_count = np.cumsum(monitored)
    max_gap_ticks = settings.max_gap_seconds / settings.tick_seconds
    return [np.diff(monitored_count[ticks]) - 1 > max_gap_ticks for ticks in sample_ticks]


def _write_ticks(use: Ints, live: Bools, ticks: Ints, amounts: Floats, departures: Ints, counts: Counter[str]) -> None:
    """Fill one VM's `use` and `live`. A sample holds until the next one, unless its tick is in `departures`."""
    if not (is_first := mark_run_starts(ticks)).all():
        counts["samples that share a tick (averaged)"] += int((~is_first).sum())
        starts = np.flatnonzero(is_first)
        amounts = np.add.reduceat(amounts, starts, axis=1) / np.diff(starts, append=len(ticks))
        ticks = ticks[starts]
    lifetime = slice(ticks[0], ticks[-1] + 1)
    live[lifetime] = True
    if lifetime.stop - lifetime.start == len(ticks):  # every tick has a sample
        use[:, lifetime] = to_milli(amounts)
    else:
        lengths = np.diff(ticks, append=lifetime.stop)
        use[:, lifetime] = np.repeat(to_milli(amounts), lengths, axis=1)
        for departure, length in zip(departures, lengths[np.searchsorted(ticks, departures)], strict=True):
            use[:, departure + 1 : departure + length] = 0
            live[departure + 1 : departure + length] = False
    counts["ticks in gaps (the last sample holds)"] += int(np.count_nonzero(live)) - len(ticks)
    counts["long gaps (the VM leaves and returns)"] += len(departures)
    counts["VMs that start late"] += int(lifetime.start > 0)
    counts["VMs that end early"] += int(lifetime.stop < len(live))
