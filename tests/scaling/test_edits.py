import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan
from slaplan.scaling import generate

POOL = "type,price,count,throughput\na,60,5,100\nb,90,5,200\n"
SERIES = [{"metric": {"pod": pod}, "values": [[60 * i, str(5 * (i + 1))] for i in range(4)]} for pod in "xy"]
FORMS = {  # each holds the rates 10, 20, 30 and 40
    "rates": ('workload = "w.csv"', {"w.csv": "time,rate\n0,10\n60,20\n120,30\n180,40\n"}),
    "renamed counts": (
        'workload = "w.csv"\ncolumns.workload.count = "Hits"',
        {"w.csv": "time,Hits\n0,600\n60,1200\n120,1800\n180,2400\n"},
    ),
    "several files": (
        'workload = "w*.csv"',
        {"w1.csv": "time,rate\n0,10\n60,20\n", "w2.csv": "time,count\n120,1800\n180,2400\n"},
    ),
    "prometheus": ('workload = "w.json"\nprometheus.combine = "sum"', {"w.json": json.dumps(SERIES)}),
}
RATES = np.array([10, 20, 30, 40])


def load_and_pickle(directory, form, overrides=None):
    """Load a scenario, delete its files, and return the problem after a pickle round trip."""
    keys, files = FORMS[form]
    scenario = f'problem = "scaling"\nvm_types = "pool.csv"\npenalty_per_violation = 1\n{keys}'
    for name, text in (files | {"pool.csv": POOL, "scenario.toml": scenario}).items():
        (directory / name).write_text(text)
    problem = slaplan.load(directory, overrides)
    for path in directory.iterdir():
        path.unlink()
    return pickle.loads(pickle.dumps(problem))


@pytest.mark.parametrize("key", ["workload.rate", "workload.count"])
@pytest.mark.parametrize("form", FORMS)
def test_growth_applies_once_to_every_form_of_workload(tmp_path, form, key):
    grown = load_and_pickle(tmp_path, form, {key: "+30%", "vm_types.b.price": "x2"})
    copy = grown.replace(gaps="interpolate")
    again = grown.replace(edits={key: "x2"})
    assert grown.timeline.load == pytest.approx(1.3 * RATES) and copy.timeline.load == pytest.approx(1.3 * RATES)
    assert again.timeline.load == pytest.approx(2.6 * RATES) and again.cluster.price.tolist() == [60, 180]
    assert grown.replace(edits={"workload.rate": 7}).timeline.load.tolist() == [7] * 4
    assert slaplan.solve(again, "dp").status == "optimal"


def test_edit_accepts_source_column_name(tmp_path):
    grown = (
        load_and_pickle(tmp_path, "renamed counts", {"workload.Hits": "x2"}).replace(**{"from": 60}).replace(until=180)
    )
    assert grown.timeline.load.tolist() == [40, 60] and grown.history.load.tolist() == [20]
    fresh = load_and_pickle(tmp_path, "renamed counts", {"workload.Hits": "x2"})
    assert fresh.replace(workload=pd.DataFrame({"time": [60, 120], "Hits": 60})).timeline.load.tolist() == [1, 1]


def test_replace_can_select_another_series(tmp_path):
    one = load_and_pickle(tmp_path, "prometheus", {"workload.rate": "x4"}).replace(prometheus={"labels": {"pod": "y"}})
    assert one.timeline.load == pytest.approx(2 * RATES)


def test_generated_tables_and_profiles_take_edits():
    base = generate("paper-spikes", size=1000)
    edited = slaplan.load("scaling-paper-spikes", {"workload.rate": "+30%", "profile.throughput": "x2"}).replace()
    assert edited.operations == pytest.approx(1.3 * base.operations)
    assert edited.cluster.throughput_of(base.initial) == pytest.approx(2 * base.cluster.throughput_of(base.initial))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edits": {"workload.rat": "x2"}}, "Did you mean 'rate'"),
        ({"edits": {"workload.monday.rate": "x2"}}, "have no names"),
        ({"edits": {"workload.rate": "-130%"}}, "negative"),
        ({"edits": {"workload.count": "+5"}}, "cannot be added"),
        ({"edits": {"workload": 1}}, "no column"),
        ({"edits": {"prices.price": "x2"}}, "no table 'prices'"),
        ({"columns": {"workload": {"rate": "other"}}}, "Give the workload again"),
    ],
)
def test_edit_that_cannot_apply_is_refused(changes, message):
    with pytest.raises(slaplan.InputError, match=message):
        build_single_type([1, 2]).replace(**changes)
