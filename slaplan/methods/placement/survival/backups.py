"""Completes the plan of any method with backups, and reports the price of `rules.survive`."""

from contextlib import suppress

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import HeuristicFailedError
from slaplan.core.formatting import format_value
from slaplan.core.problem import Evaluation
from slaplan.heuristics.placement.survival.completion import add_backups
from slaplan.methods.run import Run
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature

NEGLIGIBLE_COST_FRACTION = 1e-3  # Standby VMs that add less are not worth a slow search for free capacity.
MIN_COMPLETION_SECONDS = 20.0  # for a plan that is finished at the time limit, and would otherwise be lost


def offer_with_backups(instance: Instance, run: Run[Plan], plan: Plan) -> None:
    """Offer a simulation's `plan`, with backups if `instance` needs them."""
    if Feature.BACKUPS not in instance.features:
        run.offer(plan)
        return
    evaluation = instance.without_backups().evaluate(plan)
    if not evaluation.valid:
        run.rejected = (plan, evaluation)
        return
    complete_plan(instance, run, plan, evaluation.cost or 0.0)
    run.add_note("Under rules.survive, the backups were added afterwards, with knowledge of all the requests.")
    add_price_note(run, evaluation.cost, f"the plan of {run.method}")


def complete_plan(instance: Instance, run: Run[Plan], plan: Plan, cost: float, min_seconds: float = 0.0) -> None:
    """Offer `plan`, which costs `cost`, with backups on standby VMs alone, and then also in its free capacity.

    It may take `min_seconds` even after the deadline. Raises `HeuristicFailedError` if the run gets no plan.
    """
    if run.plan is None:
        min_seconds = MIN_COMPLETION_SECONDS
    budget = Budget().allocate_fraction(1, max(run.budget.remaining, min_seconds))
    with suppress(HeuristicFailedError):
        evaluation = offer_with_fewest_moves(run, add_backups(instance, plan, budget, uses_free_capacity=False))
        is_negligible = evaluation.valid and (evaluation.cost or 0.0) < cost * (1 + NEGLIGIBLE_COST_FRACTION)
        if is_negligible and (evaluation.metrics["moves"] or not len(instance.initial_fleet)):
            return
    try:
        offer_with_fewest_moves(run, add_backups(instance, plan, budget, uses_free_capacity=True))
    except (HeuristicFailedError, TimeLimitExceeded):
        if run.plan is None:
            raise


def offer_with_fewest_moves(run: Run[Plan], plan: Plan) -> Evaluation:
    """Offer `plan`, which replaces a plan of equal cost if it has fewer moves."""
    evaluation = run.offer(plan)
    if evaluation.valid and run.best and evaluation.metrics["moves"] < run.best[1].metrics["moves"]:
        run.offer(plan, wins_ties=True)
    return evaluation


def add_price_note(run: Run[Plan], unprotected_cost: float | None, subject: str, is_settled: bool = True) -> None:
    """Compare the run's cost with `unprotected_cost`, which is that of the plan `subject` without the rule.

    `is_settled` is false if that plan comes from a search that ended without a proof.
    """
    if run.cost is None or unprotected_cost is None:
        return
    price = run.cost - unprotected_cost
    if price <= 0 and not is_settled:
        run.add_note(f"The price of rules.survive is unknown: {subject} without the rule is no cheaper, but unproven.")
        return
    if price <= 0:
        run.add_note(f"The price of rules.survive is 0: {subject} without the rule is no cheaper.")
        return
    share = f" ({price / unprotected_cost:.1%})" if unprotected_cost else ""
    run.add_note(
        f"The price of rules.survive is {format_value(price)}{share}: "
        f"{subject} without the rule costs {format_value(unprotected_cost)}."
        + ("" if is_settled else " That plan is not proven optimal, so the price may be higher.")
    )
