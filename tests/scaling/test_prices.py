import pickle

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan

POOL = pd.DataFrame({"type": ["a", "b"], "price": [60, 80], "count": 5, "throughput": 100, "market": "m"})
HISTORY = pd.DataFrame({"time": [60], "type": "m", "price": 30})


def get_prices(problem):
    return problem.timeline.prices.T.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_maximum_zone_price_matches_reference_loop(seed):
    rng = np.random.default_rng(seed)
    history = pd.DataFrame(
        {"time": rng.permutation(600)[:12] - 100, "type": "a", "price": rng.integers(1, 50, 12)}
        | {"AvailabilityZone": rng.choice(["1a", "1b", "1c"], 12)}
    )
    timeline = build_single_type([50] * 10, prices=history).replace(gaps="hold").timeline
    rows = list(history.sort_values("time").itertuples())
    for time in range(0, 600, 7):
        latest = {row.AvailabilityZone: row.price for row in rows if row.time <= time}
        assert timeline.get_prices(time)[0] == max(latest.values(), default=60)


@pytest.mark.parametrize("header", ["ProductDescription", "Region", "flavour"])
def test_other_label_columns_are_selected_or_combined(header):
    history = pd.DataFrame({"time": [-30, -20, -15, -10], "type": "a", "price": [8, 2, 9, 3], header: list("xyxy")})
    with pytest.raises(slaplan.InputError, match=f'select = {{ {header} = "x" }}'):
        build_single_type([50, 50], prices=history)
    selected = build_single_type([50, 50], prices=history, series={"prices": {"select": {header: "y"}}})
    assert get_prices(selected) == [[3, 3]]
    assert get_prices(selected.replace(series={"prices": {"select": {header: "x"}}})) == [[9, 9]]
    assert get_prices(build_single_type([50, 50], prices=history, series={"prices": {"combine": "max"}})) == [[9, 9]]


def test_comment_is_not_a_label():
    history = pd.DataFrame({"time": [0, 60], "type": "a", "price": [8, 2], "comment": ["list price", "discount"]})
    assert get_prices(build_single_type([50, 50], prices=history)) == [[8, 2]]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"vm_types.price": "+50%"}, [[90, 45], [120, 45]]),
        ({"vm_types.a.price": "x2"}, [[120, 60], [80, 30]]),
        ({"vm_types.price": "+5"}, [[65, 35], [85, 35]]),
        ({"vm_types.b.price": 7}, [[60, 30], [7, 7]]),
        ({"prices.price": "x2"}, [[60, 60], [80, 60]]),
        ({"vm_types.price": "x2", "prices.m.price": "x2"}, [[120, 60], [160, 60]]),
    ],
)
def test_price_edit_applies_once_to_price_history(edits, expected):
    problem = build_single_type([50, 50], vm_types=POOL, prices=HISTORY, edits=edits)
    assert get_prices(problem) == expected
    assert get_prices(pickle.loads(pickle.dumps(problem)).replace()) == expected
    assert get_prices(build_single_type([50, 50], vm_types=POOL, prices=HISTORY).replace(edits=edits)) == expected


def test_history_of_another_period_is_refused():
    history = pd.DataFrame({"time": [-3e7, -3e7 + 60], "type": "a", "price": [8, 2]})
    with pytest.raises(slaplan.InputError, match="prices_from"):
        build_single_type([50, 50], prices=history)
    assert get_prices(build_single_type([50, 50], prices=history, prices_from=-3e7)) == [[8, 2]]
    assert get_prices(build_single_type([50, 50], prices=history, gaps="hold")) == [[2, 2]]
    assert get_prices(build_single_type([50, 50], prices=history[:1])) == [[8, 8]]


def test_spot_prices_add_note_on_interruptions():
    def has_note(**tables):
        return any("Interruptions" in note for note in slaplan.solve(build_single_type([50, 50], **tables), "dp").notes)

    assert has_note(vm_types=POOL, prices=HISTORY)
    assert has_note(vm_types=POOL.assign(type=["m5-spot", "m5"]))
    assert not has_note(vm_types=POOL)
