"""The MILP and `exact`, and their agreement with `search` and enumeration."""

import numpy as np
import pytest
from reservation.instances import build_problem, build_random_problem
from reservation.reference import find_optimum

import slaplan
from slaplan.formulations.reservation import milp
from slaplan.formulations.reservation.window import Window
from slaplan.reservation import generate


def assert_proven(problem, *methods):
    results = [slaplan.solve(problem, method) for method in methods]
    optimum = find_optimum(problem, results[0].cost)
    for result in results:
        if optimum == np.inf:
            assert result.status == "infeasible" and "nearest targets" in result.faults[1]
        else:
            assert result.status == "optimal" and result.cost == pytest.approx(optimum, rel=1e-6)
            assert max(bound or 0 for _, _, bound in result.history) <= optimum * (1 + 1e-6)
            assert problem.compute_lower_bound() <= optimum * (1 + 1e-12)
    return results[0]


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("seed", range(10))
def test_search_and_exact_agree_with_enumeration(seed, classes):
    problem = build_random_problem(seed, classes, load=12 / classes)
    servers = assert_proven(problem, "search", "exact").plan.servers
    assert_proven(problem.replace(servers=max(0, servers - 1 + seed % 3)), "search", "exact")


def test_untargeted_class_gets_highest_feasible_limit():
    problem = build_problem([20, 5], [0.01, None])
    for method in ("search", "exact"):
        high, free = slaplan.solve(problem, method).plan.limits.values()
        assert high == slaplan.reservation.fewest_servers(20, 0.01).servers
        assert np.isfinite(problem.price_limits([[high, free], [high, free + 1]])).tolist() == [True, False]


@pytest.mark.parametrize("target", [1e-12, 1e-40])
def test_exact_with_targets_far_below_the_solvers_tolerance(target):
    problem = build_problem([30, 200], [target, 0.02])
    result = slaplan.solve(problem, "exact")
    assert (result.status, result.cost) == ("optimal", slaplan.solve(problem, "search").cost)


def test_exact_cuts_off_answers_that_only_the_solver_accepts(monkeypatch):
    cuts = []
    exclude_plan = milp.ReservationMilp.exclude_plan
    monkeypatch.setattr(milp, "MARGIN", 0.3)
    monkeypatch.setattr(
        milp.ReservationMilp, "exclude_plan", lambda model, plan: cuts.append(plan) or exclude_plan(model, plan)
    )
    result = slaplan.solve(generate("paper"), "exact")
    assert cuts and (result.status, result.cost) == ("optimal", 312)


def test_exact_withholds_a_bound_that_a_valid_plan_contradicts(monkeypatch):
    monkeypatch.setattr(milp, "MARGIN", -0.3)
    result = slaplan.solve(generate("paper"), "exact")
    assert result.status == "feasible" and result.bound <= 312 and "too coarse" in result.notes[1]


@pytest.mark.parametrize("seed", range(10))
def test_the_window_holds_every_valid_plan_and_bounds_its_probabilities(seed):
    problem = build_random_problem(seed, 3, load=8)
    known = slaplan.solve(problem, "shared")
    window = Window.from_server_range(problem, range(known.plan.servers + 1), known.cost)
    plans = np.indices(window.max_limits + 1).reshape(3, -1).T
    plans = plans[problem.price_limits(plans) <= known.cost]
    assert len(plans) and (plans >= window.min_limits).all()
    states = np.arange(window.max_servers + 1)
    offered = (states[:-1, None] < plans[:, None]) @ problem.load
    weights = np.column_stack([np.ones(len(plans)), (offered / states[1:]).cumprod(axis=1)])
    assert (
        (weights / weights.sum(axis=1, keepdims=True))[:, window.first_state :] <= window.compute_state_bounds(problem)
    ).all()


def test_the_model_takes_a_users_constraint():
    model = slaplan.build_model(generate("paper"))
    model.cuts.add(model.limit[0] - model.limit[1] <= 1)
    result = slaplan.solve_model(model)
    assert result.status == "optimal"
    assert result.cost == slaplan.reservation.fewest_servers([150, 150], [0.005, 0.05], [0, 1]).servers


def test_exact_reports_unsupported_problems():
    with pytest.raises(slaplan.InputError, match="CP-SAT"):
        slaplan.solve(generate(), "exact", solver="cpsat")
    with pytest.raises(slaplan.InputError, match="states × classes"):
        slaplan.solve(build_problem([5e5, 5e5], [0.01, None], [0, 0.1]), "exact")
    assert "Passed over exact" in slaplan.compare(generate().replace(buffer=2)).attrs["notes"][-1]


@pytest.mark.parametrize("method", ["search", "exact"])
def test_time_limit_and_interrupt_return_the_best_so_far(method):
    problem = generate(size=40_000, classes=8, priced=True)
    assert slaplan.solve(problem, method, time_limit=0.2).status == "feasible"

    def interrupt_after_first_plan(run):
        if run.plan:
            raise KeyboardInterrupt

    result = slaplan.solve(problem, method, progress=interrupt_after_first_plan)
    assert result.interrupted and result.valid


@pytest.mark.parametrize("method", ["search", "exact"])
def test_a_conflict_that_is_slow_to_find_is_left_to_the_method(method, monkeypatch):
    problem = generate("paper").replace(servers=311)
    causes = problem.find_infeasibility_causes()
    monkeypatch.setattr("slaplan.problems.reservation.problem.CONFLICT_TIMEOUT_SECONDS", 0)
    result = slaplan.solve(problem, method)
    assert causes and not problem.find_infeasibility_causes()
    assert (result.status, result.faults, result.notes[1:]) == ("infeasible", causes, ())
