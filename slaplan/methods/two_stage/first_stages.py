"""Selects the classes for what `uncertainty.fixed` names."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.methods.two_stage.fleet_future import FleetDescription, FleetFuture
from slaplan.methods.two_stage.fleet_stage import FleetStage
from slaplan.methods.two_stage.level_future import LevelDescription, LevelFuture
from slaplan.methods.two_stage.level_stage import LevelStage
from slaplan.problems.placement import Placement
from slaplan.problems.two_stage.objective import Objective

Fixed: TypeAlias = Literal["fleet", "commitments"]
Description: TypeAlias = FleetDescription | LevelDescription


def infer_fixed(problem: Problem) -> Fixed:
    """Return the default of `uncertainty.fixed`: the fleet of a snapshot, unless a commitment may be bought."""
    hooks = load_spec(problem.kind).commitment_hooks
    commitments = hooks.get_commitments(problem) if hooks else None
    may_buy = commitments is not None and np.isinf(commitments.max_level).any()
    return "fleet" if isinstance(problem, Placement) and problem.instance.is_snapshot and not may_buy else "commitments"


def create_future_model(
    fixed: Fixed, problem: Problem, top_up: float, needs_cuts: bool = False
) -> FleetFuture | LevelFuture:
    """Return the model of one future, or raise `InputError` if `fixed` does not apply to it."""
    return FleetFuture(problem, top_up) if fixed == "fleet" else LevelFuture(problem, needs_cuts)


def create_first_stage(
    objective: Objective, descriptions: Sequence[Description], names: Sequence[str]
) -> FleetStage | LevelStage:
    """Return the first stage over the futures that have `descriptions` and `names`."""
    if fleet_descriptions := [item for item in descriptions if isinstance(item, FleetDescription)]:
        return FleetStage(objective, fleet_descriptions)
    return LevelStage(objective, [item for item in descriptions if isinstance(item, LevelDescription)], names)
