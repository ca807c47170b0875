"""Each rule of negotiation, load balancing and the queues, on cases worked out by hand."""

import pandas as pd
import pytest
from leases.instances import build_problem

import slaplan
from slaplan.leases import compute_scores, simulate

METHODS = ["fifo", "gi-fifo", "rpca", "rpca:negotiation=false,give_up=false", "online", "search", "exact", "auto"]
RING = pd.DataFrame({"site": ["a", "b", "c"], "neighbours": ["b", "c a", "a"]})


def get_last_sla(nodes, leases, method="rpca", **values):
    return slaplan.solve(build_problem(nodes, leases, **values), method).plan.slas.iloc[-1]


def test_site_with_capacity_accepts():
    sla = get_last_sla([{}, {"site": "b"}], [{"flexibility": 0.5}])
    assert (sla.outcome, sla.site, sla.hops, sla.cpu, sla.memory, sla.machines) == ("accepted", "a", 0, 2000, 2, 1)


@pytest.mark.parametrize(
    ("node", "terms"), [({"speed": 1600}, (1600, 2, 4)), ({"memory": 6}, (2000, 2, 3)), ({"memory": 5}, (2000, 1, 4))]
)
def test_counter_offer_maximizes_value_and_precedes_forwarding(node, terms):
    nodes = [{"slots": 4} | node, {"site": "b", "slots": 4}]
    sla = get_last_sla(nodes, [{"machines": 4, "flexibility": 0.5}])
    assert (sla.outcome, sla.site) == ("counter-offer", "a")
    assert sla.cpu * sla.memory * sla.machines == terms[0] * terms[1] * terms[2]


def test_lease_is_forwarded_to_nearest_site_if_counter_offer_exceeds_flexibility():
    nodes = [{"speed": 1400}, {"site": "b"}, {"site": "c"}]
    lease = {"flexibility": 0.25}
    assert get_last_sla(nodes, [lease], sites=RING).site == "b"
    assert tuple(get_last_sla(nodes, [lease, lease], sites=RING)[["site", "hops"]]) == ("c", 2)
    near = get_last_sla(nodes, [lease, lease], sites=RING, rules={"max_hops": 1})
    assert (near.site, near.start) == ("b", 10)


def test_when_a_whole_ring_is_full_a_lease_joins_the_shortest_queue():
    problem = build_problem([{"site": site} for site in "abc"], [{"arrival": time} for time in range(5)], sites=RING)
    assert problem.routes == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
    assert "".join(slaplan.solve(problem, "rpca").plan.slas["site"]) == "abcab"


def test_without_negotiation_a_lease_is_signed_as_asked_and_the_shortfall_is_a_penalty():
    problem = build_problem([{"speed": 1600}], [{"flexibility": 0.25, "penalty_cpu": 70}])
    assert slaplan.solve(problem, "rpca").cost == pytest.approx(20)
    assert slaplan.solve(problem, "rpca:negotiation=false").breakdown["cpu"] == 70


@pytest.mark.parametrize(
    ("method", "start", "granted_memory", "penalty"),
    [
        ("rpca:negotiation=false", 1, 4, 100),
        ("rpca:negotiation=false,underprovision=false", 10, 6, 0),
        ("rpca", 10, 6, 0),
    ],
)
def test_only_without_negotiation_a_lease_starts_on_short_memory(method, start, granted_memory, penalty):
    result = slaplan.solve(build_problem([{"slots": 2}], [{"memory": 4}, {"memory": 6, "arrival": 1}]), method)
    assert (result.plan.slas["start"][1], result.plan.grants["memory"][1]) == (start, granted_memory)
    assert result.breakdown["memory"] == penalty


@pytest.mark.parametrize(("speed", "start", "penalty"), [(1000, 1, 100), (999, 10, 0)])
def test_without_negotiation_a_lease_starts_on_a_slower_node_down_to_least_grant(speed, start, penalty):
    result = slaplan.solve(build_problem([{}, {"speed": speed}], [{}, {"arrival": 1}]), "rpca:negotiation=false")
    assert (result.plan.slas["start"][1], result.breakdown["cpu"]) == (start, penalty)


def test_without_forwarding_a_lease_stays_at_its_site():
    nodes = [{"os": "x"}, {"site": "b", "os": "y"}]
    assert get_last_sla(nodes, [{}, {}], "rpca:forwarding=false").start == 10
    assert "forwarding is off" in get_last_sla(nodes, [{"os": "y"}], "rpca:forwarding=false").reason


@pytest.mark.parametrize(
    ("lease", "reason"),
    [
        ({"os": "plan9"}, "no node within reach has plan9"),
        ({"software": "db"}, "no node within reach has db"),
        ({"cpu": 2001}, "has a speed of 2001"),
        ({"memory": 9}, "has 9 of memory"),
        ({"machines": 2}, "holds 2 such machines"),
        ({"deadline": 9}, "would miss its deadline"),
    ],
)
def test_a_lease_that_no_site_can_ever_serve_is_refused_with_the_reason_and_blocks_no_other(lease, reason):
    problem = build_problem([{}, {"site": "b"}], [lease | {"penalty_cpu": 0}, {"penalty_cpu": 0}])
    for method in METHODS:
        result = slaplan.solve(problem, method)
        assert reason in result.plan.slas["reason"][0] and reason in result.notes[0]
        assert (result.status, result.cost, result.plan.slas["start"][1]) == ("optimal", 100, 0)


def test_a_lease_that_waits_past_its_deadline_is_given_up_or_forfeits():
    problem = build_problem([{}], [{}, {"deadline": 19}])
    assert "no longer meet its deadline" in slaplan.solve(problem, "fifo").plan.slas["reason"][1]
    assert slaplan.solve(problem, "fifo:give_up=false").breakdown["forfeited"] == 100


def test_lookahead_lets_a_small_lease_pass_a_large_one():
    nodes = [{"slots": 2}]
    leases = [{}, {"machines": 2}, {}]
    assert (get_last_sla(nodes, leases, "fifo").start, get_last_sla(nodes, leases, "fifo:lookahead=0").start) == (0, 20)


@pytest.mark.parametrize(("speed", "node"), [(2000, "n2"), (20_000, "n1")])
def test_a_machine_goes_to_the_first_node_below_the_average_load_weighted_by_speed(speed, node):
    # Loads are 2, 1 and 0: their mean is 1 at equal speeds, and 1.75 if n0 is ten times as fast.
    nodes = [{"slots": 4, "os": "x", "speed": speed}, {"slots": 4, "os": "y"}, {"slots": 4}]
    problem = build_problem(nodes, [{"os": "x", "machines": 2}, {"os": "y"}, {"arrival": 1}])
    assert slaplan.solve(problem, "fifo").plan.grants["node"].iloc[-1] == node
    assert slaplan.solve(problem, "fifo:balancing=false").plan.grants["node"].iloc[-1] == "n0"


def test_with_no_node_below_average_the_least_loaded_serves():
    nodes = [{"slots": 4, "software": "p q"}, {"slots": 4, "software": "q r"}, {"speed": 90_000}]
    leases = [{"software": "p", "machines": 2}, {"software": "r"}, {"software": "q", "arrival": 1}]
    assert slaplan.solve(build_problem(nodes, leases), "fifo").plan.grants["node"].iloc[-1] == "n1"


def test_the_score_is_a_weighted_mean_of_normalised_terms_from_1_to_10():
    weights = {"weight_memory": 2, "weight_cpu": 1, "weight_wait": 1, "weight_payment": 4}
    leases = [{"max_wait": 40, "memory": 8}, {"max_wait": 10, "memory": 2, "cpu": 1000, "payment": 50}]
    scores = compute_scores(build_problem([{}], [lease | weights for lease in leases]))
    assert scores == pytest.approx([10, 1 + 9 * (2 * 0.25 + 0.5 + 0.25 + 4 * 0.5) / 8])


def get_service_order(method, waits=(None,) * 4):
    """l0 holds the only slot until 10. Payments give l1 to l4 the scores 9.1, 3.25, 3.7 and 5.5."""
    others = dict.fromkeys(["weight_memory", "weight_cpu", "weight_wait", "penalty_memory", "penalty_cpu"], 0)
    rows = zip([100, 90, 25, 30, 50], [0, 5, 7, 4, 8], [None, *waits], strict=True)
    leases = [
        others
        | {"arrival": i, "payment": payment, "penalty_wait": penalty - i / 2, "penalty_payment": i / 2}
        | {"max_wait": wait}
        for i, (payment, penalty, wait) in enumerate(rows)
    ]
    return list(slaplan.solve(build_problem([{}], leases), method).plan.slas.sort_values("start").index[1:])


def test_in_the_sample_period_rpca_serves_by_score():
    assert get_service_order("rpca:sample_seconds=1000") == [1, 4, 3, 2]


def test_after_sample_period_rpca_serves_by_class_penalty_then_lease_penalty():
    # l2 and l3 share a class, whose 7 + 4 beats l4's 8 until l2 has gone.
    assert get_service_order("rpca:sample_seconds=0") == [2, 4, 1, 3]
    assert get_service_order("rpca:sample_seconds=15") == [1, 2, 4, 3]


def test_gi_fifo_prefers_a_lease_that_can_still_meet_its_wait():
    assert get_service_order("gi-fifo") == [2, 4, 1, 3]
    assert get_service_order("gi-fifo", waits=(None, 7, 7, None)) == [3, 4, 2, 1]
    assert get_service_order("gi-fifo", waits=(None, 7, 6, None)) == [2, 4, 1, 3]


def test_fifo_serves_by_arrival():
    assert get_service_order("fifo") == [1, 2, 3, 4]


def test_simulate_uses_custom_queue():
    class Lifo(set):
        def choose(self, now):
            return max(self)

    assert list(simulate(build_problem([{}], [{}] * 3), Lifo).slas["start"]) == [20, 10, 0]
