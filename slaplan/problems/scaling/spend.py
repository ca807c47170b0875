"""The spend of a plan on the types that each commitment covers."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.commitments.terms import SpendCurve
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import Phases


def build_spend_curves(problem: Instance, phases: Phases, start: Floats, end: Floats) -> tuple[SpendCurve, ...]:
    """Return the load duration curve of each commitment, for changes that last from `start` to `end` seconds."""
    _, seconds, spend = list_spend_periods(problem, phases, start, end)
    return tuple(SpendCurve.from_periods(column, seconds / 3600) for column in spend.T)


def integrate_net_cost(problem: Instance, coverage: Coverage, phases: Phases, start: Floats, end: Floats) -> Floats:
    """Return the net cost under `coverage` of each change, from `start` to `end` seconds."""
    prices = problem.timeline.price_timeline
    bounds = start + phases.compute_boundaries(np.maximum(end - start, 0.0))
    phase, segment, seconds = prices.intersect_intervals(bounds[:-1].ravel(), bounds[1:].ravel())
    rates = coverage.compute_net_rates(prices.prices[segment], np.concatenate(list(phases.paid))[phase])
    return np.bincount(phase % len(start), rates * seconds / 3600, len(start))


def list_spend_periods(problem: Instance, phases: Phases, start: Floats, end: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the start, the seconds and the (periods, commitments) spend of the periods with a constant spend."""
    assert problem.coverage is not None
    price_timeline = problem.timeline.price_timeline
    bounds = start + phases.compute_boundaries(np.maximum(end - start, 0.0))
    phase_starts = bounds[:-1].T.ravel()
    phase, segment, seconds = price_timeline.intersect_intervals(phase_starts, bounds[1:].T.ravel())
    is_used = seconds > 0
    phase = phase[is_used]
    segment = segment[is_used]
    paid: Ints = phases.paid.swapaxes(0, 1).reshape(len(phase_starts), -1)
    spend = problem.coverage.compute_spend(price_timeline.prices[segment], paid[phase])
    return np.maximum(phase_starts[phase], price_timeline.edges[segment]), seconds[is_used], spend
