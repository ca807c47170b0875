"""A scaling plan: the times at which the cluster changes, and its new configurations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from slaplan.core.arrays import Floats, Ints
from slaplan.core.clock import Clock
from slaplan.core.settings import Format
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, read_plan_tables
from slaplan.problems.scaling.horizon import Horizon, Route
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import count_added_and_removed
from slaplan.problems.scaling.settings import MAX_TIMESTAMP_SECONDS, MAX_VMS

NANOSECONDS_PER_SECOND = 1e9


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A schedule of changes. The property `changes` gives it as a table.

    Attributes
    ----------
    types
        The names of the VM types.
    time
        The start of each change, in seconds from the start of the workload.
    counts
        The (changes, types) VM counts after each change.
    start
        The timestamp of time 0, or None if the workload has plain numbers as times.
    """

    types: tuple[str, ...]
    time: Floats  # (changes,) seconds from the first row of the workload
    counts: Ints  # (changes, types)
    start: pd.Timestamp | None = None

    def __repr__(self) -> str:
        return f"<Plan: {len(self.time):,} changes>"

    @classmethod
    def from_changes(cls, problem: Instance, changes: Iterable[tuple[int, Ints]] = ()) -> "Plan":
        """Build a plan from pairs of a step and the new configuration."""
        pairs = list(changes)
        names = problem.cluster.names
        time = np.array([step for step, _ in pairs], dtype=float) * problem.cluster.step
        counts = np.array([counts for _, counts in pairs], dtype=np.int64).reshape(-1, len(names))
        return cls(names, time, counts, problem.start)

    @classmethod
    def from_steps(cls, problem: Instance, steps: Ints, counts: Ints) -> "Plan":
        """Build a plan from the step of each change, and the (changes, types) counts after it."""
        return cls(problem.cluster.names, steps * problem.cluster.step, counts.astype(np.int64), problem.start)

    @classmethod
    def from_step_counts(cls, problem: Instance, counts: Ints) -> "Plan":
        """Build a plan from the (steps, types) requested counts, with a change wherever they differ from the last."""
        steps = np.flatnonzero(np.diff(counts, axis=0, prepend=problem.initial[None]).any(axis=1))
        return cls.from_steps(problem, steps, counts[steps])

    @classmethod
    def from_targets(cls, problem: Instance, targets: Ints) -> "Plan":
        """Build the plan that follows (steps, types) valid configurations as closely as `[transition]` allows."""
        cluster = problem.cluster
        added, removed = count_added_and_removed(np.vstack([problem.initial, targets[:-1]]), targets)
        max_added, max_removed = cluster.transition.change_limits
        if cluster.transition.overlap and added.max() <= max_added and removed.max() <= max_removed:
            return cls.from_step_counts(problem, targets)
        changes = []
        current = problem.initial
        next_free_step = 0
        for step, target in enumerate(targets):
            if step >= next_free_step and (target != current).any():
                following = cluster.step_toward(current, target)
                if (following != current).any():
                    changes.append((step, following))
                    next_free_step = step + cluster.count_change_steps(current, following)
                    current = following
        return cls.from_changes(problem, changes)

    @classmethod
    def from_route(cls, problem: Instance, horizon: Horizon, route: Route) -> "Plan":
        """Build the plan that follows `route` through `horizon`."""
        return cls.from_changes(problem, ((step, horizon.graph.configurations[index]) for step, index in route.changes))

    @classmethod
    def from_tables(cls, problem: Instance, sources: Mapping[str, TableSource], format: Format) -> "Plan":
        """Read a plan from the table `changes` in `sources`. Its times are timestamps, or seconds from the start."""
        names = problem.cluster.names
        columns = [Column("time", "time"), *(Column(name, "whole") for name in names)]
        table = read_plan_tables({"changes": (sources["changes"], columns)}, format)["changes"]
        check_counts(table, names)
        origin = problem.start if is_datetime64_any_dtype(table.frame["time"]) else None
        ticks = Clock(1 / NANOSECONDS_PER_SECOND, origin).to_ticks(table.frame["time"], table.source_name)
        time = ticks if origin is None else ticks / NANOSECONDS_PER_SECOND
        return cls(names, time, table.frame[list(names)].to_numpy(np.int64), problem.start)

    def compute_step_counts(self, problem: Instance) -> Ints:
        """Return the (steps, types) counts that a valid plan has requested after the change at each step."""
        change_steps = np.rint(self.time / problem.cluster.step)
        latest = change_steps.searchsorted(np.arange(problem.steps), side="right")
        return np.vstack([problem.initial, self.counts])[latest]

    @property
    def changes(self) -> pd.DataFrame:
        """The plan as a DataFrame, with the column `time` and a column of VM counts for each type.

        The times are timestamps if the workload has them, and otherwise seconds from its start.
        """
        table = pd.DataFrame(self.counts, columns=list(self.types))
        if self.start is not None and (np.abs(self.time) < MAX_TIMESTAMP_SECONDS).all():
            clock = Clock(1 / NANOSECONDS_PER_SECOND, self.start)
            table.insert(0, "time", clock.to_times(self.time * NANOSECONDS_PER_SECOND))
        else:
            table.insert(0, "time", self.time if (self.time % 1).any() else self.time.astype(np.int64))
        return table

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the plan's tables by file name: `changes`."""
        return {"changes": self.changes}


def check_counts(table: Table, names: tuple[str, ...]) -> None:
    """Raise InputError if a count in the columns `names` is above the size limit of a pool."""
    faults = FaultCollector()
    is_too_large = (table.frame[list(names)].to_numpy(float) > MAX_VMS).any(axis=1)
    faults.add_rows(table, is_too_large, lambda _: f"a count is above {MAX_VMS:,}.", remedy="Lower it.")
    faults.raise_if_any()
