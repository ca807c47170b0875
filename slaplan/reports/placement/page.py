"""The parts of a result's page that are particular to placement."""

import numpy as np
import pandas as pd

from slaplan.core.result import Result
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.reports.charts import Chart
from slaplan.reports.pages import DEFAULT_MAX_ROWS, MAX_SCROLLED_ROWS, Section
from slaplan.reports.placement.assumptions import KIND_LABELS, list_assumptions
from slaplan.reports.placement.occupancy import Occupancy
from slaplan.reports.placement.summary import describe_period, describe_result, get_problem

__all__ = ["build_charts", "build_details", "build_listings", "describe_result", "list_assumptions"]

MAX_NAMED_TENANTS = 6  # in one table cell, if the plan has more stays than a table has rows
MAX_LISTED_ROWS = 10
MAX_INTEGER_AMOUNT = 1e15  # larger floats are not exact integers


def build_listings(result: Result[Plan]) -> list[Section]:
    """Return the shopping list, the moves and the VMs to stop, except for those that are empty."""
    problem = get_problem(result)
    plan = result.require_plan()
    moves = problem.moves(plan).rename(columns=lambda name: name.replace("_vm", ""))
    if problem.instance.is_snapshot:
        moves = moves.drop(columns="time")
    sections = [
        Section("Shopping list", table=_format_shopping_list(problem.instance, problem.shopping_list(plan))),
        Section("Moves", table=moves, max_rows=MAX_LISTED_ROWS),
        Section("VMs to stop", table=problem.stops(plan).drop(columns="price"), max_rows=MAX_LISTED_ROWS),
    ]
    return [section for section in sections if section.table is not None and len(section.table)]


def build_charts(result: Result[Plan]) -> list[Chart]:
    """Return the charts of the VMs' utilization, followed by the chart of the cost by type."""
    from slaplan.reports.placement.charts import costs, snapshot, timeline

    problem = get_problem(result)
    instance = problem.instance
    plan = result.require_plan()
    build_vm_charts = snapshot.build_snapshot_charts if instance.is_snapshot else timeline.build_timeline_charts
    cost_chart = costs.build_cost_chart(instance, problem.shopping_list(plan), describe_period(instance))
    return [*build_vm_charts(Occupancy(plan)), cost_chart]


def build_details(result: Result[Plan]) -> list[Section]:
    """Return the table of VMs, and the table of violations if there are any."""
    occupancy = Occupancy(result.require_plan())
    sections = [_build_vm_section(occupancy)]
    if result.metrics["violations"]:
        table = _build_violation_table(occupancy)
        sections.append(Section("Violations, the most expensive first", table=table, max_rows=MAX_LISTED_ROWS))
    return sections


def _format_shopping_list(instance: Instance, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that are constant for this kind of instance, and show whole capacities as integers."""
    if instance.is_snapshot:
        table = table.drop(columns="hours")
    if not len(instance.initial_fleet):
        table = table.drop(columns=["today", "keep", "stop"])
    integer_columns = [
        name for name in instance.resources if (table[name] % 1 == 0).all() and table[name].max() < MAX_INTEGER_AMOUNT
    ]
    return table.astype(dict.fromkeys(integer_columns, int)).rename(columns={"price": "price/h"})


def _build_vm_section(occupancy: Occupancy) -> Section:
    plan = occupancy.plan
    max_rows = MAX_SCROLLED_ROWS if plan.instance.is_snapshot else DEFAULT_MAX_ROWS
    vms = occupancy.vm_order[:max_rows]
    table = plan.vms.iloc[vms].copy()
    if occupancy.instance.is_snapshot:
        table = table.drop(columns=["launch", "stop"])
    for name, utilization in zip(occupancy.instance.resources, occupancy.utilization[vms].T, strict=True):
        table[f"{name} used_share"] = utilization
    stays = pd.DataFrame({"vm": plan.vm, "name": plan.instance.tenants[plan.tenant]})
    names_by_vm = stays[stays["vm"].isin(vms)].groupby("vm")["name"].unique()
    max_names = MAX_NAMED_TENANTS if len(stays) > max_rows else len(stays)
    table["tenants"] = [_format_tenant_names(list(names_by_vm.get(vm, [])), max_names) for vm in vms]
    remarks = []
    if omitted_count := occupancy.vm_count - len(vms):
        remarks.append(f"The first {len(vms):,} VMs; vms.csv and stays.csv hold the other {omitted_count:,} too.")
    return Section("What is on each VM", remarks, table=table)


def _format_tenant_names(names: list[str], max_names: int) -> str:
    text = ", ".join(names[:max_names])
    if len(names) > max_names:
        text += f" and {len(names) - max_names:,} more"
    return text


def _build_violation_table(occupancy: Occupancy) -> pd.DataFrame:
    instance = occupancy.instance
    layout = occupancy.layout
    responses = layout.responses
    violations = np.flatnonzero(responses.is_violation)
    violations = violations[np.argsort(-responses.penalty[violations], kind="stable")]
    segment_indices = responses.segment_index[violations]
    segments = layout.segments.take(segment_indices)
    return pd.DataFrame(
        {
            "tenant": instance.tenants[instance.request_arrays.tenant[segments.request_index]],
            "time": instance.clock.to_times(segments.start),
            "vm": occupancy.plan.vm_names[layout.vm[segment_indices]],
            "request": np.array(list(KIND_LABELS.values()))[responses.kind[violations]],
            "seconds waited": responses.seconds[violations],
            "limit": instance.source.sla.limits[responses.kind[violations]],
            "penalty": responses.penalty[violations],
        }
    )
