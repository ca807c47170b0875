"""The methods `exact`, which runs CP-SAT in a separate process, and `milp`, with the size limits of their models."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.errors import InputError
from slaplan.core.processes import Job
from slaplan.formulations.leases.grid import build_grid, decode_plan, encode_plan
from slaplan.formulations.leases.intervals import Progress
from slaplan.formulations.leases.stages import (
    FINE_TIME_RATIO,
    MAX_PROVABLE_LEASES,
    can_solve_relaxation,
    prove_bound,
    solve_schedule,
)
from slaplan.formulations.solver.solving import GRACE_SECONDS
from slaplan.methods.leases import heuristic
from slaplan.methods.leases.search import anneal_plan, construct_plan_and_bound
from slaplan.methods.models import solve_formulation
from slaplan.methods.run import Run
from slaplan.problems.leases import Leases
from slaplan.problems.leases.offers import Configurations
from slaplan.problems.leases.plan import Plan

if TYPE_CHECKING:
    from slaplan.formulations.pyomo_bridge import Formulation

MAX_LEASES = 2_000
MAX_INTERVALS = 200_000
MAX_MILP_ROWS = 1_000_000
MAX_MILP_CONFIGURATIONS = 100_000
MILP_BUILD_FRACTION = 0.5  # compiling takes about as long as building, and cannot be interrupted
ANNEALING_TIME_FRACTION = 0.2
PARALLEL_ANNEALING_TIME_FRACTION = 0.9
ANNEALING_STEPS_PER_LEASE = 15
POLL_SECONDS = 0.05


def run_exact(problem: Leases, run: Run[Plan]) -> None:
    """Anneal briefly for a warm start, then run the solvers until there is a proof or the time limit ends."""
    construct_plan_and_bound(problem, run)
    annealing_budget = run.budget.allocate_fraction(ANNEALING_TIME_FRACTION)
    anneal_plan(problem, run, annealing_budget, ANNEALING_STEPS_PER_LEASE * len(problem.requests))
    solve_interval_model(problem, run)


def solve_interval_model(problem: Leases, run: Run[Plan]) -> None:
    """Run the solvers from the run's best plan for the rest of the budget."""
    budget = run.budget
    if run.is_solved or budget.expired:
        return
    grid = build_grid(problem)

    def record_progress(progress: Progress) -> None:
        schedule, bound = progress
        if schedule is not None:
            run.offer(decode_plan(problem, grid, schedule))
        run.prove(bound)

    def record_bound(bound: float) -> None:
        run.prove(bound, stage="cutting-planes")

    with run.stage("cp-sat"), ExitStack() as stack:
        if not grid.leases:
            run.offer(decode_plan(problem, grid, {}))
            return
        start = dict(encode_plan(problem, grid, problem.rebind_plan(run.require_plan())))
        job = stack.enter_context(Job(solve_schedule, grid, start, budget, on_report=record_progress))
        bound_job = None
        if budget.threads > 1 and len(grid.leases) > MAX_PROVABLE_LEASES:  # the search leaves a core idle
            if can_solve_relaxation(grid, budget.allocate_fraction(1 / FINE_TIME_RATIO)):
                bound_job = stack.enter_context(Job(prove_bound, grid, budget, on_report=record_bound))
            elif can_solve_relaxation(grid, budget):
                anneal_plan(problem, run, budget.allocate_fraction(PARALLEL_ANNEALING_TIME_FRACTION))
        while not run.is_solved and time.monotonic() < budget.deadline + GRACE_SECONDS:
            is_done = job.wait(time.monotonic() + POLL_SECONDS)
            if bound_job:
                bound_job.wait()
            if is_done:
                break


def get_unsupported_reason(problem: Leases) -> str | None:
    """Return why the interval model of `problem` is too large, or None if it is not."""
    lease_count = len(problem.requests)
    fleet = problem.fleet
    if lease_count <= MAX_LEASES and not heuristic.get_unsupported_reason(problem):
        max_machines = np.minimum(problem.requests.machines[:, None], fleet.slots)
        max_memory_sizes = problem.rules.memory_steps + 2  # with the request, and the minimum that can run
        if max_machines[problem.eligible(np.arange(lease_count))].sum() * max_memory_sizes <= MAX_INTERVALS:
            return None
    return f"the model of {lease_count:,} leases on {len(fleet):,} nodes is too large to solve. Use the method auto."


def run_milp(problem: Leases, run: Run[Plan]) -> None:
    """Solve the MILP, starting from the greedy plan."""
    construct_plan_and_bound(problem, run)
    if run.is_solved:
        return
    from slaplan.formulations.leases import milp

    with run.stage("milp"):
        solve_formulation(milp.build_formulation(problem, run.budget.allocate_fraction(MILP_BUILD_FRACTION)), run)


def get_milp_unsupported_reason(problem: Leases) -> str | None:
    """Return why the MILP of `problem` is too large, or None if it is not."""
    requests = problem.requests
    arrivals_before_deadline = np.searchsorted(np.sort(requests.arrival), requests.latest_start + requests.duration)
    overlapping_pair_count = max(2 * int(arrivals_before_deadline.sum()) - len(requests) ** 2, len(requests))
    if (row_count := 2 * overlapping_pair_count * (len(problem.fleet) + 1)) > MAX_MILP_ROWS:
        size = f"up to {row_count:,} constraints, and the limit is {MAX_MILP_ROWS:,}"
    elif len(requests) > MAX_LEASES:
        size = f"{len(requests):,} leases, and the limit is {MAX_LEASES:,}"
    elif (count := int(Configurations(problem, (), includes_unprofitable=True).count.sum())) > MAX_MILP_CONFIGURATIONS:
        size = f"{count:,} configurations, and the limit is {MAX_MILP_CONFIGURATIONS:,}"
    else:
        return None
    return (
        f"the MILP of {len(requests):,} leases on {len(problem.fleet):,} nodes is too large to build: it has {size}. "
        "Take a shorter period, or solve with the method auto."
    )


def build_formulation(problem: Leases) -> "Formulation":
    """Build the MILP for any objective, or raise `InputError` if it would be too large."""
    if reason := get_milp_unsupported_reason(problem):
        raise InputError(f"There is no model: {reason}")
    from slaplan.formulations.leases import milp

    return milp.build_formulation(problem, Budget(), is_general=True)
