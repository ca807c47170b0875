"""Every heuristic, bound and exact model against every feature of the primitives.

Plans are checked by the reference loop, and bounds and optima by exhaustive search. No scenario key compiles to group
limits above 1 or to overlapping groups, so those are injected as primitives and have their own check here.
"""

import math
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pytest
from placement.instances import build_from_dicts, enumerate_plans
from placement.reference import ReferenceEvaluator

from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.formulations.placement import consolidation, milp
from slaplan.formulations.placement.fleet_bound import compute_fleet_bound
from slaplan.formulations.placement.flow import network
from slaplan.formulations.placement.flow.branch_and_price import BranchAndPrice
from slaplan.formulations.placement.flow.diving import DivingHeuristic
from slaplan.formulations.pyomo_bridge import compile_model
from slaplan.formulations.solver import solve_linear
from slaplan.heuristics.placement import move_reduction
from slaplan.heuristics.placement.construction import (
    fleet_completion,
    fleet_retention,
    reverse_time,
    vectorized_packing,
)
from slaplan.heuristics.placement.lns import rounds
from slaplan.heuristics.placement.online import fleet, paper
from slaplan.heuristics.placement.online.lifetime_aware import LifetimeAwarePolicy
from slaplan.heuristics.placement.online.simulation import simulate
from slaplan.heuristics.placement.restriction import search as restricted_search
from slaplan.problems.placement.feature_sets import CROSS_OFFERING_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.primitives import NO_GROUP, Feature
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment


@dataclass(frozen=True)
class Rule:
    """Changes to the base scenario. Each dictionary of columns maps a name to values that are repeated cyclically."""

    features: Feature
    rules: dict = field(default_factory=dict)
    tenant_columns: dict = field(default_factory=dict)
    type_columns: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    groups: tuple = ((NO_GROUP,),)  # the injected memberships by tenant, repeated cyclically
    group_limits: tuple = ()


SLA = {"fixed_penalty": 0.4} | {
    kind: {"limit_seconds": 0, "penalty_per_second": 0.1} for kind in ("rent", "resize", "move")
}
BOOTS = {"boot_seconds": [1, 1]}
RULES = {
    "none": Rule(Feature(0)),
    "headroom": Rule(Feature(0), {"headroom": 0.2}),
    "resources": Rule(
        Feature.MULTIPLE_DIMENSIONS, {}, {"memory": [3, 1, 4]}, {"memory": [8, 5]}, {"resources": ["cpu", "memory"]}
    ),
    "editions": Rule(Feature.RESTRICTED_ELIGIBILITY, {}, {"edition": ["a", "b", "c"]}, {"editions": ["a b", "a c"]}),
    "apart": Rule(Feature.ANTI_AFFINITY, {}, {"apart": ["x", None, "x", "y"]}),
    "group-limit": Rule(Feature.GROUP_LIMIT_ABOVE_ONE, groups=((0,), (0,), (NO_GROUP,), (0,)), group_limits=(2,)),
    "overlapping-groups": Rule(
        Feature.OVERLAPPING_GROUPS | Feature.GROUP_LIMIT_ABOVE_ONE,
        groups=((0, NO_GROUP), (1, 0), (NO_GROUP, 1), (0, 2), (2, 1)),
        group_limits=(2, 1, 3),
    ),
    "quota": Rule(Feature.COUNT_LIMITS, type_columns={"quota": [None, 0]}),
    "peak-fee": Rule(Feature.PEAK_FEES, type_columns={"peak_fee": [0.3, 5]}),
    "launch-fee": Rule(Feature.LAUNCH_FEES, type_columns={"launch_fee": [2, 3]}),
    "sla": Rule(Feature.BOOT_TIMES | Feature.RESPONSE_LIMITS, type_columns=BOOTS, settings={"sla": SLA}),
    "prelaunch": Rule(Feature.PRELAUNCH, {"prelaunch": True}, type_columns=BOOTS, settings={"sla": SLA}),
    "no-idle": Rule(Feature.NO_IDLE_VMS, {"idle": False}, type_columns={"launch_fee": [2, 3]}),
    "move-fee": Rule(Feature.MOVE_FEES, {"move_fee": 0.7}),
    "transfer": Rule(Feature.TRANSFER_TIMES, {}, {"data_gb": [1, 2]}, {}, {"transfer_seconds_per_gb": 1, "sla": SLA}),
    "pinned": Rule(Feature.IMMOVABLE_REQUESTS, tenant_columns={"pinned": [True, False, False]}),
    "no-moves": Rule(Feature.IMMOVABLE_REQUESTS, {"moves": "none"}),
    "any-moves": Rule(Feature.MOVES_AT_ANY_INSTANT, {"moves": "any"}),
    "max-moves": Rule(Feature.MOVE_BUDGET, {"max_moves": 1}),
    "max-violations": Rule(Feature.VIOLATION_BUDGET, {"max_violations": 0}, {}, {"boot_seconds": [0, 1]}, {"sla": SLA}),
}
GROUPING_RULES = ["editions", "apart", "group-limit", "overlapping-groups"]
# These rules add nothing in a snapshot, where every VM runs for the same period.
TIMELINE_ONLY_RULES = {"none", "peak-fee", "launch-fee", "no-idle", "no-moves", "any-moves"}
HEURISTIC_CASES = [(name, "timeline") for name in RULES] + [
    (name, "snapshot") for name in RULES if name not in TIMELINE_ONLY_RULES
]


def draw_timeline(tenant_count):
    rng = random.Random(0)
    requests = []
    for tenant in range(tenant_count):
        start = rng.randint(0, 9)
        for _ in range(rng.randint(1, 2)):
            requests.append((tenant, start, start + rng.randint(2, 5), rng.randint(1, 4)))
            start += rng.randint(1, 7)
    return requests


# The tenant, start, end and size of each request, and the number of tenants that have their own initial VM.
WORKLOADS = {
    "timeline": (draw_timeline(14), 0),
    "snapshot": ([(tenant, 0, 4, 1 + tenant % 4) for tenant in range(14)], 14),
    "tiny-timeline": ([(0, 0, 2, 2), (0, 2, 6, 4), (1, 0, 2, 3), (2, 2, 6, 3), (3, 2, 6, 4)], 0),
    "tiny-fleet": ([(0, 0, 4, 2), (1, 0, 4, 3), (2, 0, 4, 1), (3, 0, 4, 4)], 2),
    "identical-requests": ([(tenant, 0, 4, 2) for tenant in range(5)], 0),
}


def select_cells(columns, index):
    return {name: values[index % len(values)] for name, values in columns.items()}


def create_scenario(rule, workload):
    requests, initial_vm_count = WORKLOADS[workload]
    vm_types = [{"type": "small", "price": 3600, "cpu": 5}, {"type": "large", "price": 5400, "cpu": 12}]
    scenario = {
        "requests": [
            {"tenant": f"t{tenant}", "start": start, "end": end, "cpu": cpu} | select_cells(rule.tenant_columns, tenant)
            for tenant, start, end, cpu in requests
        ],
        "vm_types": [
            vm_type | {"boot_seconds": 0} | select_cells(rule.type_columns, index)
            for index, vm_type in enumerate(vm_types)
        ],
        "resources": ["cpu"],
        "time_unit": "seconds",
        "rules": {"moves": "own", "prelaunch": False} | rule.rules,
    }
    if initial_vm_count:
        scenario["today"] = [
            {"vm": f"old{tenant}", "type": "large" if tenant % 3 == 2 else "small", "tenant": f"t{tenant}"}
            for tenant in range(initial_vm_count)
        ]
    return scenario | rule.settings


class Case:
    """An instance with injected groups, and its independent check."""

    def __init__(self, rule_name, workload):
        self.rule = RULES[rule_name]
        scenario = create_scenario(self.rule, workload)
        self.reference = ReferenceEvaluator(scenario)
        relaxed_rules = {key: value for key, value in scenario["rules"].items() if not key.startswith("max_")}
        relaxed_types = [vm_type | {"quota": None} for vm_type in scenario["vm_types"]]
        self.relaxed_reference = ReferenceEvaluator(scenario | {"rules": relaxed_rules, "vm_types": relaxed_types})
        self.instance = build_from_dicts(scenario).instance
        if self.rule.group_limits:
            requests = self.instance.request_arrays
            groups = np.array([self.get_groups(tenant) for tenant in self.instance.tenants[requests.tenant]])
            limits = np.array(self.rule.group_limits)
            self.instance = replace(self.instance, request_arrays=replace(requests, groups=groups), group_limits=limits)

    def get_groups(self, tenant):
        return self.rule.groups[int(tenant[1:]) % len(self.rule.groups)]

    def compute_cost(self, vms, stays, is_relaxed=False):
        """Return the cost, or infinity if the plan is invalid. A relaxed check omits the plan-wide limits."""
        for _, vm, time, _ in stays if self.rule.group_limits else ():
            tenants = [tenant for tenant, other_vm, start, end in stays if other_vm == vm and start <= time < end]
            counts = Counter(group for tenant in tenants for group in self.get_groups(tenant) if group != NO_GROUP)
            if any(count > self.rule.group_limits[group] for group, count in counts.items()):
                return math.inf
        cost = (self.relaxed_reference if is_relaxed else self.reference).price_plan(vms, stays)
        return math.inf if cost is None else cost

    def compute_plan_cost(self, plan, is_relaxed=False):
        vms, stays = (list(table.itertuples(index=False)) for table in plan.tables().values())
        return self.compute_cost(vms, stays, is_relaxed)


get_case = cache(Case)


@cache
def search_exhaustively(rule_name, workload):
    case = get_case(rule_name, workload)
    return min(case.compute_cost(vms, stays) for vms, stays in enumerate_plans(case.reference))


def run_policy(create_policy, instance):
    # A policy cannot foresee growth, so it may find no VM for a tenant that cannot move.
    may_fail = instance.features & (Feature.IMMOVABLE_REQUESTS | Feature.MOVE_BUDGET)
    with suppress(*([HeuristicFailedError] if may_fail else [])):
        yield simulate(instance, create_policy())


def run_reverse_time(instance):
    with suppress(*([] if instance.is_movable.all() else [HeuristicFailedError])):
        yield reverse_time.construct_in_reverse_time(instance, Budget())


def run_vectorized_packing(instance):
    yield vectorized_packing.construct_vectorized_packing(instance, Budget()).to_plan(instance)


def run_consolidation(instance):
    plans = []
    consolidation.solve_consolidation(instance, Budget(threads=1), plans.append)
    return plans


def run_move_reduction(instance):
    assignment = VmSequenceAssignment.from_plan([*fleet_completion.construct_retention_plans(instance, Budget())][-1])
    assignment = move_reduction.match_to_fleet(instance, assignment)
    yield assignment.to_plan(instance)
    yield move_reduction.revert_components(instance, assignment).to_plan(instance)
    yield move_reduction.return_tenants(instance, assignment, Budget()).to_plan(instance)


def is_always_applicable(instance):
    return True


POLICIES = {
    "dedicated": lambda: paper.place_dedicated,
    "best-fit": lambda: paper.place_best_fit,
    "reserve": paper.ReservePolicy,
    "reschedule": paper.ReschedulePolicy,
    "lifetime-aware": partial(LifetimeAwarePolicy, protect=True),
}
# The module that declares each heuristic's features, its precondition, and the function that returns its plans.
HEURISTICS = {name: (fleet, is_always_applicable, partial(run_policy, create)) for name, create in POLICIES.items()} | {
    "reverse-time": (reverse_time, reverse_time.is_applicable, run_reverse_time),
    "vectorized-packing": (vectorized_packing, vectorized_packing.is_applicable, run_vectorized_packing),
    "fleet-retention": (
        fleet_retention,
        fleet_retention.is_applicable,
        partial(fleet_completion.construct_retention_plans, budget=Budget()),
    ),
    "consolidation": (consolidation, consolidation.is_applicable, run_consolidation),
    "move-reduction": (move_reduction, fleet_completion.is_applicable, run_move_reduction),
}


def test_rules_cover_every_feature():
    covered = Feature.INITIAL_FLEET
    for name, rule in RULES.items():
        features = get_case(name, "snapshot").instance.features
        assert rule.features | Feature.INITIAL_FLEET in features, name
        covered |= rule.features
    assert covered == ~(CROSS_OFFERING_FEATURES | Feature.BACKUPS | Feature.COMMITMENTS)  # Other modules test those.


def test_search_and_exact_models_support_every_feature():
    for module in (restricted_search, milp):
        assert ~Feature.BACKUPS in module.SUPPORTED_FEATURES
    for module in (rounds, network):
        assert ~(CROSS_OFFERING_FEATURES | Feature.BACKUPS) == module.SUPPORTED_FEATURES
    unsupported = Feature.VIOLATION_BUDGET | Feature.ZONE_SPREAD | Feature.BACKUPS | Feature.COMMITMENTS
    assert ~unsupported == fleet.SUPPORTED_FEATURES


@pytest.mark.parametrize("rule_name", GROUPING_RULES)
def test_grouping_rules_are_binding(rule_name):
    assert search_exhaustively(rule_name, "identical-requests") > search_exhaustively("none", "identical-requests")


@pytest.mark.parametrize(("rule_name", "workload"), HEURISTIC_CASES)
def test_heuristics_satisfy_their_supported_features(rule_name, workload):
    case = get_case(rule_name, workload)
    for name, (module, is_applicable, construct_plans) in HEURISTICS.items():
        instance = case.instance
        if name in ("fleet-retention", "consolidation") and instance.budgets.max_moves is None:
            instance = instance.with_move_limit(4)
        if is_applicable(instance):
            assert instance.uses_only(module.SUPPORTED_FEATURES | module.RELAXED_FEATURES), name
            is_relaxed = bool(case.instance.features & module.RELAXED_FEATURES)
            for plan in construct_plans(instance):
                assert case.compute_plan_cost(plan, is_relaxed) < math.inf, name


@pytest.mark.parametrize(("rule_name", "workload"), HEURISTIC_CASES)
def test_search_satisfies_every_feature(rule_name, workload):
    case = get_case(rule_name, workload)
    plans = []

    def offer_plan(plan):
        plans.append(plan)
        return case.instance.evaluate(plan)

    has_soft_limits = bool(case.instance.features & PLAN_WIDE_LIMITS)
    search = rounds.LargeNeighbourhoodSearch(
        case.instance, Budget(iterations=300 if has_soft_limits else 30), offer_plan
    )
    search.construct_plan()
    search.run_round(None, core_count=1)
    assert all(case.compute_plan_cost(plan, is_relaxed=True) < math.inf for plan in plans)
    if has_soft_limits:  # Only intermediate plans may exceed them.
        assert case.compute_plan_cost(search.current[0]) < math.inf


def solve_milp(case):
    formulation = milp.build_formulation(case.instance, Budget())
    compiled = compile_model(formulation.model)
    result = solve_linear(compiled.linear, Budget(threads=1))
    compiled.load_values(result.values)
    return case.compute_plan_cost(formulation.decode()), result.bound


def solve_flow_model(case):
    costs = [math.inf]
    bounds = []
    flow_network = network.build_network(case.instance, 100_000, Budget())

    def record_plan(plan):
        costs.append(case.compute_plan_cost(plan))
        assert costs[-1] < math.inf

    diving = DivingHeuristic(case.instance, flow_network, Budget(threads=1), lambda: min(costs), record_plan)
    BranchAndPrice(diving, bounds.append).solve(0.0)
    return min(costs), max(bounds)


@pytest.mark.parametrize(
    ("rule_name", "workload"),
    [(name, "tiny-timeline") for name in RULES]
    + [(name, "tiny-fleet") for name in [*GROUPING_RULES, "quota", "transfer", "pinned", "max-moves"]]
    + [(name, "identical-requests") for name in GROUPING_RULES],
)
def test_exact_models_and_bounds_agree_with_exhaustive_search(rule_name, workload):
    case = get_case(rule_name, workload)
    optimum = search_exhaustively(rule_name, workload)
    assert solve_milp(case) == pytest.approx((optimum, optimum), rel=1e-5)
    if network.is_applicable(case.instance):
        assert solve_flow_model(case) == pytest.approx((optimum, optimum), rel=1e-5)
    else:
        assert Feature.PRELAUNCH in case.instance.features
    bounds = [case.instance.compute_lower_bound()]
    compute_fleet_bound(case.instance, Budget(threads=1), bounds.append)
    assert max(bounds) <= optimum * (1 + 1e-9)
