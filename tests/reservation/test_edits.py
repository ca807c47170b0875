"""Edits, units and the order of rows."""

import pickle

import pytest
from reservation.instances import build_problem, build_random_problem

import slaplan
from slaplan.reservation import generate


@pytest.mark.parametrize("generated", [False, True])
def test_growth_and_a_price_are_applied_once(tmp_path, generated):
    (tmp_path / "scenario.toml").write_text('problem = "reservation"\n[generate]\nsize = 50')
    scenario = tmp_path if generated else "reservation"
    base = slaplan.load(scenario)
    grown = slaplan.load(scenario, {"classes.arrival_rate": "+30%", "server_price": 2})
    replaced = base.replace(edits={"classes.arrival_rate": "x1.3"}, server_price=2)
    for variant_problem in (grown, replaced, grown.replace(buffer=0), pickle.loads(pickle.dumps(grown))):
        assert variant_problem.load == pytest.approx(1.3 * base.load)
        assert (
            slaplan.solve(variant_problem).cost
            == 2 * slaplan.reservation.fewest_servers(variant_problem.load, base.max_rejection).servers
        )


def test_an_edit_of_service_times_reaches_the_classes_that_take_the_default():
    for times, key, expected in [
        ([1, None], "classes.service_time", [2, 6]),
        (None, "classes.Service Time", [6, 6]),
        (None, "classes.b.service_time", [3, 6]),
    ]:
        problem = build_problem([1, 1], [0.1, 0.1], times=times, service_time=3).replace(edits={key: "x2"})
        assert problem.service_time.tolist() == problem.replace(servers=5).service_time.tolist() == expected


def test_a_service_time_that_no_class_takes_is_refused(tmp_path):
    problem = build_problem([1, 1], [0.1, 0.1], times=[1, 2])
    with pytest.raises(slaplan.InputError, match="no effect"):
        problem.replace(service_time=3)
    slaplan.new("reservation", tmp_path)
    problem.classes.to_csv(tmp_path / "classes.csv", index=False)
    with pytest.raises(slaplan.InputError, match="no effect"):
        slaplan.load(tmp_path, {"service_time": 3})
    assert slaplan.load(tmp_path, {"classes.service_time": "x3"}).service_time.tolist() == [3, 6]
    assert not generate().replace(service_time=3).notes[1:]


@pytest.mark.parametrize(
    ("method", "variant"),
    [("exact", {}), ("search", {}), ("search", {"buffer": 2}), ("search", {"exclusive": True})],
    ids=str,
)
def test_prices_time_units_and_the_order_of_rows_leave_the_optimum(method, variant):
    problem = build_random_problem(3, 3, **variant)
    cost = slaplan.solve(problem, method).cost
    for factor in (1e-6, 1e6):
        priced = problem.replace(
            edits={"classes.rejection_cost": f"x{factor}"}, server_price=factor * problem.server_price
        )
        timed = problem.replace(
            edits={"classes.arrival_rate": f"x{factor}"},
            service_time=1 / factor,
            server_price=factor * problem.server_price,
        )
        for variant_problem in (priced, timed.replace(classes=timed.classes[::-1])):
            result = slaplan.solve(variant_problem, method)
            assert result.status == "optimal" and result.cost == pytest.approx(factor * cost, rel=1e-6, abs=0)
