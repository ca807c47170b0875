import contextlib
import json

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, generate_scenario
from scaling.reference import ReferenceModel

import slaplan
from slaplan.problems.scaling import horizon, pricing
from slaplan.scaling import Scaling, generate

INVALID_VALUES = [
    0,
    -1,
    1e-300,
    1e300,
    1e29,
    10**30,
    float("nan"),
    float("inf"),
    "",
    "x",
    True,
    None,
    [],
    {},
    "2027-01-04",
    0.5,
]
KEYS = """from until gaps time_unit prices_from step_seconds horizon_seconds season_seconds penalty_per_violation
    workload prices performance performance.drop performance.profile transition
    transition.boot_seconds transition.shards
    transition.max_added transition.min_nodes transition.overhead_per_shard limits.budget limits.max_changes
    limits.max_violation_share prometheus.labels workload.rate workload.time vm_types.count vm_types.price
    vm_types.throughput vm_types.initial columns.workload.rate generate generate.size generate.types generate.count"""


def generate_edge_case(seed):
    """Return a scenario with zeros, ties, free violations, change limits of 0 or changes longer than the workload."""
    rng = np.random.default_rng(seed)
    values = generate_scenario(seed, steps=3, stateless=seed % 3 == 0)
    pool = values["vm_types"]
    load = values["workload"]
    for column, corners in {"price": [0, 36000], "throughput": [0, 100], "payback": [0.5]}.items():
        pool[column] = np.where(rng.random(len(pool)) < 0.5, rng.choice(corners, len(pool)), pool[column])
    pool["count"] = np.where(rng.random(len(pool)) < 0.3, pool["initial"], pool["count"])
    load["rate"] = (seed % 5 > 0) * np.where(rng.random(len(load)) < 0.4, 100, load["rate"])
    values["transition"] |= [{}, {"max_added": 0}, {"max_removed": 0}, {"boot_seconds": 100}][seed % 4]
    return values


@pytest.mark.parametrize("seed", range(12))
def test_edge_cases_match_exhaustive_search(seed):
    values = generate_edge_case(seed)
    problem = Scaling(**values)
    best = min(total[0] for _, total in ReferenceModel(values).enumerate_plans())
    for method in ("dp", "tree", "static", "search", "rhc", "threshold"):
        result = slaplan.solve(problem, method)
        assert result.valid and result.bound <= best * (1 + 1e-9) and result.cost >= best * (1 - 1e-9)
        assert result.status == "optimal" or method not in ("dp", "tree")


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_optimum_is_invariant_to_cost_scale_time_offset_and_row_order(factor, solver):
    values = generate_scenario(1, steps=5)
    values["limits"] = {"budget": 0.9 * slaplan.solve(Scaling(**values), "dp").metrics["vm_cost"]}
    best = min(
        total[0] for _, total in ReferenceModel(values).enumerate_plans() if total[1] <= values["limits"]["budget"]
    )
    for name in ("workload", "prices"):
        values[name] = values[name].assign(time=values[name]["time"] + 1.8e9).sample(frac=1, random_state=0)
    moved = Scaling(**values | {"vm_types": values["vm_types"][::-1], "until": values["until"] + 1.8e9}).replace(
        edits=dict.fromkeys(["vm_types.price", "vm_types.payback", "prices.price"], f"x{factor}"),
        penalty_per_violation=factor * values["penalty_per_violation"],
        limits={"budget": factor * values["limits"]["budget"]},
    )
    for method in ("exact", "exact:prune=false"):
        result = slaplan.solve(moved, method, solver=solver)
        assert (result.status, result.cost) == ("optimal", pytest.approx(factor * best, rel=1e-6))


def test_optimum_is_invariant_to_chunk_and_block_size(monkeypatch):
    best = slaplan.solve(Scaling(**generate_scenario(1, steps=12)), "dp").cost
    monkeypatch.setattr(pricing, "MAX_CHUNK_CELLS", 1)
    monkeypatch.setattr(horizon, "BLOCK_STEPS", 2)
    result = slaplan.solve(Scaling(**generate_scenario(1, steps=12)), "dp")
    assert [result.cost, result.bound] == pytest.approx([best, best])


@pytest.mark.parametrize("method", ["auto", "static", "search", "rhc"])
def test_large_pool_has_a_plan_at_any_time_limit(method):
    assert slaplan.solve(generate(size=20, types=8, count=30), method, time_limit=1e-9).valid


def test_window_too_long_to_forecast_is_refused():
    with pytest.raises(slaplan.InputError, match="Shorten horizon_seconds"):
        slaplan.solve(build_single_type([1, 1], horizon_seconds=1e7), "rhc")


def test_faults_of_all_files_are_reported_together(tmp_path):
    for name, text in {"w1.csv": "time,rate\n0,-1\n", "w2.csv": "time,load\n0,1\n", "w3.json": "{"}.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(slaplan.InputError) as caught:
        build_single_type(
            [], workload=tmp_path / "w*", vm_types=pd.DataFrame({"type": ["a"], "price": np.inf, "count": 1})
        )
    assert len(caught.value.faults) == 4


def load_fuzzed_keys(directory, rng):
    return slaplan.load(
        directory,
        {
            str(key): INVALID_VALUES[rng.integers(len(INVALID_VALUES))]
            for key in rng.choice(KEYS.split(), 1 + (rng.random() < 0.3))
        },
    )


def load_fuzzed_prometheus(directory, rng):
    def mutate_value(part):
        if rng.random() < 0.04:
            return INVALID_VALUES[rng.integers(len(INVALID_VALUES))]
        if isinstance(part, dict):
            return {key: mutate_value(value) for key, value in part.items()}
        return [mutate_value(value) for value in part] if isinstance(part, list) else part

    result = [{"metric": {"pod": pod}, "values": [[1.7e9 + 15 * i, "5"] for i in range(3)]} for pod in "xy"]
    (directory / "w.json").write_text(json.dumps(mutate_value({"data": {"result": result}})))
    return build_single_type([], workload=directory / "w.json", prometheus={"combine": "sum"})


@pytest.mark.parametrize("fuzzed", [load_fuzzed_keys, load_fuzzed_prometheus])
def test_fuzzed_input_is_solved_or_raises_input_error(fuzzed, tmp_path):
    slaplan.new("scaling", tmp_path, size=4)
    solved = 0
    for seed in range(30):
        with contextlib.suppress(slaplan.InputError):
            solved += slaplan.solve(fuzzed(tmp_path, np.random.default_rng(seed)), "threshold").valid
    assert 0 < solved < 30
