"""Lagrangian cuts: lower bounds on a problem's cost that are linear in its commitment levels.

For any price factor f(t) from 0 to 1, `max(0, s(t) - c) >= f(t) * (s(t) - c)`. The optimum without commitments, at
prices times f, is therefore the intercept of a cut, and the paid hours less the integral of f are its slope.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import CANCELLATION_MARGIN, TOLERANCE
from slaplan.formulations.scaling.blocks import has_several_blocks
from slaplan.methods.run import Run
from slaplan.methods.scaling import exact
from slaplan.problems.commitments.terms import LevelCut
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.evaluator import expand_plan
from slaplan.problems.scaling.instant_model import InstantModel
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.spend import list_spend_periods
from slaplan.problems.scaling.timeline import Timeline

MAX_TIME_RATIO = 2  # of the conservative estimate to the time left, up to which dynamic programming is tried
SPEND_TOLERANCE = 1e-9  # relative


def compute_level_cuts(problem: Scaling, plan: Plan, budget: Budget) -> list[LevelCut]:
    """Return a cut for each side of the fixed levels: by dynamic programming within `budget`, or else per instant."""
    excess_shares = _compute_excess_shares(problem, problem.align_plan(plan))
    solve_seconds = exact.estimate_arc_count(problem) / exact.ARCS_PER_SECOND
    cuts = []
    model = InstantModel(problem)
    for factors in model.compute_price_factors():
        cut = None
        if solve_seconds <= MAX_TIME_RATIO * budget.remaining and not exact.get_size_objection(problem):
            cut = _compute_path_cut(problem, np.maximum(factors, excess_shares), model.multiplier, budget)
        cuts.append(cut or _compute_instant_cut(problem, factors))
    return cuts


def _compute_excess_shares(problem: Scaling, plan: Plan) -> Floats:
    """Return the (segments, commitments) share of the time in which the spend of `plan` exceeds the level."""
    assert problem.coverage is not None
    start, seconds, spend = list_spend_periods(problem, *expand_plan(problem, plan))
    is_exceeded = spend > problem.coverage.min_level * (1 + SPEND_TOLERANCE)
    timeline = problem.timeline
    totals = [np.interp(timeline.edges, start + seconds, np.cumsum(seconds * mask)) for mask in is_exceeded.T]
    return (np.diff(totals) / timeline.seconds).T.clip(0, 1)


def _relax_commitments(problem: Scaling, timeline: Timeline, factors: Floats) -> tuple[Scaling, Floats]:
    """Return the problem at (segments, commitments) price `factors` on `timeline`, and the slope of its cut.

    It has no `limits.budget`, which only weakens the cut.
    """
    assert problem.commitments is not None and problem.coverage is not None
    timeline = replace(timeline, prices=problem.coverage.scale_prices(timeline.prices, factors))
    limits = problem.limits.model_copy(update={"budget": None})
    slope = problem.commitments.paid_hours - timeline.seconds @ factors / 3600
    return problem.copy_with(timeline=timeline, limits=limits, commitments=None), slope


def _compute_path_cut(problem: Scaling, factors: Floats, multiplier: float, budget: Budget) -> LevelCut | None:
    """Return the cut of `factors` by dynamic programming, or None if that does not finish.

    A long workload whose only limit is the SLO is solved once, at the estimated `multiplier` of that limit.
    """
    relaxed, slope = _relax_commitments(problem, problem.timeline, factors)
    if exact.get_size_objection(relaxed):
        return None
    if not relaxed.metric_limits or (list(relaxed.metric_limits) == ["violations"] and has_several_blocks(problem)):
        with suppress(TimeLimitExceeded):
            value = exact.compute_unconstrained_bound(relaxed, Weights(violations=multiplier), budget)
            offset = multiplier * relaxed.metric_limits.get("violations", 0.0) * (1 + TOLERANCE)
            return LevelCut(value * (1 - CANCELLATION_MARGIN) - offset, slope)
        return None
    run = Run(relaxed, budget, "level cut")
    run.prove(relaxed.compute_lower_bound())
    with suppress(TimeLimitExceeded):
        exact.solve_relaxation(relaxed, run)
    return LevelCut(run.bound or 0.0, slope)


def _compute_instant_cut(problem: Scaling, factors: Floats) -> LevelCut:
    timeline = problem.timeline
    if timeline.has_fixed_prices:  # the bound groups neighbours, and ignores the order of time
        order = np.argsort(timeline.load)
        edges = np.append(0.0, np.cumsum(timeline.seconds[order]))
        timeline = Timeline.from_fixed_prices(edges, timeline.load[order], timeline.prices[0])
        factors = factors[order]
    relaxed, slope = _relax_commitments(problem, timeline, factors)
    return LevelCut(relaxed.compute_lower_bound(), slope)
