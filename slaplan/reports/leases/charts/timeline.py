"""The time axis of the lease charts."""

from dataclasses import dataclass

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from slaplan.core.arrays import Floats
from slaplan.core.clock import SECONDS_PER_UNIT
from slaplan.core.formatting import select_time_unit
from slaplan.problems.leases.instance import SECOND
from slaplan.problems.leases.plan import Plan

MAX_UNSCALED_TIME = 20_000  # numeric times up to this value are shown in the scenario's unit


@dataclass(frozen=True)
class Timeline:
    """The time range from the first arrival to the last end. A time is drawn at `offset + time / scale`."""

    first: float
    last: float
    offset: float
    scale: float
    title: str
    has_dates: bool = False

    @classmethod
    def from_plan(cls, plan: Plan) -> "Timeline":
        """Select dates, the scenario's numbers, or the time since the first arrival as the axis."""
        requests = plan.problem.requests
        clock = plan.problem.clock
        first = requests.arrival.min()
        last = (np.where(plan.is_served, plan.start, requests.arrival) + requests.duration).max()
        if clock.origin is not None:
            title = "time (UTC)" if clock.origin.tzinfo else "time"
            return cls(
                first, last, dates.date2num(clock.origin), SECONDS_PER_UNIT["days"] * SECOND, title, has_dates=True
            )
        if max(abs(first), abs(last)) <= MAX_UNSCALED_TIME * clock.seconds_per_tick * SECOND:
            unit = next(unit for unit, seconds in SECONDS_PER_UNIT.items() if seconds == clock.seconds_per_tick)
            return cls(first, last, 0.0, clock.seconds_per_tick * SECOND, f"time ({unit})")
        unit, seconds = select_time_unit((last - first) / SECOND)
        scale = seconds * SECOND
        return cls(first, last, -first / scale, scale, f"{unit} from the first arrival")

    def to_coordinates(self, times: Floats) -> Floats:
        """Convert times in microseconds to x coordinates."""
        return self.offset + times / self.scale

    def configure_axis(self, axes: Axes, margin: float = 0.0) -> None:
        """Set the x axis's range, with a relative `margin` on each side, and its label."""
        if self.has_dates:
            axes.xaxis_date()
        padding = margin * (self.last - self.first)
        axes.set_xlim(*self.to_coordinates(np.array([self.first - padding, self.last + padding])))
        axes.set_xlabel(self.title)
