"""The `search` method, whose stages `exact` and `auto` share: construction, the Lagrangian bound and annealing."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.garbage_collection import pause_garbage_collection
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.heuristics.leases.online import BookingScheduler
from slaplan.heuristics.leases.search import Annealer
from slaplan.methods.leases.heuristic import Scheduler
from slaplan.methods.run import Run
from slaplan.problems.leases import Leases
from slaplan.problems.leases.bounds import iterate_lagrangian_bounds
from slaplan.problems.leases.plan import Plan

MIN_LEASES_TO_REOPTIMIZE = 10_000  # from this size, annealing may not reach the plan of `online`, so it starts there
MAX_SUBGRADIENT_STEPS = 500
MAX_RELAXATION_OFFERS = 2_000_000  # about 1 GB
RELAXATION_SECONDS_PER_OFFER = 5e-6  # the Lagrangian bound is skipped with less time than this
BOUND_TIME_FRACTION = 0.25
EVALUATION_SECONDS_PER_LEASE = 1e-5  # an estimate of the time to build and evaluate a plan
MIN_OFFER_INTERVAL_SECONDS = 0.5
EVALUATIONS_PER_OFFER_INTERVAL = 20  # limits evaluation to about 5% of the search time


def run_search(problem: Leases, run: Run[Plan]) -> None:
    """Anneal the cheaper of the constructed plan and the initial plan until the budget ends."""
    construct_plan_and_bound(problem, run)
    anneal_plan(problem, run, run.budget)


def offer_complete_schedule(run: Run[Plan], scheduler: Scheduler) -> None:
    """Offer the scheduler's complete plan. A timeout leaves no plan, as a truncated one refuses the later leases."""
    try:
        scheduler.schedule_leases(run.budget)
    except KeyboardInterrupt:
        run.offer(scheduler.build_plan())
        raise
    run.offer(scheduler.build_plan())


def construct_plan_and_bound(problem: Leases, run: Run[Plan]) -> None:
    """Offer a greedy plan, and report the Lagrangian bound if there is time and memory for it."""
    effort = 1.0 if len(problem.requests) >= MIN_LEASES_TO_REOPTIMIZE else 0.0
    with run.stage("construction"), pause_garbage_collection():
        offer_complete_schedule(run, BookingScheduler(problem, effort, run.budget, is_paced=True))
    offer_count = len(problem.offers)
    has_time = run.budget.remaining >= RELAXATION_SECONDS_PER_OFFER * offer_count
    if not run.is_solved and offer_count <= MAX_RELAXATION_OFFERS and has_time:
        with run.stage("lagrangian-bound"):
            _report_lagrangian_bound(problem, run, run.budget.allocate_fraction(BOUND_TIME_FRACTION))


def _report_lagrangian_bound(problem: Leases, run: Run[Plan], budget: Budget) -> None:
    best_bound = 0.0
    bounds = iterate_lagrangian_bounds(problem, problem.offers, run.cost or 0.0, budget)
    try:
        with suppress(TimeLimitExceeded):
            for bound in islice(bounds, MAX_SUBGRADIENT_STEPS):
                best_bound = max(best_bound, bound)
    finally:
        run.prove(best_bound)


def anneal_plan(problem: Leases, run: Run[Plan], budget: Budget, max_steps: float = math.inf) -> None:
    """Improve the run's best plan by simulated annealing. The budget's iteration limit replaces `max_steps`."""
    evaluation_seconds = EVALUATION_SECONDS_PER_LEASE * len(problem.requests)
    if run.is_solved or budget.remaining <= 2 * evaluation_seconds:
        return
    budget = replace(budget, deadline=budget.deadline - evaluation_seconds)
    step_count = max_steps if budget.iterations is None else budget.iterations
    saving_to_optimality = (run.cost or 0.0) * (1 - OPTIMALITY_GAP) - (run.bound or 0.0)
    offer_interval = MIN_OFFER_INTERVAL_SECONDS + EVALUATIONS_PER_OFFER_INTERVAL * evaluation_seconds
    with run.stage("annealing"), suppress(TimeLimitExceeded):
        annealer = Annealer(problem, problem.rebind_plan(run.require_plan()), budget)
        last_offer_time = time.monotonic()
        try:
            for saving in annealer.iterate_savings(budget, step_count):
                if saving >= saving_to_optimality:
                    break
                if time.monotonic() - last_offer_time > offer_interval:
                    run.offer(annealer.build_best_plan())
                    last_offer_time = time.monotonic()
        finally:
            run.offer(annealer.build_best_plan())
