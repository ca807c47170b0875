"""Users' online policies."""

import pytest
from federation.instances import build_federation, build_random_federation, get_plan_rows

import slaplan
from slaplan.federation import Headroom, Quote


@pytest.fixture(scope="module")
def problem():
    vms = {"p": ("a", "gold", "a1", 6, 1), "q": ("a", "bronze", "a1", 3.5, 1), "r": ("b", "gold", "b1", 1, 1)}
    return build_federation(["a/x/a1", "a/x/a2", "b/x/b1"], vms, [("b", 1, 1, 0)], account="a")


def test_a_function_relieves_hosts_and_gets_its_options_and_the_seed(problem):
    def evict_vm(site, hosts, target=0, seed=None):
        site.move(site.get_hosted_vms(hosts[0])[seed], target)

    result = slaplan.solve(problem, slaplan.online(evict_vm), target=1, seed=1)
    assert result.plan.migrations[["tick", "vm", "host"]].values.tolist() == [[1, "q", "a2"]]


def test_policy_class_is_instantiated_per_run_and_provider():
    problem = build_random_federation(0, ticks=12)
    policy = slaplan.online(Headroom)
    expected = get_plan_rows(slaplan.solve(problem, "headroom", review_hours=1).plan)
    assert [get_plan_rows(slaplan.solve(problem, policy, review_ticks=4).plan) for _ in range(2)] == [
        expected,
        expected,
    ]


def test_undefined_decisions_fall_back_to_configured_strategy(problem):
    class ReviewOnlyPolicy:
        review_ticks = 1

        def review(self, site):
            assert site.provider == 0

    assert get_plan_rows(slaplan.solve(problem, slaplan.online(ReviewOnlyPolicy)).plan) == get_plan_rows(
        slaplan.solve(problem, "listed").plan
    )


@pytest.mark.parametrize(
    ("action", "fault"),
    [
        (lambda site: site.move(0, 0), "'p') to the host that it is on"),
        (lambda site: [site.move(0, 1), site.move(0, 0)], "twice"),
        (lambda site: site.move(0, 1.5), "chose host 1.5"),
        (lambda site: site.move(0, None), "chose host None"),
        (lambda site: site.move(-2, 1), "gave -2 for a VM"),
        (lambda site: site.move("p", 1), "gave 'p' for a VM"),
        (lambda site: site.fits(99), "gave 99 for a VM"),
        (lambda site: site.outsource(0, None), "none of site.quotes"),
        (lambda site: site.outsource(0, Quote(7, 0, (0, 0), 0, 1)), "none of site.quotes"),
        (lambda site: [site.outsource(vm, quote) for quote in site.quotes(0) for vm in (0, 1)], "has not agreed"),
    ],
)
def test_rule_violation_is_reported_as_invalid(problem, action, fault):
    result = slaplan.solve(problem, slaplan.online(lambda site, hosts: action(site)))
    assert (result.status, result.cost) == ("invalid", None)
    assert "at tick 1" in result.faults[0]
    assert fault in result.faults[0]


def test_order_may_not_drop_a_vm():
    class DroppingPolicy:
        def order(self, site, vms):
            return vms[1:]

    assert (
        "each new VM once"
        in slaplan.solve(build_random_federation(0, ticks=2), slaplan.online(DroppingPolicy)).faults[0]
    )


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        (lambda site: None, r"relieve\(site, hosts\)"),
        (type("Idle", (), {}), "decides nothing"),
        (type("Timeless", (), {"review": lambda self, site: None}), "review_ticks"),
    ],
)
def test_invalid_policy_signature_is_rejected(problem, rule, fault):
    with pytest.raises(slaplan.InputError, match=fault):
        slaplan.solve(problem, slaplan.online(rule))


def test_a_policy_that_never_returns_is_stopped_with_a_plan(problem):
    def loop_forever(site, hosts):
        while True:
            site.residents(hosts[0])

    assert slaplan.solve(problem, slaplan.online(loop_forever), time_limit=0.05).valid
