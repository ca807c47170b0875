"""Currencies, epochs, the order of rows, odd corners and odd keys change no answer and raise no traceback."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from federation.instances import (
    CATEGORIES,
    build_federation,
    build_plan_tables,
    build_random_federation,
    get_plan_rows,
    write_bitbrains_file,
)

import slaplan
from slaplan.federation import Plan, generate, read_trace


def scale_prices(problem, factor):
    edits = {
        f"{table}.{column}": f"x{factor}"
        for table in ("hosts", "categories", "terms")
        for column in problem.table(table)
        if column.endswith(("price", "penalty"))
    }
    return problem.replace(edits=edits)


def test_the_optimum_in_other_currencies_epochs_and_orders(solver):
    base = build_random_federation(2, vms=3, ticks=4, hosts=3, time_unit="hours", tick_seconds=300, max_gap_seconds=0)
    base = base.replace(usage=base.table("usage"))
    best = slaplan.solve(base, "exact").cost
    shuffled = {
        name: base.table(name).sample(frac=1, random_state=1) for name in ("usage", "vms", "hosts", "providers")
    }
    shuffled["usage"]["time"] += 1.7e9
    for problem, factor in (
        (scale_prices(base, 1e-6), 1e-6),
        (scale_prices(base, 1e6), 1e6),
        (base.replace(**shuffled, check_time_unit=False), 1),
    ):
        result = slaplan.solve(problem, "exact", solver=solver, threads=1)
        assert (result.status, result.cost / factor) == ("optimal", pytest.approx(best))


def test_headroom_plan_is_invariant_to_currency():
    base = build_random_federation(1, ticks=12)
    plans = [get_plan_rows(slaplan.solve(scale_prices(base, factor), "headroom").plan) for factor in (2**-20, 1, 2**20)]
    assert plans[0] == plans[1] == plans[2]


def test_payments_between_partners_leave_no_rounding_in_the_federations_cost():
    problem = build_random_federation(0, ticks=6)
    plan = slaplan.solve(problem, "listed").plan
    expensive = problem.replace(scale={"outsourcing_price": 1e20})
    assert expensive.evaluate(plan).cost == problem.evaluate(plan).cost == expensive.accounts(plan)["cost"].iloc[-1]


def test_downtime_that_exactly_meets_the_allowance_is_free():
    keys = {"categories": CATEGORIES.assign(availability=0.9), "tick_seconds": 100, "downtime": {"provider": 30}}
    problem = build_federation(["a/x/a1", "b/x/b1"], {"p": ("a", "gold", "", 1, 1)}, [("b", 0, 0, 0)], **keys)
    assert slaplan.evaluate(problem, build_plan_tables([(0, "p", "a1")], [(1, "p", "b1")])).metrics["penalties"] == 0


@pytest.mark.parametrize("row", [(0, 0, -1, 0), (0, 1, 0, 0), (0.5, 0, 0, 0), (0, 0, 0), (0, "p", "a1", 0)])
def test_plan_of_rejects_invalid_indices(row):
    with pytest.raises(slaplan.InputError, match=r"Plan\.of"):
        Plan.of(build_federation(["a/x/a1"], {"p": ("a", "gold", "", 1, 1)}), [row])


def test_unreachable_trigger_threshold_causes_no_migration():
    vms = {"p": ("a", "gold", "a1", [6, 1, 1], 1), "q": ("a", "gold", "a1", 3.5, 1)}
    problem = build_federation(["a/x/a1", "a/x/a2"], vms, triggers={"urgent": 1e30})
    assert slaplan.solve(problem, "listed").metrics["migrations"] == 0


def test_a_plan_may_be_written_in_the_scenarios_format(tmp_path):
    problem = build_federation(["a/x/malmö"], {"p": ("a", "gold", "", 1, 1)}, format={"encoding": "cp1252"})
    for name, table in build_plan_tables([(0, "p", "malmö")]).items():
        table.to_csv(tmp_path / f"{name}.csv", index=False, encoding="cp1252")
    assert slaplan.evaluate(problem, tmp_path).valid


@pytest.mark.parametrize("keys", [{"size": 25_000, "ticks": 1000}, {"family": "paper", "size": 1, "ticks": 10**8}])
def test_generator_rejects_sizes_over_the_limit(keys):
    with pytest.raises(slaplan.InputError, match="ticks"):
        generate(**keys)


@pytest.mark.parametrize("family", ["small", "paper"])
def test_too_many_generated_vms_are_refused(family):
    with pytest.raises(slaplan.InputError, match="25000"):
        generate(family, size=200_000, ticks=2)


def test_headroom_names_a_method_for_too_many_hosts():
    problem = build_federation(["a/x/a1"], {"p": ("a", "gold", "", 1, 1)}, edits={"hosts.count": 10_001})
    with pytest.raises(slaplan.InputError, match="Use combination-4"):
        slaplan.solve(problem, "headroom")


EXTREME_VALUES = [0, -1, 1e-300, 1e29, 1e300, np.nan, np.inf, True, "", "x", "x0", "x1e9", [], {}, 0.5, 2, 10**30]
KEYS = ["account", "tick_seconds", "max_gap_seconds", "skip_ticks", "ticks", "second_round_cut", "traces", "usage"]
KEYS += ["triggers.at_risk", "triggers.urgent", "downtime.provider", "downtime.per_gb", "ratings.half_life_hours"]
KEYS += ["ratings.shortlist", "ratings.cpu", "scale.shortage_penalty", "scale.outsourcing_price", "usage.demand"]
KEYS += ["hosts.count", "hosts.cores", "hosts.power_price", "vms.cpu_ghz", "vms.host", "terms.compensation"]
KEYS += ["providers.idle_bid", "categories.availability", "categories.max_migrations", "categories.cpu_penalty"]


def test_extreme_setting_gives_valid_plan_or_input_error():
    base = build_random_federation(0, vms=6, ticks=5, hosts=3)
    rng = np.random.default_rng(0)
    solved = 0
    for key in rng.choice(KEYS, 16, replace=False).tolist():
        changes = slaplan.io.scenario.parse_overrides(
            "federation", {key: EXTREME_VALUES[rng.integers(len(EXTREME_VALUES))]}
        )
        with contextlib.suppress(slaplan.InputError):
            result = slaplan.solve(base.replace(**changes), "headroom")
            assert np.isfinite(result.cost), changes
            solved += 1
    assert solved


@pytest.mark.parametrize("layout", ["bitbrains", "planetlab"])
def test_corrupted_trace_is_read_or_rejected(tmp_path, layout):
    path = tmp_path / "1.csv"
    rng = np.random.default_rng(0)
    refused = 0
    write_bitbrains_file(path, [(0, 10), (300, 20)])
    content, sizes = (path.read_bytes(), {}) if layout == "bitbrains" else (b"10\n20\n", {"cpu_ghz": 1, "ram_gb": 1})
    for corruption in rng.choice(
        [b"", b"\xff", b";", b"\n", b'"', b"e99", b"-", b"nan", b"inf", b",", b"99999999"], 25
    ):
        offset = rng.integers(len(content) // 2, len(content))
        path.write_bytes(content[:offset] + corruption + content[offset + rng.integers(4) :])
        try:
            usage = read_trace(tmp_path, layout, **sizes)
        except slaplan.InputError:
            refused += 1
        else:
            assert min(usage.use.min(), usage.size.min()) >= 0
    assert refused


@pytest.mark.parametrize("names", [["p", "p"], ["p", None], 5])
def test_arrays_need_a_name_for_each_vm(names):
    with pytest.raises(slaplan.InputError, match="Usage"):
        slaplan.federation.Usage.of(names, pd.DataFrame([[1], [1]]), [[1], [1]])
