"""The online schedulers as methods: `fifo`, `gi-fifo`, `rpca` and `online`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from slaplan.core.budget import TimeLimitExceeded
from slaplan.core.settings import NonNegative
from slaplan.heuristics.leases.online import BookingScheduler
from slaplan.heuristics.leases.queues import FifoQueue, GiFifoQueue, Queue, Ranking, RpcaQueue
from slaplan.heuristics.leases.simulation import SchedulerOptions, Simulation
from slaplan.methods.run import Run
from slaplan.problems.leases import Leases
from slaplan.problems.leases.offers import MAX_CONFIGURATIONS
from slaplan.problems.leases.plan import STOPPED_REASON, Plan

DEFAULT_SAMPLE_SECONDS = 300.0

Scheduler = Simulation | BookingScheduler


def run_fifo(problem: Leases, run: Run[Plan], *, options: SchedulerOptions) -> None:
    """Simulate the sites with first-in, first-out queues."""
    _simulate_queues(problem, run, FifoQueue, options)


def run_gi_fifo(problem: Leases, run: Run[Plan], *, options: SchedulerOptions) -> None:
    """Simulate the sites with gi-FIFO queues."""
    _simulate_queues(problem, run, GiFifoQueue, options)


def run_rpca(
    problem: Leases, run: Run[Plan], *, sample_seconds: NonNegative = DEFAULT_SAMPLE_SECONDS, options: SchedulerOptions
) -> None:
    """Simulate the sites with RPCA queues, whose sample period lasts `sample_seconds`."""
    _simulate_queues(problem, run, partial(RpcaQueue, sample_seconds=sample_seconds), options)


def run_online(problem: Leases, run: Run[Plan], *, effort: Annotated[float, Field(ge=0, le=1000)] = 1.0) -> None:
    """Book each lease on arrival, with an amount of reoptimisation that `effort` scales."""
    run_scheduler(problem, run, lambda: BookingScheduler(problem, effort, run.budget))


def run_scheduler(problem: Leases, run: Run[Plan], create_scheduler: Callable[[], Scheduler]) -> None:
    """Offer the scheduler's plan. After a timeout or an interrupt, the plan refuses the unprocessed leases."""
    scheduler = None
    try:
        run.budget.check()
        scheduler = create_scheduler()
        scheduler.schedule_leases(run.budget)
    except (TimeLimitExceeded, KeyboardInterrupt):
        run.add_note(
            f"{run.method} was stopped before it had scheduled every lease, and refuses the rest. Give it longer."
        )
        plan = scheduler.build_plan() if scheduler else problem.build_plan({}, STOPPED_REASON)
        run.mark_cut_off(plan)
        run.offer(plan)
        raise
    run.offer(scheduler.build_plan())


def get_unsupported_reason(problem: Leases) -> str | None:
    """Return why the methods that enumerate all offers cannot take `problem`, or None if they can."""
    configuration_count = int(problem.configurations.count.sum())
    if configuration_count <= MAX_CONFIGURATIONS:
        return None
    return (
        f"the leases can be served in {configuration_count:,} ways, more than the limit of {MAX_CONFIGURATIONS:,}. "
        "Use the method rpca; or lower flexibility or rules.memory_steps, or round the nodes' speeds."
    )


def _simulate_queues(
    problem: Leases, run: Run[Plan], create_queue: Callable[[Ranking], Queue], options: SchedulerOptions
) -> None:
    run_scheduler(problem, run, lambda: Simulation(problem, partial(create_queue, Ranking(problem)), options))
