"""The opening of a snapshot's page: the saving and its causes, the cost by team, and the risks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.core.result import Result
from slaplan.problems.placement import Placement
from slaplan.problems.placement.commitments.spend import fix_owned_levels
from slaplan.problems.placement.cost_attribution import compute_commitment_cost, compute_rent, list_priced_dimensions
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.readers.scenario import SNAPSHOT_HOURS
from slaplan.reports.pages import MAX_SCROLLED_ROWS, Page, Section
from slaplan.reports.placement.risks import list_optimistic_assumptions, list_risks
from slaplan.reports.placement.summary import describe_period, format_money, get_problem

MONTHS_PER_YEAR = 12
ONE_TIME_COSTS = "one-time costs"
DECOMPOSITION_METHOD = (
    "Packing is the change in rented capacity, at today's on-demand price for a unit of capacity; each resource counts "
    "in proportion to its total request. Family is the change in that price, on the plan's capacity. Spot is the "
    "change in the discount against the same types on demand; a type without an on-demand price counts under family. "
    "One-time costs are fees, boot time and penalties. A negative amount is an added cost."
)
COMMITMENT_METHOD = (
    "Those causes are at list prices. Commitments is the change in what the commitments save against list prices. "
    "Today's fleet has the owned levels, and the plan has the levels that are cheapest for it."
)
ALLOCATION_METHOD = (
    "A tenant uses its VM's cost times its mean share of that VM's resources. Idle is the rest of the bill (free "
    "capacity, overhead, headroom, standby VMs and fees), which is shared in proportion to use."
)


def revise_page(result: Result[Plan], page: Page) -> Page:
    """Return the `page` of a valid result, which for a snapshot gets whole tables and opens with the business case."""
    problem = get_problem(result)
    instance = problem.instance
    plan = result.require_plan()
    if not instance.is_snapshot:
        return page
    sections = [replace(section, max_rows=MAX_SCROLLED_ROWS) for section in page.sections]
    has_initial_fleet = len(instance.initial_fleet) > 0
    subject = "saving look larger" if has_initial_fleet else "cost look lower"
    pools = problem.node_pools(plan).drop(columns=[] if instance.source.zones else "zone")
    opening = [
        *([_build_saving_section(problem, plan)] if has_initial_fleet else []),
        Section("Before and after" if has_initial_fleet else "The fleet", table=_build_fleet_table(plan)),
        Section("Risks", facts=list_risks(problem, plan)),
        Section(f"Assumptions that may make the {subject}", items=list_optimistic_assumptions(problem, plan)),
        *(_build_allocation_section(problem, plan, header) for header in problem.list_cost_columns()),
        Section("Node pools", table=pools, max_rows=MAX_SCROLLED_ROWS),
    ]
    tiles = {**_build_tiles(plan, result.cost or 0.0), "gap": page.tiles["gap"], "status": page.tiles["status"]}
    return replace(page, tiles=tiles, sections=[*opening, *sections])


def _count_periods_per_month(instance: Instance) -> float:
    return SNAPSHOT_HOURS / float(np.ptp(instance.instants) * instance.clock.hours_per_tick)


def _build_tiles(plan: Plan, cost: float) -> dict[str, str]:
    """Return the amounts for the first month and the first year, each of which has the one-time costs once."""
    instance = plan.instance
    periods = _count_periods_per_month(instance)
    rent = compute_rent(instance, plan.vm_type) + compute_commitment_cost(instance, plan.vm_type)
    month = periods * rent + cost - rent
    year = month + (MONTHS_PER_YEAR - 1) * periods * rent
    amounts = {"plan, a month": month, "plan, a year": year}
    if len(instance.initial_fleet):
        today = periods * instance.baseline.cost
        amounts = {
            "today, a month": today,
            "plan, a month": month,
            "saving, a month": today - month,
            "saving, a year": MONTHS_PER_YEAR * today - year,
        }
    return {
        name: ("-" if round(amount, 6) < 0 else "") + format_money(abs(round(amount, 6)), instance)
        for name, amount in amounts.items()
    }


def _build_saving_section(problem: Placement, plan: Plan) -> Section:
    parts = problem.decompose_saving(plan)
    is_recurring = parts.index != ONE_TIME_COSTS
    periods = _count_periods_per_month(problem.instance)
    table = pd.DataFrame(
        {
            "a month": parts * np.where(is_recurring, periods, 1),
            "a year": parts * np.where(is_recurring, MONTHS_PER_YEAR * periods, 1),
        }
    )
    table.loc["total"] = table.sum()
    table = table.round(6) + 0.0  # The addition turns a negative zero into 0.
    paragraphs = [DECOMPOSITION_METHOD] + ([COMMITMENT_METHOD] if "commitments" in parts else [])
    return Section("Where the saving comes from", paragraphs, table=table.reset_index(names="cause"))


def _build_fleet_table(plan: Plan) -> pd.DataFrame:
    instance = plan.instance
    requests = instance.request_arrays
    columns = {"plan": _describe_fleet(instance, plan.vm_type, np.arange(len(requests)))}
    if len(instance.initial_fleet):
        running = np.flatnonzero(requests.initial_vm_index >= 0)
        today = _describe_fleet(fix_owned_levels(instance), instance.initial_fleet.type, running)
        columns = {"today": today} | columns
    return pd.DataFrame(columns).reset_index(names="")


def _describe_fleet(instance: Instance, vm_type: Ints, requests: Ints) -> dict[str, str]:
    types = instance.types
    rent = compute_rent(instance, vm_type) + compute_commitment_cost(instance, vm_type)
    figures = {
        "rent a month": format_money(_count_periods_per_month(instance) * rent, instance),
        "VMs": f"{len(vm_type):,}",
        "types": f"{len(np.unique(types.base_type[vm_type])):,}",
        "tenants": f"{len(requests):,}",
    }
    if types.is_spot.any():
        figures["spot VMs"] = f"{types.is_spot[vm_type].sum():,}"
    for dimension in list_priced_dimensions(instance):
        capacity = instance.source.types.capacity[vm_type, dimension].sum()
        share = instance.request_arrays.size[requests, dimension].sum() / (capacity or np.inf)
        figures[instance.resources[dimension]] = f"{round(capacity, 2):,.12g} ({share:.0%} requested)"
    return figures


def _build_allocation_section(problem: Placement, plan: Plan, header: str) -> Section:
    table = problem.allocate_cost(plan, header)
    total = table.sum().to_frame("total").T.astype(table.dtypes)
    table = pd.concat([table, total]).round(6).reset_index(names=header, allow_duplicates=True)
    period = f"The amounts are {describe_period(problem.instance).replace('a month', 'for a month')}."
    return Section(f"Cost by {header}", [f"{ALLOCATION_METHOD} {period}"], table=table, max_rows=MAX_SCROLLED_ROWS)
