"""The table `observed`: the VM counts that the service really requested, as a plan."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.io.series import estimate_sampling, is_short_gap
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, apply_edits, read_scenario_table
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.instance import count_steps
from slaplan.problems.scaling.plan import Plan, check_counts
from slaplan.problems.scaling.readers.workload import Workload
from slaplan.problems.scaling.settings import GRACE_SECONDS, Settings

PERIOD_REMEDY = "Export the same period as the workload, check time_zone, or choose a part with `from` and `until`."


@dataclass(frozen=True, eq=False)
class ObservedHistory:
    """The rows of `observed` in time order. Each holds until the next."""

    table: Table
    time: Floats  # (rows,) seconds from the start of the workload
    counts: Ints  # (rows, types)
    notes: list[str]  # on how the table was read

    @classmethod
    def from_source(
        cls, source: TableSource, cluster: Cluster, workload: Workload, settings: Settings, has_initial: bool
    ) -> "ObservedHistory":
        """Read and validate the table. `has_initial` is whether `vm_types` states the counts at time 0."""
        columns = [Column("time", "time"), *(Column(name, "whole", nullable=True) for name in cluster.names)]
        table = apply_edits(read_scenario_table(source, columns, "observed", settings), "observed", columns, settings)
        check_counts(table, cluster.names)
        clock = workload.clock
        ticks = clock.to_ticks(table.frame["time"], table.source_name)
        time = np.round((ticks - workload.origin) * clock.seconds_per_tick, 9)
        counts = table.frame[list(cluster.names)].astype(float)
        _check_repeated_times(table, counts, time)
        notes = list(table.notes)
        if empty_count := int(counts.isna().sum().sum()):
            notes.append(f"{table.source_name}: {empty_count:,} counts are empty. The last known count holds there.")
        counts = counts.groupby(time).first().ffill().dropna()
        if counts.empty:
            remedy = "Add at least one row, with 0 for a type that did not run."
            raise InputError(Fault("there is no row with a count for every type.", table.source_name, remedy=remedy))
        time = counts.index.to_numpy(float)
        notes += _check_period(table, time, workload, has_initial)
        return cls(table, time, counts.to_numpy(np.int64), notes)

    @property
    def initial(self) -> Ints:
        """The counts at time 0, or those of the first row if it is later."""
        return self.counts[self.time[1:].searchsorted(GRACE_SECONDS)]

    def build_plan(self, cluster: Cluster, initial: Ints, workload: Workload) -> tuple[Plan, list[str]]:
        """Return the history as a plan, with each change at its nearest step, and notes."""
        step = cluster.step
        end = float(workload.edges[-1])
        nearest_steps = np.floor(self.time.clip(0) / step + 0.5)
        is_used = np.append(np.diff(nearest_steps) > 0, True) & (nearest_steps < count_steps(end, step))
        counts = self.counts[is_used]
        is_change = np.diff(counts, axis=0, prepend=initial[None]).any(axis=1)
        plan = Plan(cluster.names, nearest_steps[is_used][is_change] * step, counts[is_change], workload.start)
        is_moved = (self.time > 0) & (self.time < end) & (np.abs(self.time - nearest_steps * step) > GRACE_SECONDS)
        if not (moved_count := int((is_moved[1:] & np.diff(self.counts, axis=0).any(axis=1)).sum())):
            return plan, []
        return plan, [
            f"{self.table.source_name}: {moved_count:,} changes are moved to the nearest step. "
            f"To price them more exactly, lower step_seconds from {step:g}."
        ]


def _check_repeated_times(table: Table, counts: pd.DataFrame, time: Floats) -> None:
    faults = FaultCollector()
    faults.add_rows(
        table,
        (counts.notna() & (counts != counts.groupby(time).transform("first"))).any(axis=1).to_numpy(),
        lambda _: "an earlier row has the same time and other counts.",
        column="time",
        remedy="Keep one row for each time, with a column for each type. If a clock change repeats it, set time_zone.",
    )
    faults.raise_if_any()


def _check_period(table: Table, time: Floats, workload: Workload, has_initial: bool) -> list[str]:
    """Refuse a history that misses the workload's period or its start, and return a note if it ends early."""
    clock = workload.clock
    source = table.source_name
    end = float(workload.edges[-1])
    first, last, start, stop = (
        clock.format_tick(workload.origin + seconds / clock.seconds_per_tick) for seconds in (time[0], time[-1], 0, end)
    )
    interval = estimate_sampling(np.diff(time)).interval if len(time) > 1 else 0.0
    starts_late = not has_initial and not is_short_gap(time[:1], workload.interval).all()
    ends_early = not is_short_gap(end - time[-1:], max(interval, workload.interval)).all()
    is_outdated = len(time) > 1 and not is_short_gap(-time[-1:], interval).all()
    if time[0] >= end or is_outdated or starts_late:
        message = f"its rows run from {first} to {last}, but the workload runs from {start} to {stop}."
        remedy = f"{PERIOD_REMEDY} If the counts did not change in between, add a row at {start}."
        raise InputError(Fault(message, source, key="observed", remedy=remedy))
    return [f"{source}: the counts of the last row, at {last}, hold until {stop}."] if ends_early else []
