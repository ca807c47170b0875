"""The evaluator under the other response models, against a plain loop."""

from dataclasses import replace

import numpy as np
import pytest

import slaplan
from slaplan.placement import generate
from slaplan.problems.placement.evaluator import evaluate
from slaplan.problems.placement.response_model import RandomStream, ResponseModel


def price_with_loop(problem, plan, model):
    """Return the cost and the violation count of a plan in which tenants move only at their own requests."""
    requests = problem.requests.assign(order=problem.tenants.get_indexer(problem.requests["tenant"]))
    requests = requests.sort_values(["order", "start"], ignore_index=True)
    factors = {stream: np.ones(len(requests)) for stream in RandomStream}
    if model.variation:
        factors = {stream: model.draw_factors(stream, len(requests)) for stream in RandomStream}
    vms = plan.vms.merge(problem.vm_types, on="type").set_index("vm").to_dict("index")
    stays = list(plan.stays.itertuples())
    boot_seconds = {}
    previous = {}
    cost = 0.0
    violation_count = 0
    for request in requests.sort_values("start", kind="stable").itertuples():
        name = next(s.vm for s in stays if s.tenant == request.tenant and s.start <= request.start < s.end)
        vm = vms[name]
        is_launcher = name not in boot_seconds
        if is_launcher:
            boot_seconds[name] = vm["boot_seconds"] * factors[RandomStream.BOOT_TIME][request.Index]
            cost += vm["price"] * (vm["stop"] - vm["launch"] + boot_seconds[name] / 3600)
        seconds = 0.0
        if is_launcher or model.boot_penalty == "every-tenant":
            seconds = max(boot_seconds[name] - 3600 * (request.start - vm["launch"]), 0.0)
        sla = problem.settings.sla.rent
        if request.tenant in previous:
            previous_request, previous_vm = previous[request.tenant]
            is_resize = request.edition == previous_request.edition
            sla = problem.settings.sla.resize if is_resize else problem.settings.sla.upgrade
            if previous_vm != name:
                transfer_seconds = previous_request.data_gb * problem.settings.transfer_seconds_per_gb
                seconds += transfer_seconds
                if is_launcher:
                    cost += vm["price"] * transfer_seconds / 3600
        previous[request.tenant] = (request, name)
        delay = seconds - sla.limit_seconds * factors[RandomStream.LIMIT][request.Index]
        if delay > 1e-6:
            violation_count += 1
            rate = sla.penalty_per_second * factors[RandomStream.PENALTY_RATE][request.Index]
            cost += problem.settings.sla.fixed_penalty + rate * delay
    return cost, violation_count


@pytest.mark.parametrize("variation", [0.0, 0.5])
@pytest.mark.parametrize("seed", range(2))
def test_both_boot_penalties_match_plain_loop(seed, variation):
    problem = generate("paper", size=40, seed=seed, arrival_rate=0.03, contract_hours=1)
    plan = slaplan.solve(problem, "best-fit").plan
    model = ResponseModel(variation=variation, seed=seed)
    costs = []
    for variant in (model, replace(model, boot_penalty="launcher")):
        evaluation = evaluate(plan, variant)
        assert (evaluation.cost, evaluation.metrics["violations"]) == pytest.approx(
            price_with_loop(problem, plan, variant)
        )
        costs.append(evaluation.cost)
    assert costs[0] > costs[1] > slaplan.placement.paper_bound(problem)


def test_factors_are_positive_and_have_stated_mean_and_deviation():
    factors = ResponseModel(variation=0.5).draw_factors(RandomStream.BOOT_TIME, 20_000)
    assert factors.min() > 0
    assert (factors.mean(), factors.std()) == pytest.approx((1, 0.5), abs=0.02)
