"""Properties of whole runs: against a plain loop, blind to the future and to partners, and stoppable."""

from dataclasses import replace

import numpy as np
import pytest
from federation.instances import build_federation, build_random_federation, get_plan_rows
from federation.reference import ReferenceSimulation

import slaplan
from slaplan.federation import Headroom, ThreeLevels, generate, simulate
from slaplan.methods.federation.heuristic import run_strategy

ONLINE = ["listed", "combination-1", "combination-2", "combination-3", "combination-4", "headroom"]


@pytest.mark.parametrize("seed", range(25))
def test_simulation_matches_reference_simulation(seed, monkeypatch):
    monkeypatch.setattr("slaplan.heuristics.federation.state.LOOKAHEAD_TICKS", 1 + 2 * seed)
    problem = build_random_federation(seed, ticks=40)
    plain = ReferenceSimulation(problem).simulate_plan(problem.providers.strategies)
    assert sorted(get_plan_rows(simulate(problem))) == sorted(plain)


@pytest.mark.parametrize("seed", range(4))
def test_every_live_vm_is_on_exactly_one_host_and_no_plan_is_below_the_bound(seed):
    problem = build_random_federation(seed, account=["federation", "a", "b", "broker"][seed])
    for method in [*ONLINE, "hindsight"]:
        result = slaplan.solve(problem, method)
        assert result.valid
        assert problem.compute_lower_bound() <= result.cost
        hosts = np.zeros(problem.usage.live.shape, int)
        for tick, vm, *_ in get_plan_rows(result.plan):
            hosts[vm, tick] += 1
        live = problem.usage.live
        starts = live & ~np.pad(live, ((0, 0), (1, 0)))[:, :-1]
        assert (hosts[starts] == 1).all()
        assert (hosts <= live).all()


@pytest.mark.parametrize("method", [*ONLINE, "milp"])
def test_no_strategy_reads_a_later_tick(method):
    for seed, cut in ((0, 1), (1, 5), (2, 9))[method == "milp" :]:
        problem, other = (build_random_federation(item, ticks=12) for item in (seed, seed + 50))
        use = problem.usage.use.copy()
        live = problem.usage.live.copy()
        use[:, :, cut + 1 :] = other.usage.use[:, :, cut + 1 :]
        live[:, cut + 1 :] = other.usage.live[:, cut + 1 :]
        use[live[:, cut - 1], :, cut] *= 3  # of this tick, only a new VM's first sample is known
        changed = problem.replace(usage=replace(problem.usage, use=use, live=live))
        first, second = (get_plan_rows(slaplan.solve(item, method).plan) for item in (problem, changed))
        assert [row for row in first if row[0] <= cut] == [row for row in second if row[0] <= cut]
        assert first != second


@pytest.mark.parametrize("method", [*ONLINE, "milp"])
def test_no_strategy_reads_a_partners_private_state(method):
    """Partners with room for everything and fixed bids answer alike, whatever their hosts, VMs and costs are."""
    base = build_random_federation(3, ticks=12, account="a")
    plans = []
    for size in (1, 3):
        hosts = base.table("hosts")
        vms = base.table("vms")
        use = base.usage.use.copy()
        hosts.loc[hosts["provider"] != "a", ["cores", "ram_gb", "price", "power_price"]] = 1000 * size
        hosts.loc[hosts["provider"] == "a", "cores"] = 2
        use[base.vms.owner != 0] *= size
        problem = base.replace(
            hosts=hosts,
            vms=vms.assign(provider=vms["provider"].replace("broker", "b"), host=""),
            providers=base.table("providers").assign(idle_bid=0.8, full_bid=0.8),
            usage=replace(base.usage, use=use),
        )
        rows = get_plan_rows(slaplan.solve(problem, method).plan)
        seller = problem.hosts.provider
        is_owned = problem.vms.owner == 0
        plans.append(
            [(t, vm, seller[h], h * (seller[h] == 0), is_auction) for t, vm, h, is_auction in rows if is_owned[vm]]
        )
    assert plans[0] == plans[1]
    assert any(row[2] != 0 for row in plans[0])


@pytest.mark.parametrize(
    "forbidden_access",
    [
        lambda site: site.use(1),
        lambda site: site.history([1], 2),
        lambda site: site.describe_vms([1]),
        lambda site: site.quotes(1),
        lambda site: site.get_contract_price(1),
        lambda site: site.use(2),
        lambda site: site.get_hosted_vms(1),
        lambda site: site.move(0, 1),
        lambda site: site.move(1, 0),
        lambda site: site.hand_back(1),
    ],
)
def test_site_rejects_access_to_partner_or_future_state(forbidden_access):
    class IntrusiveStrategy(ThreeLevels):
        def relieve(self, site, hosts):
            forbidden_access(site)

    vms = {"own": ("a", "gold", "a1", 9.5, 0), "theirs": ("b", "gold", "b1", 1, 0)}
    problem = build_federation(["a/x/a1", "b/x/b1"], vms | {"later": ("a", "gold", "", [np.nan, np.nan, 1], 0)})
    with pytest.raises(slaplan.InputError, match="A strategy"):
        simulate(problem, {"a": IntrusiveStrategy()})


def test_guest_history_starts_at_its_arrival():
    seen = []

    class RecordingStrategy(Headroom):
        def review(self, site):
            seen.append(site.history(site.get_hosted_vms(0), 4)[0, 0].tolist())

    vms = {"p": ("a", "bronze", "a1", [1, 2, 3, 4, 5], 0), "q": ("a", "gold", "a1", [1, 7.5, 1, 1, 1], 0)}
    simulate(build_federation(["a/x/a1", "b/x/b1"], vms, [("b", 1, 1, 0)], ticks=5), {"b": RecordingStrategy(4)})
    assert seen == [[2000, 2000, 3000, 4000]]


def test_ctrl_c_returns_a_valid_plan():
    class Interrupted(ThreeLevels):
        def relieve(self, site, hosts):
            super().relieve(site, hosts)
            if site.tick > 10:
                raise KeyboardInterrupt

    method = slaplan.Method("cut", lambda problem, run: run_strategy(problem, run, lambda _: Interrupted()))
    result = slaplan.solve(build_random_federation(0), method)
    assert result.valid
    assert result.interrupted
    assert 0 < result.plan.migrations["tick"].max() <= 12
    assert "no VM migrates after that" in " ".join(result.notes)


@pytest.mark.parametrize("method", ["headroom", "auto"])
def test_timeout_returns_a_valid_plan(method):
    result = slaplan.solve(generate("paper", size=600, ticks=200), method, time_limit=1e-6)
    assert result.valid
    assert "stopped at tick 0" in " ".join(result.notes)
