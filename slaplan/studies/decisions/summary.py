"""Turns a finished search into the record of a decision."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.problem import OPTIMALITY_GAP, compute_gap
from slaplan.core.types import JsonObject
from slaplan.io.output import convert_to_json_rows
from slaplan.methods.two_stage.level_stage import LevelStage
from slaplan.studies.decisions.level_curve import compute_level_curves
from slaplan.studies.decisions.search import REFERENCE_TITLES, DecisionSearch
from slaplan.studies.grid import convert_to_labels
from slaplan.studies.statistics import compute_confidence_interval

ROUNDING = 1e-12  # relative; a smaller difference between two costs is a rounding error


def summarize_search(search: DecisionSearch, validation_indices: Sequence[int]) -> JsonObject:
    """Return the decision, its status, its tables and the notes of the search."""
    stage = search.stage
    amounts = search.best
    cost = search.cost
    bound, notes = search.select_bound()
    if math.isinf(cost):
        notes.append("No plan was found for some future. Raise the time limit.")
        return {
            "status": "unknown",
            "cost": None,
            "bound": bound if math.isfinite(bound) else None,
            "gap": None,
            "notes": notes,
        }
    gap = compute_gap(cost, bound) or 0.0
    choice = stage.tabulate_amounts(amounts, search.base_index)
    record: JsonObject = {
        "status": "optimal" if gap <= OPTIMALITY_GAP else "feasible",
        "cost": cost,
        "bound": bound,
        "gap": gap,
    }
    if isinstance(stage, LevelStage):
        curve, break_even_levels = compute_level_curves(
            stage, search.pool, amounts, search.references.get("base", amounts)
        )
        choice["break_even"] = choice["name"].map(break_even_levels).astype(float)
        record["curve"] = convert_to_json_rows(curve)
    record["choice"] = convert_to_json_rows(choice)
    if "base" in search.references:
        record["base_choice"] = convert_to_json_rows(
            stage.tabulate_amounts(search.references["base"], search.base_index)
        )
    record["futures"] = convert_to_json_rows(_tabulate_futures(search))
    record["alternatives"] = convert_to_json_rows(_tabulate_alternatives(search))
    record["validation"] = _summarize_validation(search, validation_indices)
    return record | {"notes": notes + _describe_references(search)}


def collect_plans(search: DecisionSearch) -> dict[str, Mapping[str, pd.DataFrame]]:
    """Return the tables of each future's plan under the best decision, or nothing if some future has none."""
    best = search.best
    futures = search.passes.runner.futures[: len(search.stage.objective)]
    outcomes = {future.name: search.decision_pool.find_best(index, best)[1] for index, future in enumerate(futures)}
    return {name: outcome.tables for name, outcome in outcomes.items() if outcome} if all(outcomes.values()) else {}


def _subtract_costs(cost: Floats | float, other_cost: Floats | float) -> Floats:
    difference = np.subtract(cost, other_cost)
    return np.where(abs(difference) <= ROUNDING * np.minimum(cost, other_cost), 0.0, difference)


def _tabulate_futures(search: DecisionSearch) -> pd.DataFrame:
    stage = search.stage
    amounts = search.best
    futures = search.passes.runner.futures[: len(stage.objective)]
    costs = search.decision_pool.compute_costs(amounts)
    known_costs = search.pool.compute_costs(None)
    table = pd.DataFrame({"future": [future.name for future in futures], "weight": stage.objective.weights})
    if any(future.draws for future in futures):
        table["variant"] = [future.variant for future in futures]
        table = table.join(pd.DataFrame([convert_to_labels(future.draws) for future in futures]))
    table["cost"] = costs
    table["bound"] = np.minimum(search.pool.get_bounds(amounts), costs)
    table["regret"] = _subtract_costs(costs, known_costs)
    outcomes = [search.decision_pool.find_best(index, amounts)[1] for index in range(len(futures))]
    metrics = [
        terms.compute_metrics(outcome.usage, amounts)
        for terms, outcome in zip(stage.terms, outcomes, strict=False)
        if outcome
    ]
    table = table.join(pd.DataFrame(metrics))
    for name, reference in search.references.items():
        table[f"{name}_cost"] = search.pool.compute_costs(reference)
        table[f"{name}_regret"] = _subtract_costs(table[f"{name}_cost"].to_numpy(), known_costs)
    return table.assign(known_cost=known_costs, known_bound=np.minimum(search.pool.get_bounds(None), known_costs))


def _tabulate_alternatives(search: DecisionSearch) -> pd.DataFrame:
    objective = search.stage.objective
    pool = search.pool
    known_costs = pool.compute_costs(None)
    alternatives = {"decision": search.best, **search.references}
    rows = []
    for name, amounts in [*alternatives.items(), ("known", None)]:
        costs = (search.decision_pool if name == "decision" else pool).compute_costs(amounts)
        cost = objective.compute_value(costs)
        bound = search.select_bound()[0] if name == "decision" else objective.compute_value(pool.get_bounds(amounts))
        rows.append(
            {
                "alternative": name,
                "cost": cost,
                "bound": min(bound, cost),
                "extra_cost": float(_subtract_costs(cost, search.cost)),
                "expected_cost": objective.compute_expected(costs),
                "worst_cost": float(costs.max()),
                "max_regret": float(_subtract_costs(costs, known_costs).max()),
                "is_solved": name == "decision" or not search.passes.list_pending(amounts),
            }
        )
    return pd.DataFrame(rows)


def _describe_references(search: DecisionSearch) -> list[str]:
    """Return notes on the alternatives that cannot serve a future, or whose futures were not all solved."""
    titles = REFERENCE_TITLES | {"known": "knowing the future"}
    notes = []
    estimated_titles = []
    for name, amounts in [*search.references.items(), ("known", None)]:
        if search.passes.list_pending(amounts):
            estimated_titles.append(titles[name])
        for index in np.flatnonzero(np.isinf(search.pool.compute_costs(amounts)))[:1].tolist():
            causes = [cause for run in search.pool.list_runs(index, amounts) for cause in run.causes]
            reason = f": {causes[0]}" if causes else ", as far as is known"
            notes.append(
                f"The future {search.passes.runner.futures[index].name!r} cannot be served with {titles[name]}{reason}."
            )
    if estimated_titles:
        notes.append(
            f"There was no time to solve every future for {' and for '.join(estimated_titles)}. Those costs come from "
            "plans that were made for another decision, so they may be too high."
        )
    if titles["known"] in estimated_titles:
        notes[-1] += " The regrets may therefore be too low."
    return notes


def _summarize_validation(search: DecisionSearch, indices: Sequence[int]) -> JsonObject | None:
    """Return the decision's mean cost on the fresh samples, with Student's interval, if all of them were solved."""
    runs = [
        [run for run in search.passes.validation_outcomes.get(index, ()) if run.amounts == search.best]
        for index in indices
    ]
    if not runs or not all(runs):
        return None
    costs = np.array([min(run.cost for run in sample_runs) for sample_runs in runs])
    bounds = np.minimum([max(run.bound for run in sample_runs) for sample_runs in runs], costs)
    is_served = np.isfinite(costs)
    unserved = [search.passes.runner.futures[index].name for index in np.array(indices)[~is_served]]
    interval = compute_confidence_interval(costs)
    values = {
        "mean": interval.mean,
        "low": interval.low,
        "high": interval.high,
        "mean_bound": compute_confidence_interval(np.where(is_served, bounds, math.inf)).mean,
        "worst": costs.max(initial=-math.inf, where=is_served),
    }
    record = {name: float(value) if math.isfinite(value) else None for name, value in values.items()}
    return {
        "samples": len(costs),
        **record,
        "unserved": unserved,
        "costs": [float(cost) if math.isfinite(cost) else None for cost in costs],
    }
