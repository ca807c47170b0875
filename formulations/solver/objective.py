"""Objective scaling for costs that span more orders of magnitude than the solvers' absolute tolerances allow."""

import math
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.problem import TOLERANCE
from slaplan.formulations.solver.linear import LinearModel

RESCALE_RATIO = 16  # a solve restarts when an incumbent costs this many times less than the reference cost
SCALED_REFERENCE_COST = 2.0**14
MIN_RESOLVED_BOUND = 2.0**8  # scaled; the solver's error is negligible relative to a bound of this magnitude
MAX_BOUND_ERROR = 1e-2  # scaled; subtracted from smaller bounds
MAX_CONTINUOUS_COST = 2.0**16  # in reference costs


@dataclass(frozen=True)
class ScaledObjective:
    """A scaled model that contains every solution with an objective of at most `cutoff`, and overprices none.

    Attributes
    ----------
    model
        The model for the solver. Its offset is 0, because a relative gap that includes a constant hides a real one.
    factor
        The solver's objective is `factor * (objective - offset)`.
    reference_cost
        The largest cost coefficient that can matter below `cutoff`.
    trivial_bound
        The objective with each variable at its cheaper bound, which may be minus infinity.
    """

    model: LinearModel
    factor: float
    offset: float
    reference_cost: float
    trivial_bound: float
    cutoff: float

    def is_too_coarse(self, objective: float) -> bool:
        """Return whether a solution with this `objective` permits a much finer scale."""
        return _compute_slack(objective, self.trivial_bound) * RESCALE_RATIO < self.reference_cost

    def unscale_bound(self, scaled_bound: float | None) -> float | None:
        """Convert the solver's bound to one that holds for the original model, despite the solver's tolerances."""
        if scaled_bound is None or not math.isfinite(scaled_bound):
            return None
        bound = scaled_bound / self.factor + self.offset
        if self.reference_cost and abs(bound) * self.factor < MIN_RESOLVED_BOUND:
            bound -= MAX_BOUND_ERROR / self.factor
        return min(max(bound, self.trivial_bound), self.cutoff)


def scale_objective(model: LinearModel, cutoff: float) -> ScaledObjective:
    """Fix or cap the variables that alone cost more than `cutoff`, and scale the remaining costs."""
    cheaper_bound = np.select([model.cost > 0, model.cost < 0], [model.lower, model.upper], 0.0)
    trivial_bound = float(model.cost @ cheaper_bound + model.offset)
    slack = _compute_slack(cutoff, trivial_bound)
    cost = model.cost
    lower = model.lower
    upper = model.upper
    if math.isfinite(slack):
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            max_distance = np.floor(slack / np.abs(cost))
        is_limited = model.integer | (slack == 0)
        upper = np.where(is_limited & (cost > 0), np.minimum(upper, cheaper_bound + max_distance), upper)
        lower = np.where(is_limited & (cost < 0), np.maximum(lower, cheaper_bound - max_distance), lower)
        cost = cost.clip(-MAX_CONTINUOUS_COST * slack, MAX_CONTINUOUS_COST * slack)
    cost = np.where(lower == upper, 0.0, cost)
    is_changed = cost != model.cost
    offset = float(model.offset + (model.cost - cost)[is_changed] @ cheaper_bound[is_changed])
    reference_cost = min(float(np.abs(cost).max()), slack)
    factor = 2.0 ** math.floor(math.log2(SCALED_REFERENCE_COST / max(reference_cost, 1e-290))) if reference_cost else 1
    scaled_model = replace(model, cost=cost * factor, lower=lower, upper=upper, offset=0.0)
    return ScaledObjective(scaled_model, factor, offset, reference_cost, trivial_bound, cutoff)


def _compute_slack(objective: float, trivial_bound: float) -> float:
    """Return the excess of `objective` over `trivial_bound`, increased by a margin for rounding errors."""
    return max(objective - trivial_bound, 0.0) * (1 + TOLERANCE) + 1e-13 * abs(objective)
