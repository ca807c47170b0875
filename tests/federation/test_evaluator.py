"""Each line of the books, worked out; the rules of a plan; and the evaluator against a plain loop."""

import numpy as np
import pytest
from federation.instances import build_federation, build_plan_tables, build_random_federation, get_plan_rows
from federation.reference import ReferenceEvaluator

import slaplan
from slaplan.federation import Plan
from slaplan.problems.federation import shortage

NAN = np.nan
HOSTS = ["a/x/a1", "a/x/a2", "a/y/a3", "b/z/b1", "c/z/c1"]
TERMS = [("b", 0.2, 0.1, 0.5), ("c", 0.3, 0.1, 1.0)]


def compute_accounts(problem, *plan):
    table = problem.accounts(build_plan_tables(*plan))
    return table.set_index((table["provider"] + "/" + table["data_centre"]).str.strip("/"))


def test_revenue_and_host_cost_by_data_centre():
    problem = build_federation(HOSTS, {"g": ("a", "gold", "", [2, 4, NAN], 4), "s": ("a", "bronze", "", 1, 1)})
    lines = compute_accounts(problem, [(0, "g", "a1"), (0, "s", "a3")])
    assert lines.loc["a/x", "revenue"] == pytest.approx(2 * 2 + 0.5 * 6 + 0.25 * 8)
    assert lines.loc["a/y", "revenue"] == pytest.approx(3)
    assert lines.loc[["a/x", "a/y", "b", ""], "hosts"].tolist() == pytest.approx([6 + 1, 3 + 1.5, 3, 17.5])
    assert lines.loc["a", "profit"] == pytest.approx(12 - 11.5)


def test_downtime_and_migrations_cost_only_beyond_the_allowances():
    problem = build_federation(HOSTS, {"g": ("a", "gold", "", 1, [1, 1, 4, 9])}, TERMS, ticks=4, downtime={"per_gb": 1})
    moves = [(1, "g", "a2"), (2, "g", "a3"), (3, "g", "b1")]
    lines = compute_accounts(problem, [(0, "g", "a1")], moves)
    # 0.1% of four hours is 14.4 s. The moves take 5 + 1, 15 + 1 and 30 + 4 s, at 1 a second.
    assert lines.loc[["a/x", "a/y"], "downtime_penalty"].tolist() == pytest.approx([22 - 14.4, 34])
    assert lines.loc[["a/x", "a/y"], "migration_penalty"].tolist() == [7, 7]
    metrics = slaplan.evaluate(problem.replace(account="a"), build_plan_tables([(0, "g", "a1")], moves)).metrics
    assert [metrics[f"migrations_{kind}"] for kind in ("in_centre", "between_centres", "out", "in")] == [1, 1, 1, 0]


def test_shortage_is_allocated_to_the_lowest_penalty_rate_first():
    vms = {
        "g": ("a", "gold", "", [8, 11, 1], 6),
        "s": ("a", "bronze", "", 3, [1, 1, 4]),
        "t": ("a", "bronze", "", 1, 1),
    }
    lines = compute_accounts(build_federation(HOSTS, vms), [(0, vm, "a1") for vm in vms])
    assert lines.loc["a", "cpu_penalty"] == pytest.approx(2 * 2 + (4 * 2 + 1 * 10))
    assert lines.loc["a", "ram_penalty"] == pytest.approx(1 * 3)


def test_partner_is_paid_for_delivered_use_and_compensates_penalties():
    problem = build_federation(HOSTS, {"s": ("a", "bronze", "", [5, 12, 5], 2)}, TERMS, account="a")
    lines = compute_accounts(problem, [(0, "s", "b1")])
    fee = 0.2 * (5 + 10 + 5) + 0.1 * 6
    assert lines.loc["a/(outsourced)", "outsourcing_paid"] == lines.loc["b/z", "outsourcing_received"]
    assert lines.loc["a", ["outsourcing_paid", "cpu_penalty", "compensation_received"]].tolist() == pytest.approx(
        [fee, 4, 2]
    )
    assert lines.loc["b", "cost"] == pytest.approx(4.5 - fee + 2)
    priced = slaplan.evaluate(problem, build_plan_tables([(0, "s", "b1")]))
    assert priced.cost == pytest.approx(9 + fee + 4 - 2) == pytest.approx(sum(priced.breakdown.values()))


@pytest.mark.parametrize(("host", "price"), [("b1", 0.2 * 0.9), ("c1", 0.3 * 0.66 * 0.9)])
def test_an_auction_is_priced_from_utilisation_and_the_second_round(host, price):
    vms = {"s": ("a", "bronze", "", 1, 0), "half": ("b", "bronze", "", [5, 0, 0], 0), "few": ("c", "bronze", "", 1, 0)}
    start = [(0, "s", "a1"), (0, "half", "b1"), (0, "few", "c1")]
    # b bids 0.2 × (0.6 + 0.6 × 50%) = 0.18 and leads; c bids 0.3 × 0.66 = 0.198, and then a tenth less.
    lines = compute_accounts(build_federation(HOSTS, vms, TERMS), start, [(1, "s", host, True)])
    assert lines.loc["a", "outsourcing_paid"] == pytest.approx(2 * price)


@pytest.mark.parametrize(
    ("placement", "migrations", "fault"),
    [
        ([], [], "starts, and has no host"),
        ([(1, "s", "a1"), (1, "x", "a1")], [], "no VM 'x'"),
        ([(1, "s", "a9")], [], "no host 'a9'"),
        ([(1, "s", "a1"), (0, "s", "a1")], [], "not live"),
        ([(1, "s", "a1")], [(1e30, "s", "a2")], "not live"),
        ([(1, "s", "a1")], [(2, "s", "a2"), (2, "s", "a3")], "twice"),
        ([(1, "s", "a1"), (2, "s", "a2")], [], "that is a migration"),
        ([], [(1, "s", "a1")], "that is a placement"),
        ([(1, "s", "a1")], [(2, "s", "a1")], "which it is on"),
        ([(1, "s", "a1")], [(2, "s", "c1")], "no terms"),
        ([(1, "s", "a1")], [(2, "s", "a2", True)], "auctioned"),
        ([(1, "s", "a2")], [], "must start on host 'a1'"),
    ],
)
def test_constraint_violation_is_reported(placement, migrations, fault):
    problem = build_federation(HOSTS, {"s": ("a", "bronze", "a1", [NAN, 1, 1], 1)}, TERMS[:1])
    result = slaplan.check(problem, build_plan_tables(placement, migrations))
    assert result.status == "invalid"
    assert fault in " ".join(result.faults)


def build_random_plan(problem, rng):
    rows = []
    host = {}
    for vm, tick in np.argwhere(problem.usage.live).tolist():
        owner = problem.vms.owner[vm]
        runs = tick > 0 and problem.usage.live[vm, tick - 1]
        target = rng.choice(np.flatnonzero(problem.may_host[owner]))
        if vm not in host and problem.vms.first_host[vm] >= 0:
            rows.append((tick, vm, target := problem.vms.first_host[vm], False))
        elif not runs or (rng.random() < 0.3 and target != host[vm]):
            known = (owner, problem.hosts.provider[host[vm]] if runs else owner)
            rows.append((tick, vm, target, problem.hosts.provider[target] not in known and rng.random() < 0.5))
        else:
            continue
        host[vm] = target
    return Plan.of(problem, rows)


@pytest.mark.parametrize("seed", range(12))
def test_accounts_match_reference_evaluator_and_payments_sum_to_zero(seed, monkeypatch):
    monkeypatch.setattr(shortage, "CELLS_PER_BLOCK", 200)  # several blocks of ticks
    problem = build_random_federation(seed)
    plan = build_random_plan(problem, np.random.default_rng(seed))
    table = problem.accounts(plan)
    providers = table[table["level"] == "provider"]
    federation_lines = table.iloc[-1]
    for (_, actual), plain in zip(
        providers.iterrows(), ReferenceEvaluator(problem).compute_accounts(get_plan_rows(plan)), strict=True
    ):
        lines = list(table.columns[3:-3])
        assert actual[lines].tolist() == pytest.approx([plain[line] for line in lines], abs=1e-9)
    for payment in ("outsourcing", "compensation"):
        assert federation_lines[f"{payment}_paid"] == pytest.approx(federation_lines[f"{payment}_received"])
        assert federation_lines[f"{payment}_paid"] > 0
    assert table.groupby("level")["profit"].sum().tolist() == pytest.approx([federation_lines["profit"]] * 3)
    assert slaplan.evaluate(problem, plan.tables()).cost == pytest.approx(
        federation_lines["hosts"] + federation_lines["penalties"]
    )
