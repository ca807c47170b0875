"""Conversion of the forms in which users give a plan."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias, cast

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Plan, PlanT, Problem
from slaplan.io.tables import TableSource
from slaplan.io.tables.files import find_table_files

PlanSource: TypeAlias = Plan | str | Path | Mapping[str, TableSource]


def coerce_plan(problem: Problem[PlanT], plan: object) -> PlanT:
    """Return the plan that `plan` represents: a directory or workbook of its tables, a dict of them, or itself."""
    if isinstance(plan, str | Path):
        plan = find_table_files(Path(plan), problem.plan_tables)
    remedy = f"Give a {problem.kind} plan, a directory, or a dict with the tables {', '.join(problem.plan_tables)}."
    if isinstance(plan, Mapping):
        if missing_tables := [name for name in problem.plan_tables if name not in plan]:
            raise InputError(Fault(f"The plan has no table {' or '.join(missing_tables)}.", remedy=remedy))
        return problem.read_plan(plan)
    if not isinstance(plan, Plan):
        raise InputError(Fault(f"A value of type {type(plan).__name__} is not a plan.", remedy=remedy))
    return cast(PlanT, plan)  # the evaluator checks that it is a plan of this problem
