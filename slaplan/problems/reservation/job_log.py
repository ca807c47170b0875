"""A log of jobs, as the arrays that a replay reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slaplan.core.arrays import Bools, Ints

MAX_JOBS = 5_000_000


@dataclass(frozen=True, eq=False)
class JobLog:
    """The jobs in order of arrival, and simultaneous ones in the order of the log. Each array is (jobs,).

    Times are integer ticks, so that a job that ends at the instant of an arrival is recognized exactly.
    """

    arrival: Ints
    duration: Ints
    size: Ints  # servers
    job_class: Ints
    class_count: int
    seconds_per_tick: float

    def __len__(self) -> int:
        return len(self.arrival)

    def select_jobs(self, is_selected: Bools) -> "JobLog":
        """Return the log of the jobs in the (jobs,) mask."""
        arrival, duration, size, job_class = (
            array[is_selected] for array in (self.arrival, self.duration, self.size, self.job_class)
        )
        return JobLog(arrival, duration, size, job_class, self.class_count, self.seconds_per_tick)

    @cached_property
    def job_counts(self) -> Ints:
        """(classes,) The number of jobs."""
        return np.bincount(self.job_class, minlength=self.class_count)

    @cached_property
    def period_seconds(self) -> float:
        """The time over which rates are averaged: from the first arrival to the last, or the longest job if longer."""
        return max(int(self.arrival[-1] - self.arrival[0]), int(self.duration.max())) * self.seconds_per_tick

    @cached_property
    def departures(self) -> tuple[Ints, Ints]:
        """If no job waits: the jobs with a duration in order of their ends, and how many end up to each arrival."""
        end = self.arrival + self.duration
        order = np.argsort(end, kind="stable")
        order = order[self.duration[order] > 0]
        return order, np.searchsorted(end[order], self.arrival, side="right")

    @cached_property
    def required_limit(self) -> Ints:
        """(jobs,) The busy servers plus the job's size at its arrival, if every job starts at once."""
        order, ended_count = self.departures
        held_size = np.where(self.duration > 0, self.size, 0)
        released_size = np.append(0, self.size[order].cumsum())[ended_count]
        return held_size.cumsum() - held_size - released_size + self.size

    @cached_property
    def peak_servers(self) -> int:
        """The fewest servers with which every job starts at once."""
        return int(self.required_limit.max(initial=0))

    @cached_property
    def time_scale(self) -> int:
        """A factor on ticks that leaves room to add a size, so that one integer holds a job's end and its size."""
        return int(self.size.max(initial=0)) + 1

    @cached_property
    def rows(self) -> list[tuple[int, int, int, int]]:
        """Each job's arrival and duration, both times `time_scale`, its size and its class."""
        arrival, duration = (
            (ticks.astype(object) * self.time_scale).tolist() for ticks in (self.arrival, self.duration)
        )
        return list(zip(arrival, duration, self.size.tolist(), self.job_class.tolist(), strict=True))
