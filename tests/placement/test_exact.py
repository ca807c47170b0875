"""The exact methods match exhaustive search, and its optimum lies between all bounds and all heuristics' costs."""

from pathlib import Path

import pytest
from placement.instances import build_from_dicts, solve_exhaustively, transform_scenario

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement.fleet_bound import compute_fleet_bound
from slaplan.placement import paper_bound, time_slice_bound

CASES = Path(__file__).parent / "cases"
SEEDS = range(120)
HEURISTICS = ["dedicated", "best-fit", "reserve", "reserve:share=0.5", "reschedule", "online"]


def assert_optimum_proven(result, optimum):
    if optimum is None:
        assert result.status == "infeasible"
    else:
        assert result.status == "optimal", result.notes
        assert result.cost == pytest.approx(optimum)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_method_and_bound_agrees_with_exhaustive_search(seed):
    scenario, optimum = solve_exhaustively(seed)
    problem = build_from_dicts(scenario)
    for solver in ("highs", "cpsat"):
        assert_optimum_proven(slaplan.solve(problem, "milp", solver=solver, threads=1), optimum)
    assert_optimum_proven(slaplan.solve(problem, "exact", threads=1), optimum)
    search_result = slaplan.solve(problem, "search", iterations=150, threads=1)
    assert search_result.valid == (optimum is not None)
    for method in HEURISTICS:
        result = slaplan.solve(problem, method)
        assert not result.valid or result.cost >= optimum - 1e-9
        if not {"max_violations", "max_moves"} & scenario["rules"].keys() and not result.valid:
            assert result.infeasibility_causes or "could not complete a plan" in result.notes[-1], result.notes
    if optimum is not None:
        fleet_bounds = [0.0]
        compute_fleet_bound(problem.instance, Budget(), fleet_bounds.append)
        assert max(fleet_bounds) <= optimum * (1 + 1e-7)
        assert paper_bound(problem) - 1e-9 <= time_slice_bound(problem) <= optimum + 1e-9


def test_random_scenarios_cover_every_rule():
    scenarios = [scenario for scenario, optimum in map(solve_exhaustively, SEEDS) if optimum is not None]
    rule_sets = [scenario["rules"] for scenario in scenarios]
    assert len({(rules["moves"], rules["prelaunch"], rules["idle"]) for rules in rule_sets}) == 9
    for key in ("move_fee", "headroom", "max_moves", "max_violations"):
        assert any(rules.get(key) for rules in rule_sets)
    assert sum("today" in scenario for scenario in scenarios) >= 10
    assert len(scenarios) < len(SEEDS)


@pytest.mark.parametrize(
    ("case", "optimum"), [("six-requests", 4180.368), ("burst", 3020.54272), ("two-resources", 228.529167)]
)
def test_milp_proves_the_worked_cases(case, optimum, solver):
    assert_optimum_proven(slaplan.solve(slaplan.load(CASES / case), "milp", solver=solver), optimum)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_optimum_scales_with_prices_and_is_invariant_to_time_shift_and_row_order(seed, factor, solver):
    scenario, optimum = solve_exhaustively(seed)
    problem = build_from_dicts(transform_scenario(scenario, factor, 1_800_000_000))
    for method in ("milp", "exact"):
        assert_optimum_proven(slaplan.solve(problem, method, solver=solver, threads=1), optimum and optimum * factor)
