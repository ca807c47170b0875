"""The policies by which a node announces its free memory and slots: PBM, ACTC, or live."""

import math

from slaplan.core.problem import TOLERANCE
from slaplan.problems.leases.instance import SECOND
from slaplan.problems.leases.settings import Monitoring


class ResourceMonitor:
    """The announcement state of one resource of one node. Times are in microseconds.

    The schedulers read `announced`, and the evaluator replays the monitor to compute the update rates.
    """

    def __init__(self, settings: Monitoring, capacity: float, precedence: int, start_time: float) -> None:
        self.free = capacity
        self.announced = capacity
        self.threshold = settings.max_threshold * capacity
        self.due_time = math.inf  # the time at which the timer will announce a deferred change
        self.update_count = 0
        self.missed_update_count = 0
        is_live = settings.policy == "live"
        self._is_urgent = is_live or (settings.policy == "pbm" and precedence <= settings.urgent_precedence)
        self._tolerance = TOLERANCE * capacity
        self._min_threshold_share = 0.0 if is_live else settings.min_threshold
        self._min_threshold = self._min_threshold_share * capacity
        self._tracks_available_capacity = settings.threshold_base == "available"
        self._period = round(settings.timer_seconds * SECOND)
        self._timer_start = start_time
        self._window = round(settings.window_seconds * SECOND)
        self._window_end = start_time + self._window
        self._window_update_count = 0
        self._window_total_change = 0.0

    def observe_change(self, time: float, free: float) -> None:
        """Record that the free amount is `free` from `time` on, and announce or defer the change."""
        self.advance_to(time)
        self.free = free
        self.due_time = math.inf
        change = abs(free - self.announced)
        if change <= self._tolerance:
            return
        if change >= self.threshold - self._tolerance:
            self._announce_level(time)
            self.threshold = self._window_total_change / self._window_update_count  # equation 1
        elif change > self._min_threshold + self._tolerance:
            if self._is_urgent:
                self._announce_level(time)
            else:
                self.missed_update_count += 1
                self.due_time = time + self._period - (time - self._timer_start) % self._period

    def advance_to(self, time: float) -> None:
        """Process the timer and the end of the averaging window up to `time`."""
        if self.due_time <= time:
            self._close_window(self.due_time)
            self._announce_level(self.due_time)
        if self._window_end <= time:
            self._close_window(time)

    def _announce_level(self, time: float) -> None:
        self.update_count += 1
        self._window_update_count += 1
        self._window_total_change += abs(self.free - self.announced)
        self.announced = self.free
        if self._tracks_available_capacity:
            self._min_threshold = self._min_threshold_share * self.free
        self._timer_start = time
        self.due_time = math.inf

    def _close_window(self, time: float) -> None:
        if self._window_end <= time:
            if self._window_update_count:
                self.threshold = self._window_total_change / self._window_update_count
            self._window_update_count = 0
            self._window_total_change = 0.0
            self._window_end = time + self._window - (time - self._window_end) % self._window
