"""A pattern search over servers and limits. It applies to every variant, and proves no bound."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from slaplan.core.budget import Budget
from slaplan.problems.reservation.bounds import compute_bound_at
from slaplan.problems.reservation.instance import Instance

Limits = tuple[int, ...]


class Merit(NamedTuple):
    """A plan's quality, which compares lexicographically. `violation` is 0 if every target is met."""

    violation: float
    cost: float


class PatternSearch:
    """Caches the merit of each evaluated plan, and passes each improved valid plan to `offer`."""

    def __init__(self, instance: Instance, budget: Budget, offer: Callable[[Limits], object]) -> None:
        self.instance = instance
        self.budget = budget
        self.offer = offer
        self.merits: dict[Limits, Merit] = {}
        self.best_merit = Merit(math.inf, math.inf)
        self.best_limits: Limits = ()

    def compute_merit(self, limits: Limits) -> Merit:
        """Return the cost and the sum of squared log ratios by which `limits` miss the targets."""
        if limits not in self.merits:
            self.budget.check()
            rejection = self.instance.compute_rejection(np.array([limits]))[0]
            excess = np.log(
                np.maximum(rejection, self.instance.tolerated_rejection) / self.instance.tolerated_rejection
            )
            cost = self.instance.server_price * max(limits) + float(self.instance.total_loss_cost @ rejection)
            merit = Merit(float(excess @ excess), cost)
            self.merits[limits] = merit
            if merit < self.best_merit:
                self.best_merit = merit
                self.best_limits = limits
                if not merit.violation:
                    self.offer(limits)
        return self.merits[limits]

    def optimize_servers(self, start: Limits, servers: range, step: int = 1) -> None:
        """Search over the number of servers within `servers`, optimising the limits for each."""
        current = self.optimize_limits(start, step)
        stride = step
        while stride:
            violation, cost = self.compute_merit(current)
            for count in (max(current) + stride,) if violation else (max(current) - stride, max(current) + stride):
                if count in servers and (violation or compute_bound_at(self.instance, count) < cost):
                    candidate = self.optimize_limits(resize_limits(current, count), min(step, stride))
                    if self.compute_merit(candidate) < (violation, cost):
                        current = candidate
                        stride = 2 * stride
                        break
            else:
                stride //= 2

    def optimize_limits(self, limits: Limits, step: int) -> Limits:
        """Return limits on the same number of servers that no single move improves."""
        merit = self.compute_merit(limits)
        while step and (merit.violation or self.instance.total_loss_cost.any()):
            improvement = next(
                (neighbour for neighbour in _iterate_neighbours(limits, step) if self.compute_merit(neighbour) < merit),
                None,
            )
            if improvement is None:
                step //= 2
            else:
                limits = improvement
                merit = self.compute_merit(improvement)
                step = 2 * step
        return limits


def resize_limits(limits: Limits, servers: int) -> Limits:
    """Return the same reservations on another number of `servers`."""
    shift = servers - max(limits)
    return tuple(max(0, limit + shift) for limit in limits)


def _iterate_neighbours(limits: Limits, step: int) -> Iterator[Limits]:
    """Yield the limits that move one class, or all classes up to some limit, by `step` in either direction."""
    groups = [[other <= limit for other in limits] for limit in sorted(set(limits))[:-1]]
    groups += [[other == i for other in range(len(limits))] for i in range(len(limits))]
    for group in groups:
        for change in (-step, step):
            neighbour = tuple(
                limit + change if is_member else limit for limit, is_member in zip(limits, group, strict=True)
            )
            yield resize_limits(neighbour, max(limits))
