"""The cost–violations front against exhaustive search, and its files."""

import json
import math

import pandas as pd
import pytest
from placement.instances import build_from_dicts, enumerate_plans, solve_exhaustively
from placement.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.methods.placement.epsilon_constraint import EpsilonConstraintSearch
from slaplan.placement import Placement, front, generate

SEEDS = (12, 17, 24, 27, 32, 2)  # all but the last have several points


def compute_exhaustive_front(scenario):
    reference = ReferenceEvaluator(scenario)
    min_costs = {}
    for vms, stays in enumerate_plans(reference):
        if (cost := reference.price_plan(vms, stays)) is not None:
            min_costs[reference.violations] = min(cost, min_costs.get(reference.violations, math.inf))
    return {
        count: cost
        for count, cost in sorted(min_costs.items())
        if all(cost < min_costs[lower] - 1e-7 for lower in min_costs if lower < count)
    }


def remove_violation_penalties(scenario):
    """Set the limits and penalty rates to zero, so that most fronts have several points."""
    sla = {kind: {"limit_seconds": 0, "penalty_per_second": 0} for kind in ("rent", "resize", "upgrade", "move")}
    return scenario | {"sla": sla}


def build_sequential_requests(name="t"):
    """Return a problem in which keeping the VM through a gap of 1, 2 or 4 hours avoids a violation."""
    starts = [0, 2, 5, 10]
    requests = {"tenant": [f"{name}{start}" for start in starts], "start": starts, "end": [1, 3, 6, 11], "cpu": 1}
    vm_types = pd.DataFrame([{"type": name, "price": 1, "cpu": 1, "boot_seconds": 36}])
    sla = {"rent": {"limit_seconds": 5}}
    return Placement(requests=pd.DataFrame(requests), vm_types=vm_types, resources=["cpu"], sla=sla)


@pytest.mark.parametrize("seed", SEEDS)
def test_front_matches_exhaustive_search(seed):
    scenario = remove_violation_penalties(solve_exhaustively(seed)[0])
    expected = compute_exhaustive_front(scenario)
    result = front(build_from_dicts(scenario), threads=1, points=1 + seed % 3)
    assert dict(zip(result.table["violations"], result.table["cost"], strict=True)) == pytest.approx(expected)
    assert result.complete and result.table["proven"].all() and bool(result.causes) == (not expected)


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_bounds_from_surcharged_runs_hold_under_every_limit(seed):
    scenario = remove_violation_penalties(solve_exhaustively(seed)[0])
    expected = compute_exhaustive_front(scenario)
    search = EpsilonConstraintSearch(build_from_dicts(scenario).instance, Budget(), "violations")
    for surcharge in (0.3, 1e5) if expected else ():
        search._solve_with_limit(scenario["rules"].get("max_violations"), 1, surcharge)
    search.points = {}
    assert all(search.get_bound(limit) <= cost + 1e-9 for limit, cost in expected.items())


def test_saved_plans_pass_check_and_replace_only_a_fronts_own_files(tmp_path):
    problem = build_sequential_requests("<script>alert(1)</script>$x^$")
    result = front(problem, threads=1)
    assert result.table["cost"].tolist() == pytest.approx([11.01, 7.02, 5.03, 4.04])
    result.save(tmp_path)
    for point in pd.read_csv(tmp_path / "front.csv").itertuples():
        checked = slaplan.check(problem, tmp_path / f"violations-{point.violations}")
        assert checked.valid and (checked.cost, checked.metrics["violations"]) == (point.cost, point.violations)
    assert "<script" not in (tmp_path / "report.html").read_text(encoding="utf-8") + result._repr_html_()
    assert result.plot().axes[0].get_xlabel() == "violations"

    (tmp_path / "violations-4" / "mine.txt").write_text("kept")
    front(problem.replace(rules={"max_violations": 2}), threads=1).save(tmp_path)
    assert not (tmp_path / "violations-3").exists()
    assert [path.name for path in (tmp_path / "violations-4").iterdir()] == ["mine.txt"]
    for user_file in ("report.html", "violations-2/vms.csv"):
        path = tmp_path / user_file[0] / user_file
        path.parent.mkdir(parents=True)
        path.write_text("mine")
        with pytest.raises(slaplan.InputError, match="did not write"):
            result.save(tmp_path / user_file[0])
        assert path.read_text() == "mine"


def test_unproven_front_is_reproducible_nondominated_and_bounded():
    problem = generate(size=70)  # Here, tie-breaking makes one point dominate two others.
    first, second = (front(problem, iterations=30, points=2, threads=1) for _ in range(2))
    table = first.table
    pd.testing.assert_frame_equal(table, second.table)
    assert len(table) > 1 and not first.complete and not table["proven"].any()
    assert (table["cost"].diff()[1:] < 0).all() and (table["bound"] < table["cost"]).all()
    assert [slaplan.evaluate(problem, plan).cost for plan in first.plans.values()] == table["cost"].tolist()


def test_keyboard_interrupt_returns_the_partial_front():
    def raise_interrupt(run):
        if "at most" in run.method:
            raise KeyboardInterrupt

    result = front(build_sequential_requests(), threads=1, progress=raise_interrupt)
    assert result.table["violations"].iloc[-1] == 4 and not result.complete and "Interrupted" in result.notes[-1]


def test_front_command_reports_infeasibility_and_invalid_arguments(cli):
    outcome = cli("front", "placement", "--set", "rules.max_violations=0", "--json")
    assert outcome.exit_code == 1 and "no VM can have booted" in json.loads(outcome.stdout)["causes"][0]
    assert "Only placement" in cli("front", "reservation").output
    assert cli("front", "placement", "--points", 0).exit_code == 2
