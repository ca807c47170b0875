"""The stabilisation windows and scaling policies of Kubernetes' HorizontalPodAutoscaler (HPA)."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from slaplan.core.settings import Count, NonNegative
from slaplan.problems.scaling.settings import GRACE_SECONDS, MAX_VMS

PeriodSeconds = Annotated[float, Field(ge=1, le=1800)]


@dataclass(frozen=True)
class Behavior:
    """The `behavior` of autoscaling/v2 with its defaults, except for the scale-down window.

    Of the two policies of a direction, the one that allows the larger change applies (`selectPolicy: Max`).
    """

    scale_up_stabilisation_seconds: NonNegative = 0.0
    scale_up_percent: Count = 100
    scale_up_pods: Count = 4
    scale_up_period_seconds: PeriodSeconds = 15.0
    scale_down_percent: Count = 100
    scale_down_pods: Count = 0
    scale_down_period_seconds: PeriodSeconds = 15.0


class SlidingMaximum:
    """The maximum of the values whose age is less than `window_seconds`."""

    def __init__(self, window_seconds: float, initial_value: float) -> None:
        self._window_seconds = window_seconds
        self._entries = deque([(0.0, initial_value)])  # (time, value), by descending value

    def add_value(self, time: float, value: float) -> float:
        """Record a value, and return the maximum in the window."""
        entries = self._entries
        cutoff = time - self._window_seconds + GRACE_SECONDS
        while entries and entries[0][0] <= cutoff:
            entries.popleft()
        while entries and entries[-1][1] <= value:
            entries.pop()
        entries.append((time, value))
        return entries[0][1]


class ScalingPolicies:
    """The rate limits on the VM count. A limit compounds over the periods that end in one step."""

    def __init__(self, behavior: Behavior, step_seconds: float) -> None:
        self._behavior = behavior
        self._step_seconds = step_seconds
        self._events: list[tuple[float, int]] = []  # (time, VM count before the change)

    def record_change(self, time: float, previous_count: int) -> None:
        """Record that the VM count was `previous_count` until `time`."""
        self._events.append((time, previous_count))

    def compute_max_count(self, time: float, current_count: int) -> int:
        """Return the largest VM count allowed at `time`."""
        behavior = self._behavior
        limit = self._get_period_start_count(time, behavior.scale_up_period_seconds, current_count)
        for _ in range(self._count_periods(time, behavior.scale_up_period_seconds)):
            limit = max(math.ceil(limit * (1 + behavior.scale_up_percent / 100)), limit + behavior.scale_up_pods)
            if limit >= MAX_VMS:
                break
        return max(limit, current_count)

    def compute_min_count(self, time: float, current_count: int) -> int:
        """Return the smallest VM count allowed at `time`."""
        behavior = self._behavior
        limit = self._get_period_start_count(time, behavior.scale_down_period_seconds, current_count)
        for _ in range(self._count_periods(time, behavior.scale_down_period_seconds)):
            limit = min(int(limit * (1 - behavior.scale_down_percent / 100)), limit - behavior.scale_down_pods)
            if limit <= 0:
                break
        return min(limit, current_count)

    def _get_period_start_count(self, time: float, period_seconds: float, current_count: int) -> int:
        count = current_count
        for event_time, previous_count in reversed(self._events):
            if event_time <= time - period_seconds + GRACE_SECONDS:
                break
            count = previous_count
        return count

    def _count_periods(self, time: float, period_seconds: float) -> int:
        end = time + GRACE_SECONDS
        return max(math.floor(end / period_seconds) - math.floor((end - self._step_seconds) / period_seconds), 1)
