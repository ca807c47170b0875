"""Edits and growth in demand, for tables, generated scenarios and job logs."""

import pickle

import pandas as pd
import pytest
from leases.instances import build_problem
from leases.test_reading import LOG, NODES

import slaplan

SOURCES = {
    "table": 'nodes = "nodes.csv"\nleases = "leases.csv"',
    "log": 'nodes = "nodes.csv"\nleases = "jobs.swf"\n[swf]\nwait_factor = 1',
    "generated": "[generate]\nsize = 3",
}


@pytest.fixture
def load(tmp_path):
    NODES.to_csv(tmp_path / "nodes.csv", index=False)
    build_problem([{}], [{"arrival": time} for time in (4, 6, 9)]).leases.to_csv(tmp_path / "leases.csv", index=False)
    (tmp_path / "jobs.swf").write_text(LOG)

    def load_source(source, overrides=None):
        (tmp_path / "scenario.toml").write_text(f'problem = "leases"\n{SOURCES[source]}')
        return slaplan.load(tmp_path, overrides)

    return load_source


@pytest.mark.parametrize("source", SOURCES)
def test_edits_apply_once_to_every_kind_of_input(load, source, tmp_path):
    base = load(source)
    edits = {"leases.memory": "+30%", f"leases.{base.leases['lease'][1]}.payment": 7, "nodes.memory": "x2"}
    edited = load(source, edits | {"arrival_rate": 2})
    for path in tmp_path.iterdir():
        path.unlink()
    copies = edited.replace(rules={"max_hops": 0}), pickle.loads(pickle.dumps(edited))
    for problem in (edited, base.replace(edits=edits, arrival_rate=2), *copies):
        assert problem.requests.memory == pytest.approx(1.3 * base.requests.memory)
        assert problem.fleet.memory == pytest.approx(2 * base.fleet.memory)
        assert problem.requests.payment[:2].tolist() == [base.requests.payment[0], 7]
        assert problem.leases["arrival"].diff()[1:].tolist() == (base.leases["arrival"].diff()[1:] / 2).tolist()
        assert slaplan.solve(problem, "rpca").valid and not any("no effect" in note for note in problem.notes)


@pytest.mark.parametrize("origin", [0, 1.8e9, pd.Timestamp("2027-03-01", tz="UTC").as_unit("s")])
def test_arrival_rate_preserves_time_from_arrival_to_deadline(origin):
    second = 1 if isinstance(origin, int | float) else pd.Timedelta(1, "s").as_unit("s")
    rows = [{"arrival": origin + time * second, "deadline": origin + (time + 10) * second} for time in range(50)]
    requests = build_problem([{}], [*rows, {"arrival": origin}], arrival_rate=1.3).requests
    assert requests.arrival[49] - requests.arrival[0] == pytest.approx(49e6 / 1.3)
    assert (requests.latest_start == requests.arrival)[:50].all() and requests.latest_start[50] == float("inf")


def test_inapplicable_overrides_raise_input_error(load):
    with pytest.raises(slaplan.InputError, match="swf have no effect"):
        load("table", {"swf.price_per_hour": 2})
    for overrides, message in [({"leases.9.cpu": 1}, "no lease '9'"), ({"columns.leases.cpu": "x"}, "job log")]:
        with pytest.raises(slaplan.InputError, match=message):
            load("log", overrides)


def test_leases_need_a_site_if_the_first_one_cannot_reach_all():
    problem = slaplan.load("leases")
    problem = problem.replace(leases=problem.leases.drop(columns="site"))
    with pytest.raises(slaplan.InputError, match=r"set leases\.site=site-1"):
        problem.replace(rules={"max_hops": 0})
    assert not problem.replace(rules={"max_hops": 0}, edits={"leases.site": "site-1"}).requests.origin_site.any()
