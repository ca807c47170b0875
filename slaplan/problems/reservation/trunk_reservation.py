"""The minimal limits that meet every target under trunk reservation with one service time.

Two lemmas, which the manual proves, make the search exact.

1. Raising one class's limit never lowers another class's rejection. A class that misses its target under limits at
   or below a valid plan's therefore has a higher limit in that plan, and one valid plan lies below all others.
2. Raising all limits by one never raises any rejection.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slaplan.core.budget import Budget
from slaplan.problems.reservation.chain import NO_QUEUE, compute_tails

Limits = list[int]

UNLIMITED_BUDGET = Budget()


def find_first_true(predicate: Callable[[int], bool], low: int) -> int:
    """Return the least integer from `low` on that satisfies the monotone `predicate`, by galloping search."""
    step = 1
    while not predicate(low + step - 1):
        low += step
        step *= 2
    return low + bisect_left(range(low, low + step - 1), True, key=predicate)


def compute_erlang_servers(load: float, target: float, buffer: int = 0) -> int:
    """Return the fewest servers that reject at most the share `target` of one class's `load`."""
    return find_first_true(
        lambda servers: compute_erlang_loss(load, servers, buffer) <= target, compute_carried_servers(load, target)
    )


def compute_erlang_loss(load: float, servers: int, buffer: int = 0) -> float:
    """Return the rejection probability of one class, which is Erlang's B formula if `buffer` is 0."""
    return compute_tails([load], [servers + buffer], servers if buffer else NO_QUEUE)[0]


def compute_carried_servers(load: float, target: float) -> int:
    """Return the carried load, rounded down, if at most the share `target` of `load` is rejected."""
    return max(0, int(load * (1 - target)))


@dataclass(frozen=True)
class TrunkReservationSearch:
    """Searches over the limits of classes with the given loads and targets."""

    loads: Sequence[float]  # in erlangs
    tolerated_rejections: Sequence[float]  # the targets including their tolerance; 1 or more for no target
    buffer: int = 0
    budget: Budget = UNLIMITED_BUDGET

    def compute_rejection(self, limits: Limits, servers: int | None = None) -> list[float]:
        """Return each class's rejection probability. `servers` matters only with a buffer."""
        if not self.buffer:
            return compute_tails(self.loads, limits)
        return compute_tails(
            self.loads, [limit + self.buffer for limit in limits], max(limits) if servers is None else servers
        )

    def find_violations(self, limits: Limits, servers: int | None = None) -> list[int]:
        """Return the indices of the classes that miss their targets."""
        return [
            i for i, share in enumerate(self.compute_rejection(limits, servers)) if share > self.tolerated_rejections[i]
        ]

    def compute_min_busy_servers(self) -> int:
        """Return a lower bound on the mean number of busy servers in a valid plan."""
        return int(
            sum(load * max(0.0, 1 - target) for load, target in zip(self.loads, self.tolerated_rejections, strict=True))
        )

    def compute_limit_bounds(self, count_servers: Callable[[float, float], int] = compute_carried_servers) -> Limits:
        """Return limits at or below those of every valid plan.

        Among the classes whose targets are at most t, the one with the lowest limit is rejected at least as often
        as if they were alone and all had that limit. Each therefore needs `count_servers(joint load, t)`.
        """
        order = sorted(range(len(self.loads)), key=self.tolerated_rejections.__getitem__)
        joint_load = 0.0
        required = []
        for i in order:
            joint_load += self.loads[i]
            required.append(count_servers(joint_load, self.tolerated_rejections[i]) - self.buffer)
        limits = [0] * len(order)
        running_max = 0
        for i in reversed(order):
            running_max = max(running_max, required.pop())
            limits[i] = running_max
        return limits

    def find_limits_for_reservations(self, reserved: Limits) -> Limits:
        """Return the valid limits on the fewest servers that withhold `reserved` servers from each class."""

        def build_limits(servers: int) -> Limits:
            return [servers - reserve for reserve in reserved]

        min_servers = max(*reserved, self.compute_min_busy_servers())
        return build_limits(find_first_true(lambda count: not self.find_violations(build_limits(count)), min_servers))

    def find_min_server_limits(self) -> Limits:
        """Return valid limits on the fewest servers."""
        servers = self.compute_unreserved_servers() + 1 if self.buffer else 0  # one extra, against rounding
        limits = self.find_min_limits(servers or None)
        assert limits is not None
        if not self.buffer:
            return limits
        # With a buffer, the number of servers is a parameter of the chain, so it is found by bisection. Fewer
        # servers need limits that are no lower, so the last solution is a warm start.
        low = self.compute_min_busy_servers()
        while low < servers:
            middle = (low + servers) // 2
            if (candidate := self.find_min_limits(middle, limits)) is None:
                low = middle + 1
            else:
                servers = middle
                limits = candidate
        return shift_limits(limits, servers)

    def compute_unreserved_servers(self) -> int:
        """Return the fewest servers that meet the targets with no reservation."""
        return compute_erlang_servers(sum(self.loads), min(self.tolerated_rejections), self.buffer)

    def is_feasible(self, servers: int) -> bool:
        """Return whether some limits on `servers` meet every target."""
        return self.find_min_limits(servers) is not None

    def find_limits_for_servers(self, servers: int) -> Limits | None:
        """Return valid limits of which the largest is `servers`, or None if there are none."""
        limits = self.find_min_limits(servers)
        return None if limits is None else shift_limits(limits, servers)

    def find_min_limits(self, servers: int | None = None, start: Limits | None = None) -> Limits | None:
        """Return the minimal valid limits at or above `start`, or None if one of them would exceed `servers`.

        Incrementing the limit of each class that misses its target converges, but slowly, so this is a galloping
        search. A step of `strides` is accepted if each class that took it then misses its target. By lemmas 1 and 2,
        if the step passed the minimal limits, the class that overshot the most would never miss.
        """
        limits = self.compute_limit_bounds()
        max_limit = math.inf if servers is None else servers
        if start is not None:
            limits = list(map(max, limits, start))
        distance = self.compute_min_busy_servers() - max(limits)
        strides = [(1 << distance.bit_length()) // 2 if distance > 0 and limit else 0 for limit in limits]
        if self.compute_min_busy_servers() > max_limit:
            return None
        while max(limits) <= max_limit:
            trial = [limit + stride for limit, stride in zip(limits, strides, strict=True)]
            unconfirmed = {i for i, stride in enumerate(strides) if stride}
            raised = set[int]()
            for _ in range(len(limits) + 2):
                self.budget.check()
                violations = self.find_violations(trial, servers)
                for i in violations:
                    trial[i] += 1
                raised.update(violations)
                if not violations or unconfirmed <= raised:
                    break
            if not raised and not unconfirmed:
                return limits
            if unconfirmed <= raised:
                limits = trial
                for i in raised:
                    strides[i] = 2 * strides[i] or 1
            else:
                for i in unconfirmed - raised:
                    strides[i] //= 2
        return None

    def find_reservation_range(self, servers: int) -> tuple[Limits, Limits] | None:
        """Return each class's minimum and maximum reservation in valid plans that give the strictest class all servers.

        Return None if there is no valid plan on `servers`.
        """
        classes = range(len(self.loads))
        strictest = min(classes, key=self.tolerated_rejections.__getitem__)
        min_limits = self.find_min_limits(servers, [servers if i == strictest else 0 for i in classes])
        if min_limits is None:
            return None

        def find_min_reservation(i: int) -> int:
            def is_attainable(reserve: int) -> bool:
                start = [*min_limits[:i], max(min_limits[i], servers - reserve), *min_limits[i + 1 :]]
                return self.find_min_limits(servers, start) is not None

            return find_first_true(is_attainable, 0)

        return [find_min_reservation(i) for i in classes], [servers - limit for limit in min_limits]

    def maximize_untargeted_limits(self, limits: Limits) -> Limits:
        """Raise the limits of the classes without a target as far as the other targets allow. `limits` are valid."""
        if max(self.tolerated_rejections) < 1:
            return limits

        def raise_limits(reserve: int) -> Limits:
            raised_limit = max(limits) - reserve
            pairs = zip(limits, self.tolerated_rejections, strict=True)
            return [max(limit, raised_limit) if target >= 1 else limit for limit, target in pairs]

        return raise_limits(find_first_true(lambda reserve: not self.find_violations(raise_limits(reserve)), 0))


def shift_limits(limits: Limits, servers: int) -> Limits:
    """Return the same reservations on more `servers`. By lemma 2 they meet every target that `limits` meet."""
    shift = servers - max(limits)
    return [limit + shift for limit in limits]
