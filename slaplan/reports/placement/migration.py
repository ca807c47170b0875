"""A snapshot's migration in the files of a result."""

import pandas as pd

from slaplan.core.result import Result
from slaplan.core.types import JsonObject
from slaplan.problems.placement import Placement
from slaplan.problems.placement.migration.steps import Migration
from slaplan.problems.placement.plan import Plan
from slaplan.reports.placement.summary import get_problem


def build_step_table(problem: Placement, plan: Plan) -> pd.DataFrame | None:
    """Return the table of `steps.csv`, which only a snapshot with a valid order of its moves has."""
    migration = problem.find_migration(plan) if problem.instance.is_snapshot else None
    return migration.steps if isinstance(migration, Migration) else None


def build_record(result: Result[Plan]) -> JsonObject:
    """Return the entry `migration` of `result.json`, which only a snapshot with today's fleet has."""
    problem = get_problem(result)
    if not (problem.instance.is_snapshot and len(problem.instance.initial_fleet)):
        return {}
    return {"migration": problem.find_migration(result.require_plan()).summary()}
