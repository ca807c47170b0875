"""Proofs and bounds against exhaustive search, with costs from 0 and 1e-9 up to 1e15 in one scenario.

Set SLAPLAN_SEEDS to a range such as 100:500 to test other seeds.
"""

import copy
import os
import random

import numpy as np
import pytest
from federation import instances as federation_cases
from federation.reference import ReferenceEvaluator
from federation.test_exact import enumerate_plans as enumerate_federation_plans
from leases import instances as leases_cases
from leases import reference as leases_reference
from placement import instances as placement_cases
from placement import reference as placement_reference
from reservation import instances as reservation_cases
from reservation import reference as reservation_reference
from scaling import instances as scaling_cases
from scaling import reference as scaling_reference

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement.fleet_bound import compute_fleet_bound
from slaplan.scaling import Scaling

SEEDS = range(*map(int, os.environ.get("SLAPLAN_SEEDS", "1:4").split(":")))
SMALL_GAP_SEED = 209  # a federation whose best plans cost 1e9 and differ by a relative 2e-8
LIMITS = {"threads": 1, "time_limit": 60}

pytestmark = pytest.mark.filterwarnings("error:Discarded")


def draw_cost(rng, cost):
    """Return `cost`, a deterrent, a tiny cost or 0."""
    deterrent = rng.choice([1e6, 1e9, 1e12, 1e15, 10 ** rng.uniform(3, 15)])
    return rng.choices([float(cost), deterrent, 1e-9 * cost, 0.0], weights=[12, 6, 1, 1])[0]


def redraw_costs(rng, table, columns):
    return table.assign(**{column: [draw_cost(rng, cost) for cost in table[column]] for column in columns})


def assert_proves_optimum(result, optimum):
    if optimum == np.inf:
        assert result.status == "infeasible"
        return
    assert max(bound or 0 for _, _, bound in result.history) <= optimum * (1 + 1e-9)
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum, rel=1e-6, abs=0)), result.notes


def assert_model_proves_optimum(problem, optimum, solver="highs"):
    if not problem.find_infeasibility_causes():
        assert_proves_optimum(slaplan.solve_model(slaplan.build_model(problem), solver=solver, **LIMITS), optimum)


@pytest.mark.parametrize("seed", SEEDS)
def test_placement_optimum_is_proven_at_any_cost_magnitude(seed):
    rng = random.Random(seed)
    scenario = copy.deepcopy(placement_cases.solve_exhaustively(seed)[0])
    cost_keys = [(scenario["rules"], "move_fee"), (scenario["sla"], "fixed_penalty")]
    cost_keys += [(vm_type, key) for vm_type in scenario["vm_types"] for key in ("price", "launch_fee", "peak_fee")]
    cost_keys += [(sla, "penalty_per_second") for sla in scenario["sla"].values() if isinstance(sla, dict)]
    for values, key in cost_keys:
        values[key] = draw_cost(rng, values[key])
    reference = placement_reference.ReferenceEvaluator(scenario)
    costs = (reference.price_plan(*plan) for plan in placement_cases.enumerate_plans(reference))
    optimum = min((cost for cost in costs if cost is not None), default=np.inf)

    problem = placement_cases.build_from_dicts(scenario)
    for method, solver in [("auto", "highs"), ("milp", "highs"), ("milp", "cpsat")]:
        assert_proves_optimum(slaplan.solve(problem, method, solver=solver, **LIMITS), optimum)
    assert_model_proves_optimum(problem, optimum)
    if optimum < np.inf:
        bounds = [0.0]
        compute_fleet_bound(problem.instance, Budget(), bounds.append)
        assert max(bounds) <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_scaling_optimum_is_proven_at_any_cost_magnitude(seed):
    rng = random.Random(seed)
    values = scaling_cases.generate_scenario(seed, steps=4, stateless=seed % 3 == 0)
    values["penalty_per_violation"] = max(draw_cost(rng, 0.5), 0.3)
    values["workload"]["rate"] *= rng.choice([0.2, 0.5, 1])
    for table in {"vm_types", "prices"} & values.keys():
        values[table] = redraw_costs(random.Random(f"{seed}{table}"), values[table], ["price"])
    totals = np.array([total for _, total in scaling_reference.ReferenceModel(values).enumerate_plans()])
    problem = Scaling(**values)
    for method in ("dp", "tree"):
        assert_proves_optimum(slaplan.solve(problem, method), totals[:, 0].min())

    _, vm_cost, violations, change_count = rng.choice(totals) * 1.01
    key, limit, is_valid = rng.choice(
        [
            ("budget", vm_cost, totals[:, 1] <= vm_cost),
            ("max_violation_share", violations / problem.operations, totals[:, 2] <= violations),
            ("max_changes", int(change_count) // 2, totals[:, 3] <= change_count // 2),
        ]
    )
    problem = Scaling(**values, limits={key: min(limit, 1) if key == "max_violation_share" else limit})
    if key == "max_violation_share":
        is_valid &= totals[:, 2] <= problem.operations * (1 + 1e-9)
    optimum = totals[is_valid, 0].min(initial=np.inf)
    for method, solver in [("auto", "highs"), ("exact:prune=false", "highs"), ("exact:prune=false", "cpsat")]:
        assert_proves_optimum(slaplan.solve(problem, method, solver=solver, **LIMITS), optimum)


@pytest.mark.parametrize("seed", SEEDS)
def test_leases_optimum_is_proven_at_any_cost_magnitude(seed):
    problem = leases_cases.build_random_problem(seed)
    columns = [column for column in problem.leases if column.startswith(("payment", "penalty"))]
    leases = redraw_costs(random.Random(seed), problem.leases, columns)
    problem = problem.replace(leases=leases.replace({"payment": {0: 1}}))
    optimum = leases_reference.ReferenceEvaluator(problem).find_optimum()
    assert_proves_optimum(slaplan.solve(problem, "exact", **LIMITS), optimum)
    for solver in ("highs", "cpsat"):
        assert_model_proves_optimum(problem, optimum, solver)


@pytest.mark.parametrize("seed", sorted({*SEEDS, SMALL_GAP_SEED}))
def test_federation_optimum_is_proven_at_any_cost_magnitude(seed, monkeypatch):
    rng = random.Random(seed)
    columns = [column for column in federation_cases.CATEGORIES if column.endswith("penalty")]
    monkeypatch.setattr(federation_cases, "CATEGORIES", redraw_costs(rng, federation_cases.CATEGORIES, columns))
    problem = federation_cases.build_random_federation(seed, vms=2, ticks=3, hosts=3 - seed % 2, tick_seconds=3600)
    problem = problem.replace(hosts=redraw_costs(rng, problem.table("hosts"), ["power_price"]))
    reference = ReferenceEvaluator(problem)
    cost_lines = ("hosts", *columns)
    optimum = min(
        sum(lines[line] for lines in reference.compute_accounts(rows) for line in cost_lines)
        for rows in enumerate_federation_plans(problem)
    )
    for solver in ("highs", "cpsat"):
        assert_proves_optimum(slaplan.solve(problem, "exact", solver=solver, **LIMITS), optimum)
    assert_model_proves_optimum(problem, optimum)


@pytest.mark.parametrize("seed", SEEDS)
def test_reservation_optimum_is_proven_at_any_cost_magnitude(seed):
    rng = random.Random(seed)
    class_count = 2 + seed % 2
    problem = reservation_cases.build_problem(
        rates=[rng.uniform(0.2, 2) for _ in range(class_count)],
        targets=[rng.choice([np.nan, 0.3, 0.02]) for _ in range(class_count)],
        costs=[draw_cost(rng, rng.uniform(0.1, 20)) for _ in range(class_count)],
        server_price=draw_cost(rng, 1) or 1,
        servers=rng.choice([None, None, 9]),
    )
    max_servers = problem.servers or 50
    optimum = problem.price_limits(reservation_reference.enumerate_plans(class_count, max_servers)).min()
    for method in ("search", "exact"):
        assert_proves_optimum(slaplan.solve(problem, method, **LIMITS), optimum)
    assert_model_proves_optimum(problem, optimum)
