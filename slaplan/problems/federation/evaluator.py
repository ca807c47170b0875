"""Validates a federation plan and prices it for the scenario's account."""

import numpy as np

from slaplan.core.problem import Evaluation
from slaplan.core.types import JsonObject
from slaplan.problems.federation.accounts import EXPENSE_LINES, PARTNER_INCOME_LINES, compute_accounts
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.stays import build_stays


def evaluate_plan(plan: Plan) -> Evaluation:
    """Return the cost, breakdown and metrics of `plan`, or the constraints that it violates."""
    stays, violations = build_stays(plan)
    if stays is None:
        return Evaluation(None, faults=violations)
    problem = plan.problem
    accounts = compute_accounts(problem, stays)
    totals = accounts.sum_lines(problem.account)
    breakdown = {line: totals[line] for line in EXPENSE_LINES}
    breakdown |= {line: 0.0 - totals[line] for line in PARTNER_INCOME_LINES}  # the subtraction avoids -0.0

    metrics: JsonObject = {"account": problem.settings.account}
    metrics |= {line: totals[line] for line in ("revenue", "profit", "penalties")} | accounts.metrics
    lines = accounts.compute_line_totals()
    provider_names = problem.providers.name
    for line in ("profit", "penalties"):
        amounts = np.bincount(accounts.provider, lines[line]).tolist()
        metrics[f"{line}_by_provider"] = dict(zip(provider_names, amounts, strict=True))
    centres = problem.centres
    metrics["profit_by_data_centre"] = {
        f"{provider_names[centres.provider[centre]]}/{centres.name[centre]}": float(lines["profit"][centre])
        for centre in np.flatnonzero(np.isin(centres.provider, problem.controlled_providers)).tolist()
    }
    return Evaluation(totals["cost"], breakdown, metrics)
