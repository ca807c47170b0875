"""The search's incremental cost, move count and violation count against the evaluator."""

import numpy as np
import pytest
from placement.instances import build_from_dicts, generate_scenario

from slaplan.core.budget import Budget
from slaplan.heuristics.placement.lns.annealing import Annealer
from slaplan.heuristics.placement.lns.limits import compute_slack
from slaplan.heuristics.placement.lns.load_packing import UNASSIGNED
from slaplan.heuristics.placement.lns.window import MOVE_TIE_BREAKER, Window
from slaplan.problems.placement.price_allocation import fit_price_allocation
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

TEMPERATURE = 3.0  # high, so that most random steps are accepted and the rest are rolled back


def create_instance(seed):
    """Return a feasible instance without the three cases that `cost_model` documents as approximations."""
    scenario = generate_scenario(f"incremental-{seed}", tenants=10, horizon=8)
    scenario["rules"] |= {"headroom": 0, "max_moves": None, "max_violations": None}
    scenario["vm_types"] = [vm_type | {"peak_fee": 0, "quota": None} for vm_type in scenario["vm_types"]]
    if "today" in scenario:  # A tenant that cannot leave its initial VM would be a fixed segment.
        scenario["requests"] = [request | {"pinned": False} for request in scenario["requests"]]
        scenario["rules"]["moves"] = "own"
    if scenario["rules"]["moves"] == "none" or any(request["pinned"] for request in scenario["requests"]):
        # Requests are at least one second apart, so the second request of an item starts after the boot.
        scenario["vm_types"] = [vm_type | {"boot_seconds": 1} for vm_type in scenario["vm_types"]]
    if scenario["rules"]["prelaunch"]:  # No two tenants start at the same instant.
        scenario.pop("today", None)
        scenario["rules"]["moves"] = "own"
        for request in scenario["requests"]:
            offset = int(request["tenant"][1:]) / 16
            request["start"] += offset
            request["end"] += offset
    return build_from_dicts(scenario).instance


def create_window(instance, segments):
    fleet = instance.initial_fleet
    prices = fit_price_allocation(instance, instance.price_per_tick, np.ones(len(instance.request_arrays)))
    sequence_index = np.full(len(segments), UNASSIGNED)
    is_free = np.ones(len(segments), dtype=bool)
    slack = compute_slack(instance)
    return Window(instance, segments, sequence_index, is_free, fleet.type, np.arange(len(fleet)), prices, slack)


@pytest.mark.parametrize("seed", [*range(12), 19, 21, 33, 68, 69])
def test_incremental_totals_match_evaluator_after_random_steps(seed):
    instance = create_instance(seed)
    segments = Segments.split_at_move_times(instance)
    window = create_window(instance, segments)
    assignment = window.assignment
    annealer = Annealer(assignment, seed)
    for _ in range(4):
        annealer.run_iterations(30, TEMPERATURE, TEMPERATURE, Budget())
        plan = VmSequenceAssignment(segments, *window.decode_solution(assignment.copy_solution())).to_plan(instance)
        evaluation = instance.evaluate(plan)
        tie_breaking_cost = assignment.moves * MOVE_TIE_BREAKER * assignment.limits.penalty_weight
        assert evaluation.faults == ()
        assert assignment.moves == evaluation.metrics["moves"]
        assert assignment.violations == evaluation.metrics["violations"]
        assert assignment.cost - tie_breaking_cost == pytest.approx(evaluation.cost, rel=1e-9)
