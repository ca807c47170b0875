"""Conversion of a user's admission policy, `admit(request_class, busy, servers)`, to the equivalent limits.

A policy that admits each class below a threshold of busy servers is a plan, so it is priced exactly, not simulated.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import NoReturn

import numpy as np

from slaplan.core.errors import Fault, InputError, UnsupportedProblemError
from slaplan.heuristics.policy_adapter import instantiate_policy
from slaplan.methods.run import Run
from slaplan.problems.reservation import bounds
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation
from slaplan.problems.reservation.trunk_reservation import find_first_true

MAX_POLICY_CALLS = 10**8  # classes × servers, as the policy is called for each combination
CALLS_PER_BATCH = 1_000  # between two checks of the deadline
DETERMINISM_CHECK_COUNT = 200  # repeated calls on each side of a threshold, which detect a random policy
GRID_SIZE = 500  # the server counts that are priced before the grid is refined
MAX_SERVER_FACTOR = 4  # with EXTRA_SERVERS, limits the servers relative to the plan with no reservation
EXTRA_SERVERS = 100


class RequestClass(str):
    """A class's name, as an admission policy receives it, with the class's row as attributes.

    Attributes
    ----------
    rank
        The position by target, from 0 for the strictest. Among equal targets, a higher rejection cost comes first.
    arrival_rate, service_time, rejection_cost
        The values of those columns.
    max_rejection
        The target, or 1 if the class has none.
    """

    rank: int
    arrival_rate: float
    service_time: float
    max_rejection: float
    rejection_cost: float


def run_user_policy(problem: Reservation, run: Run[Plan], policy: Callable[..., object], /, **options: object) -> None:
    """Offer the policy's limits on the scenario's servers, or else on the number with the lowest cost."""
    if problem.exclusive:
        message = (
            "An admission rule cannot be priced with exclusive = true, where admission depends on which class holds "
            "the servers."
        )
        remedy = "Leave that key out, or write an offline method that returns limits."
        raise UnsupportedProblemError(Fault(message, key="exclusive", remedy=remedy))
    max_servers = min(problem.max_servers, MAX_POLICY_CALLS // len(problem.names))
    baseline_servers = bounds.compute_shared_servers(problem) if problem.servers is None else problem.servers
    if baseline_servers > max_servers:
        message = (
            "An admission rule is called for each class at each number of busy servers, "
            f"at most {MAX_POLICY_CALLS:,} times, and {baseline_servers:,} servers need more calls."
        )
        remedy = "Write an offline method that returns limits, or use search."
        raise UnsupportedProblemError(Fault(message, remedy=remedy))
    evaluator = _PolicyEvaluator(
        problem, run, instantiate_policy(policy, options, ("request_class", "busy", "servers"))
    )
    if problem.servers is None:
        _optimize_servers(
            problem,
            run,
            evaluator,
            baseline_servers,
            min(max_servers, MAX_SERVER_FACTOR * baseline_servers + EXTRA_SERVERS),
        )
    else:
        evaluator.offer_plan(problem.servers)


def _optimize_servers(
    problem: Reservation, run: Run[Plan], evaluator: "_PolicyEvaluator", baseline_servers: int, max_servers: int
) -> None:
    """Search the server counts on a refining grid, as a policy's cost need not be unimodal in them."""
    compute_cost = cache(evaluator.compute_cost)
    best_servers = find_first_true(
        lambda servers: servers > max_servers or compute_cost(servers) < math.inf, problem.min_servers
    )
    if best_servers > max_servers and compute_cost(best_servers := baseline_servers) == math.inf:
        evaluator.offer_plan(baseline_servers)
        run.add_note(f"The rule missed a target with each number of servers that was tried, up to {max_servers:,}.")
        return
    evaluator.offer_plan(offered_servers := best_servers)
    counts = bounds.compute_server_range(problem, compute_cost(best_servers))
    counts = range(counts.start, min(counts.stop, max_servers + 1))
    while counts:
        step = math.ceil(len(counts) / GRID_SIZE)
        for servers in sorted(counts[::step], key=lambda servers: abs(servers - offered_servers)):
            if bounds.compute_bound_at(problem, servers) < compute_cost(best_servers) and compute_cost(
                servers
            ) < compute_cost(best_servers):
                best_servers = servers
                if not problem.is_birth_death:  # pricing is slow in the variants, so a timeout is likely
                    evaluator.offer_plan(best_servers)
        counts = range(max(counts.start, best_servers - step), min(counts.stop, best_servers + step) if step > 1 else 0)
    if best_servers != offered_servers:
        evaluator.offer_plan(best_servers)


def _build_request_classes(problem: Reservation) -> list[RequestClass]:
    classes = [RequestClass(name) for name in problem.names]
    order = sorted(
        range(len(classes)), key=lambda i: (problem.max_rejection[i], -problem.rejection_cost[i], classes[i])
    )
    for rank, i in enumerate(order):
        classes[i].rank = rank
        classes[i].arrival_rate = float(problem.arrival_rate[i])
        classes[i].service_time = float(problem.service_time[i])
        classes[i].max_rejection = float(problem.max_rejection[i])
        classes[i].rejection_cost = float(problem.rejection_cost[i])
    return classes


class _PolicyEvaluator:
    """Derives limits from a policy. With a buffer, the policy's `busy` and `servers` include the buffer."""

    def __init__(self, problem: Reservation, run: Run[Plan], admit: Callable[..., object]) -> None:
        self.problem = problem
        self.run = run
        self.admit = admit
        self.classes = _build_request_classes(problem)

    def compute_cost(self, servers: int) -> float:
        """Return the cost, or infinity if a target is missed, assuming that the policy has thresholds."""
        self.run.budget.check()
        limits = self._find_limits(servers)
        return (
            float(self.problem.price_limits(limits)) if self._is_compatible_with_buffer(limits, servers) else math.inf
        )

    def offer_plan(self, servers: int) -> None:
        """Verify that the policy has a threshold for each class on `servers`, and offer those limits."""
        limits = self._find_limits(servers)
        capacity = servers + self.problem.buffer
        for request_class, limit in zip(self.classes, limits, strict=True):
            self._verify_threshold(request_class, limit + self.problem.buffer, capacity)
        if not self._is_compatible_with_buffer(limits, servers):
            raise InputError(
                f"The rule cannot be priced on {servers:,} servers with a buffer of {self.problem.buffer:,}: it must "
                f"admit every class while busy is under {self.problem.buffer:,}, and one while any place is free."
            )
        self.run.offer(self.problem.plan_of(limits))

    def _is_compatible_with_buffer(self, limits: list[int], servers: int) -> bool:
        return not self.problem.buffer or (min(limits) >= 0 and max(limits) == servers)

    def _find_limits(self, servers: int) -> list[int]:
        capacity = servers + self.problem.buffer

        def find_threshold(request_class: RequestClass) -> int:
            return bisect_left(
                range(capacity), True, key=lambda busy: not self._is_admitted(request_class, busy, capacity)
            )

        return [find_threshold(request_class) - self.problem.buffer for request_class in self.classes]

    def _is_admitted(self, request_class: RequestClass, busy: int, capacity: int) -> bool:
        return _parse_decision(self.admit(request_class, busy, capacity), request_class, busy)

    def _verify_threshold(self, request_class: RequestClass, threshold: int, capacity: int) -> None:
        for states, expected in (range(threshold, capacity), False), (range(threshold)[::-1], True):
            batches = (states[start : start + CALLS_PER_BATCH] for start in range(0, len(states), CALLS_PER_BATCH))
            for batch in chain(batches, [[*states[:1]] * DETERMINISM_CHECK_COUNT]):
                self.run.budget.check()
                for busy in batch:
                    decision = self.admit(request_class, busy, capacity)
                    if decision is not expected and _parse_decision(decision, request_class, busy) != expected:
                        _raise_non_threshold_error(request_class, busy, threshold, capacity)


def _parse_decision(decision: object, request_class: RequestClass, busy: int) -> bool:
    if isinstance(decision, int | np.bool_ | np.integer) and decision in (0, 1):
        return bool(decision)
    raise InputError(
        f"The rule returned {decision!r:.60} for {request_class!r} with {busy:,} busy. It must return True or False."
    )


def _raise_non_threshold_error(request_class: RequestClass, busy: int, threshold: int, capacity: int) -> NoReturn:
    """Report that the decision at `busy` contradicts the one that bisection found next to `threshold`."""
    rejected = min(busy, threshold)
    admitted = threshold - 1 if busy < threshold else busy
    raise UnsupportedProblemError(
        f"The rule cannot be priced: with servers = {capacity:,} it rejected {request_class!r} at busy = {rejected:,}, "
        f"yet admitted it at busy = {admitted:,}. It must admit each class below some number of busy servers and "
        "reject it from there on, with no chance and no memory."
    )
