"""`auto`: the exact method where the pool allows it, preceded by `search` where it may not finish."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from slaplan.core.budget import TimeLimitExceeded
from slaplan.core.errors import HeuristicFailedError
from slaplan.formulations.scaling.blocks import has_several_blocks
from slaplan.methods.run import Run
from slaplan.methods.scaling import exact, milp
from slaplan.methods.scaling.exact import ARCS_PER_SECOND
from slaplan.methods.scaling.level_ranges import narrow_levels
from slaplan.methods.scaling.search import iterate_search_rounds, limit_time, search_corridors, search_shortlists
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.instance import count_steps
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.timeline import Timeline

SEARCH_TIME_SHARE = 0.25
COARSE_STEPS = 8000
MIN_COARSENING = 8  # steps in one coarse step
COARSE_SECONDS = 0.5  # the most by which the coarse plan may exceed the time limit


def solve_auto(problem: Scaling, run: Run[Plan]) -> None:
    """Choose between `exact`, `milp` and `search` by the size of the pool and the time limit."""
    try:
        _run_stages(problem, run)
    except TimeLimitExceeded:
        if has_several_blocks(problem) and (run.plan is None or run.cut_off):
            with run.stage("coarse"):
                _offer_coarse_plan(problem, run)
        raise


def _offer_coarse_plan(problem: Scaling, run: Run[Plan]) -> None:
    """Offer a plan for longer steps, each at its peak load, because an interrupted DP yields no plan."""
    timeline = problem.timeline
    step = problem.cluster.step * max(problem.steps // COARSE_STEPS, MIN_COARSENING)
    edges = np.arange(count_steps(timeline.end, step) + 1) * step
    segments = timeline.find_segments(edges[:-1])
    coarse_timeline = Timeline(edges, np.maximum.reduceat(timeline.load, segments), timeline.prices[segments])
    coarse_problem = problem.copy_with(timeline=coarse_timeline, cluster=replace(problem.cluster, step=step))
    coarse_run = Run(coarse_problem, replace(run.budget, deadline=time.monotonic() + COARSE_SECONDS), "coarse")
    with suppress(TimeLimitExceeded, HeuristicFailedError):
        next(iterate_search_rounds(coarse_problem, coarse_run), None)
    if coarse_run.plan is not None:
        run.mark_cut_off(coarse_run.plan)
        run.offer(coarse_run.plan)


def _run_stages(problem: Scaling, run: Run[Plan]) -> None:
    if not exact.get_size_objection(problem):
        if exact.estimate_arc_count(problem) > ARCS_PER_SECOND * run.budget.remaining:
            _run_preliminary_search(problem, run)
        if problem.coverage is not None and not problem.coverage.is_exact and has_several_blocks(problem):
            with run.stage("levels"):
                problem = narrow_levels(problem, run)
        exact.solve_exact(problem, run)
    elif milp.should_solve_compact(problem, run.budget):
        _run_preliminary_search(problem, run)
        if not run.is_solved:
            with run.stage("milp"):
                milp.solve_milp(problem, run)
    else:
        run.add_note("The pool is too large for a proof, so the plan is that of search, with a per-instant bound.")
        with run.stage("search"):
            search_shortlists(problem, run)
        if run.budget.iterations is None:
            with run.stage("corridor"):
                search_corridors(problem, run)


def _run_preliminary_search(problem: Scaling, run: Run[Plan]) -> None:
    """Run two rounds of `search`. The first may use the entire budget, because an interrupted DP yields no plan."""
    rounds = iterate_search_rounds(problem, run)
    with run.stage("search"):
        next(rounds, None)
        with limit_time(run, SEARCH_TIME_SHARE):
            next(rounds, None)
