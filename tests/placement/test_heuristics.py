"""Each online policy's decisions, on cases that are small enough to solve by hand."""

import pandas as pd
import pytest

import slaplan
from slaplan.placement import Placement, generate, simulate

TYPES = slaplan.load("placement").vm_types  # 10, 20 and 100 accounts
SLA = slaplan.load("placement").settings.sla.model_dump()
DEFAULTS = {"end": 100, "edition": "standard", "data_gb": 0, "future_interest": 0, "credit_factor": 0}


def solve_requests(method, *rows, **rules):
    requests = pd.DataFrame(
        [
            DEFAULTS | {"tenant": tenant, "start": start, "accounts": accounts} | dict(*overrides)
            for tenant, start, accounts, *overrides in rows
        ]
    )
    settings = {"resources": ["accounts"], "sla": SLA, "rules": rules, "transfer_seconds_per_gb": 1}
    return slaplan.solve(Placement(requests=requests, vm_types=TYPES, **settings), method)


def format_assignments(result):
    """Return each tenant's VMs in order, each as the first letter of its type and its number."""
    stays = result.plan.stays.merge(result.plan.vms, on="vm")
    return (stays["type"].str[0] + stays["vm"].str[3:]).groupby(stays["tenant"]).agg(" ".join).to_dict()


def test_best_fit_selects_least_free_capacity_on_smallest_type():
    rows = ("a", 0, 6), ("b", 1, 7), ("c", 2, 50), ("d", 3, 3), ("e", 4, 5), ("f", 5, 1, {"edition": "professional"})
    assert format_assignments(solve_requests("best-fit:editions=mixed", *rows)) == {
        "a": "s1",
        "b": "s2",
        "c": "l3",
        "d": "s2",
        "e": "l3",
        "f": "l3",
    }


@pytest.mark.parametrize("method", ["best-fit", "reserve"])
def test_paper_policy_deploys_one_edition_on_a_vm(method):
    requests = pd.DataFrame(
        {"tenant": ["a", "b"], "start": [0, 1], "end": 10, "edition": ["enterprise", "standard"], "accounts": [30, 5]}
    )
    problem = Placement(requests=requests, vm_types=TYPES.assign(boot_seconds=0), resources=["accounts"])
    assert slaplan.solve(problem, method).cost == pytest.approx(10.68)
    assert slaplan.solve(problem, f"{method}:editions=mixed").cost == pytest.approx(9.60)


@pytest.mark.parametrize("method", ["best-fit", "reserve", "reserve:reservation=full"])
@pytest.mark.parametrize("resources", [["accounts"], ["accounts", "disk"]])
def test_single_edition_plans_never_mix_editions(method, resources):
    generated = generate("paper", size=200)
    requests = generated.requests
    problem = generated.replace(
        requests=requests.assign(**dict.fromkeys(resources[1:], 1)),
        vm_types=generated.vm_types.assign(**dict.fromkeys(resources[1:], 8)),
        resources=resources,
    )
    overlaps = slaplan.solve(problem, method).plan.stays.merge(requests, on="tenant", suffixes=("", "_request"))
    served = overlaps.query("start <= start_request < end")
    assert len(served) == len(requests)
    assert (served.groupby("vm")["edition"].nunique() == 1).all()
    assert served.groupby("tenant")["edition"].nunique().max() > 1


def test_best_fit_upgrades_in_place_only_if_tenant_may_not_move():
    rows = ("a", 0, 30), ("a", 1, 30, {"edition": "enterprise"})
    assert format_assignments(solve_requests("best-fit", *rows)) == {"a": "l1 l2"}
    assert format_assignments(solve_requests("best-fit", *rows, moves="none")) == {"a": "l1"}


def test_best_fit_keeps_mixed_initial_vm_and_uses_empty_one():
    editions = ["enterprise", "standard", "professional"]
    requests = pd.DataFrame({"tenant": list("abc"), "start": 0, "end": 1, "edition": editions, "accounts": 30})
    today = pd.DataFrame({"vm": ["x", "x", "y"], "type": "large", "tenant": ["a", "b", None]})
    problem = Placement(requests=requests, vm_types=TYPES, today=today, resources=["accounts"])
    stays = slaplan.solve(problem, "best-fit").plan.stays
    assert stays.set_index("tenant")["vm"].to_dict() == {"a": "x", "b": "x", "c": "y"}


@pytest.mark.parametrize(
    ("method", "size", "interest", "expected"),
    [
        ("reserve", 3, 4, "s1"),
        ("reserve:reservation=full", 3, 4, "s2"),
        ("reserve:reservation=full", 3, 9, "m2"),
        ("reserve:reservation=full", 3, 200, "s1"),
        ("reschedule", 90, 8, "l1"),
        ("reschedule:reservation=full", 90, 8, "l2"),
    ],
)
def test_full_reservation_selects_vm_with_capacity_for_it(method, size, interest, expected):
    result = solve_requests(method, ("a", 0, 6), ("b", 1, size, {"future_interest": interest, "credit_factor": 1}))
    assert format_assignments(result)["b"] == expected


def test_best_fit_grows_in_place_or_moves_and_stops_empty_vms():
    result = solve_requests("best-fit", ("a", 0, 6), ("a", 1, 10), ("a", 2, 11))
    assert format_assignments(result) == {"a": "s1 m2"}
    assert result.plan.vms["stop"].tolist() == [2, 100]


def test_policy_fails_when_immovable_tenant_outgrows_its_vm():
    result = solve_requests("best-fit", ("a", 0, 6), ("a", 2, 11), moves="none")
    assert (
        result.status == "unknown" and "could not complete a plan" in result.notes[0] and "'a' at 2" in result.notes[0]
    )


@pytest.mark.parametrize(
    ("method", "profile", "is_reserved"),
    [
        ("reserve", {"credit_factor": 1}, True),
        ("reserve", {"credit_factor": 0.9}, False),
        ("reserve", {"credit_factor": 0.5, "company_type": "medium"}, True),
        ("reserve:threshold=2", {"credit_factor": 1}, False),
        ("reserve:share=0.6", {}, True),
        ("reserve:share=0.4", {}, False),
    ],
)
def test_reserve_allocates_capacity_by_credit_level_or_share(method, profile, is_reserved):
    result = solve_requests(method, ("a", 0, 5, {"future_interest": 4} | profile), ("b", 1, 3))
    assert format_assignments(result)["b"] == ("s2" if is_reserved else "s1")


@pytest.mark.parametrize(("new_size", "is_reserved"), [(4, True), (3, False)])
def test_reserve_updates_credit_level_from_earlier_requests(new_size, is_reserved):
    result = solve_requests(
        "reserve", ("a", 0, 2, {"future_interest": 2}), ("a", 1, new_size, {"future_interest": 4}), ("b", 2, 4)
    )
    assert format_assignments(result)["b"] == ("s2" if is_reserved else "s1")


@pytest.mark.parametrize(
    ("moves", "expected"), [("any", {"a": "l1", "b": "l1 l2"}), ("own", {"a": "l1 l2", "b": "l1"})]
)
def test_reschedule_displaces_tenant_with_lower_penalty(moves, expected):
    large_tenant = {"data_gb": 50, "edition": "enterprise"}
    assert (
        format_assignments(
            solve_requests(
                "reschedule", ("a", 0, 70, large_tenant), ("b", 1, 20), ("a", 2, 90, large_tenant), moves=moves
            )
        )
        == expected
    )


def test_dedicated_gives_each_tenant_its_own_vm():
    assert format_assignments(solve_requests("dedicated", ("a", 0, 2), ("b", 1, 2), ("a", 2, 12))) == {
        "a": "s1 m3",
        "b": "s2",
    }


def test_online_colocates_tenants_with_similar_end_times():
    rows = ("a", 0, 60, {"end": 5000}), ("b", 1, 70, {"end": 50}), ("c", 2, 25, {"end": 4900})
    assert format_assignments(solve_requests("best-fit", *rows))["c"] == "l2"
    assert format_assignments(solve_requests("online", *rows))["c"] == "l1"


def test_online_keeps_idle_vm_if_cheaper_than_relaunch():
    hourly = [(f"t{hour}", hour, 60, {"end": hour + 0.5}) for hour in range(20)]
    yearly = [(f"t{year}", 9000 * year, 60, {"end": 9000 * year + 1}) for year in range(20)]
    assert solve_requests("online", *hourly).metrics["vms_launched"] == 2
    assert solve_requests("online", *yearly).cost == pytest.approx(solve_requests("best-fit", *yearly).cost)


def test_online_holds_warm_spares_under_prelaunch():
    cold = slaplan.solve(problem := generate(size=300), "online")
    warm = slaplan.solve(problem.replace(rules={"prelaunch": True}), "online")
    assert warm.metrics["violations"] < 0.1 * cold.metrics["violations"] and warm.cost < cold.cost


@pytest.mark.parametrize("method", ["online", "best-fit", "reserve", "reschedule"])
@pytest.mark.parametrize("rules", [{}, {"prelaunch": True}, {"moves": "any"}])
def test_decisions_up_to_a_time_do_not_depend_on_later_requests(method, rules):
    problem = generate(size=150).replace(rules=rules)
    cutoff = 1200
    requests = problem.requests
    other_future = requests.assign(accounts=requests["accounts"].mask(requests["start"] > cutoff, 7))

    def list_decisions(requests):
        plan = slaplan.solve(problem.replace(requests=requests), method).plan
        stays = plan.stays.merge(plan.vms, on="vm").query("start <= @cutoff")
        return stays.assign(end=stays["end"].clip(upper=cutoff), stop=stays["stop"].clip(upper=cutoff)).reset_index(
            drop=True
        )

    expected = list_decisions(requests)
    pd.testing.assert_frame_equal(expected, list_decisions(other_future))
    pd.testing.assert_frame_equal(expected, list_decisions(requests[requests["start"] <= cutoff]))


def test_simulate_runs_user_policy():
    def place_first_fit(request, fleet):
        large = request.types[-1]
        return next((vm for vm in fleet.running(large) if fleet.fits(vm, request)), None) or fleet.launch(large)

    problem = generate(size=40)
    assert problem.evaluate(simulate(problem, place_first_fit)).valid
