"""Narrows the allowed commitment levels of a long workload by Lagrangian cuts, ahead of branch and bound."""

from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.problem import TOLERANCE
from slaplan.methods.run import Run
from slaplan.methods.scaling import exact
from slaplan.methods.scaling.lagrangian import RestrictedRun
from slaplan.methods.scaling.level_cuts import compute_level_cuts
from slaplan.problems.commitments.terms import LevelCut
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.evaluator import choose_coverage
from slaplan.problems.scaling.instant_model import InstantModel
from slaplan.problems.scaling.plan import Plan

MAX_ROUNDS = 3
MIXTURE_COUNT = 201  # convex combinations of each pair of cuts


def narrow_levels(problem: Scaling, run: Run[Plan]) -> Scaling:
    """Solve at a few fixed levels, and return `problem` without the levels at which no plan beats the run's best."""
    assert problem.commitments is not None and problem.coverage is not None
    lower = problem.coverage.min_level
    upper = problem.coverage.max_level
    levels = problem.commitments.choose_levels(InstantModel(problem).estimate_spend().curves)
    cuts: list[LevelCut] = []
    for _ in range(MAX_ROUNDS):
        fixed_problem = problem.with_levels(levels)
        exact.solve_relaxation(fixed_problem, RestrictedRun.from_parent(run, -np.inf))
        if run.plan is None:
            return problem
        cuts += compute_level_cuts(fixed_problem, run.plan, run.budget)
        intercepts, slopes = _mix_cuts(cuts)
        run.prove(float((intercepts + np.minimum(slopes * lower, slopes * upper).sum(axis=1)).max()))
        coverage = choose_coverage(problem, problem.align_plan(run.plan))
        assert coverage is not None
        is_stable = np.allclose(coverage.min_level, levels, rtol=TOLERANCE, atol=0.0)
        levels = coverage.min_level
        if is_stable:
            break
    assert run.cost is not None
    # A cut's minimum over the allowed levels is at a corner, from which each level may move only so far.
    margins = run.cost * (1 + TOLERANCE) - intercepts - np.minimum(slopes * lower, slopes * upper).sum(axis=1)
    distances = np.divide(margins[:, None], np.abs(slopes), out=np.zeros_like(slopes), where=slopes != 0)
    min_level = (upper - distances).max(axis=0, where=slopes < 0, initial=0.0).clip(lower, levels)
    max_level = (lower + distances).min(axis=0, where=slopes > 0, initial=np.inf).clip(levels, upper)
    return problem.copy_with(commitments=replace(problem.commitments, min_level=min_level, max_level=max_level))


def _mix_cuts(cuts: list[LevelCut]) -> tuple[Floats, Floats]:
    """Return the intercepts and the (cuts, commitments) slopes of convex combinations of pairs of `cuts`."""
    rows = np.array([[cut.intercept, *cut.slope] for cut in cuts])
    shares = np.linspace(0, 1, MIXTURE_COUNT)[:, None, None, None]
    mixtures = (shares * rows[:, None] + (1 - shares) * rows).reshape(-1, rows.shape[1])
    return mixtures[:, 0], mixtures[:, 1:]
