"""The compilation of rules to primitives."""

import numpy as np
import pandas as pd

import slaplan
from slaplan.placement import Placement
from slaplan.problems.placement import compiler, rules
from slaplan.problems.placement.primitives import Feature, Primitive
from slaplan.problems.placement.violations import report_segments


def build_problem(**rules):
    requests = pd.DataFrame(
        {"tenant": list("abc"), "cpu": 1, "edition": ["pro", None, None], "apart": ["x", "x", None]}
    )
    vm_types = pd.DataFrame({"type": ["small", "large"], "price": 1, "cpu": [4, 8], "editions": ["basic", "pro"]})
    return Placement(requests=requests, vm_types=vm_types, resources=["cpu"], rules=rules)


def test_each_feature_belongs_to_one_primitive():
    assert all(sum(feature in primitive.value for primitive in Primitive) == 1 for feature in Feature)


def test_instance_reports_only_the_features_that_it_uses():
    instance = build_problem(max_moves=2, headroom=0.5).instance
    assert instance.features == Feature.RESTRICTED_ELIGIBILITY | Feature.ANTI_AFFINITY | Feature.MOVE_BUDGET
    assert instance.usable_capacity.tolist() == [[2], [4]]
    assert not instance.uses_only(Primitive.ELIGIBILITY.value | Primitive.GROUP_LIMITS.value)
    assert instance.create_subproblem(np.array([2]), with_fleet=False).uses_only(Primitive.BUDGETS.value)


def test_rules_combine_and_survive_subproblems_and_type_filtering(monkeypatch):
    eligibility = compiler.Eligibility(np.array([0, 1, 0]), np.array([[True, True], [True, False]]))
    groups = compiler.Groups(np.array([-1, 0, 0]), np.array([2]))
    monkeypatch.setattr(compiler, "ELIGIBILITY_RULES", (*compiler.ELIGIBILITY_RULES, lambda _: eligibility))
    monkeypatch.setattr(compiler, "GROUP_RULES", (*compiler.GROUP_RULES, lambda _: groups))
    instance = build_problem().instance
    assert instance.fits.tolist() == [[False, True], [True, False], [True, True]]
    assert instance.uses_only(Primitive.ELIGIBILITY.value | Primitive.GROUP_LIMITS.value)
    assert Primitive.GROUP_LIMITS.value in instance.features
    subproblem = instance.create_subproblem(np.array([1, 2]), with_fleet=False).with_types(np.array([1]))
    assert subproblem.fits.tolist() == [[False], [True]]
    assert subproblem.request_arrays.groups.tolist() == [[0, 1], [-1, 1]]
    assert subproblem.group_limits.tolist() == [1, 2]


def test_violation_message_formats_cells_without_numpy_type_names(monkeypatch):
    template = "{tenant}: pinned is {pinned}, edition is {edition}"
    problem = build_problem()
    plan = slaplan.solve(problem, "dedicated").plan
    monkeypatch.setattr(rules, "report_segments", lambda layout, *_: report_segments(layout, np.array([0]), template))
    assert "'a': pinned is False, edition is 'pro'" in slaplan.evaluate(problem, plan).faults
