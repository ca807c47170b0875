"""The functions through which `decide` and the reports reach the commitments of a scaling problem."""

import math

from slaplan.core.arrays import Floats
from slaplan.methods.commitment_hooks import CommitmentHooks
from slaplan.methods.scaling.level_cuts import compute_level_cuts
from slaplan.problems.commitments.terms import PlanSpend
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.evaluator import expand_plan, integrate_changes
from slaplan.problems.scaling.instant_model import InstantModel
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.spend import build_spend_curves


def _get_list_prices(problem: Scaling) -> Floats | None:
    return problem.timeline.prices[0] if problem.timeline.has_fixed_prices else None


def _compute_spend(problem: Scaling, plan: Plan) -> PlanSpend:
    changes = expand_plan(problem, problem.align_plan(plan))
    totals = integrate_changes(problem, *changes)
    rent = float(totals.vm_cost.sum())
    max_net_cost = problem.metric_limits.get("vm_cost", math.inf) - rent
    return PlanSpend(rent + float(totals.net_penalty.sum()), build_spend_curves(problem, *changes), max_net_cost)


COMMITMENT_HOOKS = CommitmentHooks[Scaling, Plan](
    get_commitments=lambda problem: problem.commitments,
    list_prices=_get_list_prices,
    with_levels=Scaling.with_levels,
    compute_spend=_compute_spend,
    estimate_spend=lambda problem: InstantModel(problem).estimate_spend(),
    compute_level_cuts=compute_level_cuts,
)
