"""Local search for the limits of a job log. It assumes that a replay is nearly monotone, and proves nothing."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from slaplan.core.budget import Budget
from slaplan.problems.reservation.instance import Instance
from slaplan.problems.reservation.job_log import JobLog
from slaplan.problems.reservation.replay import Replay

Limits = tuple[int, ...]
NEIGHBOURHOOD_RADIUS = 3  # servers


class ReplaySearch:
    """Replays candidate limits, and passes each one that is valid and the cheapest so far to `on_improvement`."""

    def __init__(self, instance: Instance, log: JobLog, budget: Budget, on_improvement: Callable[[Limits], object]):
        self.instance = instance
        self.log = log
        self.budget = budget
        self.on_improvement = on_improvement
        self.min_limits: list[int] = instance.size_limits.tolist()
        self.cost_per_rejection = instance.total_loss_cost / log.job_counts.clip(1)
        self.best_limits: Limits | None = None
        self.best_cost = math.inf
        self._met_targets: dict[Limits, list[bool]] = {}

    def replay_limits(self, limits: Limits, stops_at_violation: bool = False) -> Replay:
        """Replay `limits`, and keep them if they are the best so far."""
        self.budget.check()
        replay = self.instance.replay_log(limits, stops_at_violation)
        if all(self._list_met_targets(replay)):
            self.record_valid_limits(limits, replay.miss_counts)
        return replay

    def record_valid_limits(self, limits: Limits, miss_counts: Sequence[int]) -> None:
        """Keep `limits`, which meet the targets with `miss_counts`, if they are the best so far."""
        cost = self.instance.server_price * max(limits) + float(self.cost_per_rejection @ miss_counts)
        if cost < self.best_cost and self.instance.servers in (None, max(limits)):
            self.best_cost = cost
            self.best_limits = limits
            self.on_improvement(limits)

    def check_targets(self, limits: Limits) -> list[bool]:
        """Return whether each class meets its target under `limits`."""
        if limits not in self._met_targets:
            self._met_targets[limits] = self._list_met_targets(self.replay_limits(limits))
        return self._met_targets[limits]

    def minimize_shared_servers(self) -> None:
        """Bisect the number of servers with equal limits."""
        self.check_targets(self._share_servers(self.log.peak_servers))
        counts = range(max(self.min_limits), self.log.peak_servers)
        bisect_left(counts, True, key=lambda servers: all(self.check_targets(self._share_servers(servers))))

    def minimize_servers(self) -> None:
        """Bisect the number of servers below the best plan's, with `find_limits` for each."""
        assert self.best_limits is not None
        bisect_left(range(max(self.min_limits), max(self.best_limits)), True, key=self.find_limits)

    def find_limits(self, servers: int) -> bool:
        """Minimize the limit of each class that meets its target, until all do. Return whether they do."""
        limits = self._share_servers(servers)
        previous_limits = None
        while limits != previous_limits:
            previous_limits = limits
            for index in range(len(limits)):
                is_met = self.check_targets(limits)
                if all(is_met):
                    return True
                if is_met[index]:
                    limits = self._lower_limit(limits, index)
            if max(limits) < servers:  # every class that is left would have to gain from fewer servers
                break
        return all(self.check_targets(limits))

    def search_neighbourhood(self, keeps_limits_equal: bool = False) -> None:
        """Move to a cheaper valid neighbour of the best limits, until there is none."""
        visited: set[Limits] = set()
        centre = None
        while self.best_limits is not None and self.best_limits != centre:
            centre = self.best_limits
            for limits in self._list_neighbours(centre, keeps_limits_equal):
                if limits not in visited and self._may_improve(limits):
                    visited.add(limits)
                    self.replay_limits(limits, stops_at_violation=True)
                    if self.best_limits != centre:
                        break

    def raise_untargeted_limits(self) -> Limits:
        """Return the best limits, with those of the classes without a target raised while all targets are met."""
        assert self.best_limits is not None
        best_limits = self.best_limits
        is_untargeted = (self.instance.max_miss_share >= 1) & ~self.instance.is_queueing

        def raise_limits(reserve: int) -> Limits:
            raised = np.maximum(best_limits, max(best_limits) - reserve)
            return tuple(np.where(is_untargeted, raised, best_limits).tolist())

        if not is_untargeted.any():
            return best_limits
        reserves = range(max(best_limits))
        return raise_limits(bisect_left(reserves, True, key=lambda r: all(self.check_targets(raise_limits(r)))))

    def _share_servers(self, servers: int) -> Limits:
        return (servers,) * self.log.class_count

    def _list_met_targets(self, replay: Replay) -> list[bool]:
        counts = zip(replay.miss_counts, self.instance.max_miss_counts, replay.unstarted_counts, strict=True)
        return [miss_count <= max_count and not unstarted_count for miss_count, max_count, unstarted_count in counts]

    def _lower_limit(self, limits: Limits, index: int) -> Limits:
        """Bisect one class's limit, and stop early at limits that meet all targets."""
        low = self.min_limits[index]
        while low < limits[index]:
            candidate = (*limits[:index], (low + limits[index]) // 2, *limits[index + 1 :])
            is_met = self.check_targets(candidate)
            if all(is_met):
                return candidate
            if is_met[index]:
                limits = candidate
            else:
                low = candidate[index] + 1
        return limits

    def _may_improve(self, limits: Limits) -> bool:
        if self.instance.servers not in (None, max(limits)):
            return False
        is_above_bounds = all(limit >= low for limit, low in zip(limits, self.min_limits, strict=True))
        return is_above_bounds and self.instance.server_price * max(limits) < self.best_cost

    def _list_neighbours(self, centre: Limits, keeps_limits_equal: bool) -> Iterator[Limits]:
        """Yield the limits with all shifted by one amount, and one class's by another."""
        near = [sign * step for step in range(1, NEIGHBOURHOOD_RADIUS + 1) for sign in (-1, 1)]
        moves = [(shift, offset) for shift in near for offset in (0, *near)]
        if self.cost_per_rejection.any():
            far = [sign << power for power in reversed(range(self.log.peak_servers.bit_length())) for sign in (-1, 1)]
            moves = [move for step in far for move in ((step, 0), (0, step), (step, -step))] + moves
        for shift, offset in moves:
            if not (keeps_limits_equal and offset):
                for index in range(len(centre)):
                    yield tuple(limit + shift + (offset if i == index else 0) for i, limit in enumerate(centre))
