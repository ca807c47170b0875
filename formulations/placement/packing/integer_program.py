"""The engine's two integer programs, which HiGHS solves in this process: over numbers of bins, and over given bins."""

import math
from dataclasses import replace

import highspy
import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.packing.count_relaxation import (
    DEMAND_MARGIN,
    MIN_COEFFICIENT,
    solve_count_relaxation,
)
from slaplan.formulations.solver.highs import create_highs_instance
from slaplan.formulations.solver.linear import LinearModel, ModelBuilder
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.bounds import CoveringRows
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.problem import MIN_DIVISOR, PackingProblem

MAX_PROPOSED_OFFERINGS = 120  # besides those of the incumbent
PROPOSAL_NODE_LIMIT = 50
MAX_SCALED_COST = 1e6  # of the incumbent
CUTOFF_MARGIN = 0.01  # in scaled costs
BOUND_MARGIN = 1e-4  # in scaled costs, for the solver's tolerances
HIGHS_OPTIONS = {"mip_rel_gap": 1e-7, "mip_heuristic_run_feasibility_jump": False, "mip_detect_symmetry": False}


def solve_integer_program(
    model: LinearModel, incumbent: Incumbent, options: dict[str, float], budget: Budget
) -> tuple[float, Ints | None]:
    """Return a bound on `model`, which is at most the incumbent's cost, and a cheaper solution if one is found.

    Columns that cost more than the incumbent are fixed at 0, so deterrent prices do not affect the scale.
    """
    step = incumbent.problem.cost_step
    target = incumbent.target_cost  # The incumbent may improve while the solver runs.
    exhausted_bound = incumbent.exhausted_bound
    reference_cost = incumbent.cost if math.isfinite(target) else float(model.cost.max()) or 1.0
    has_unit_step = step * MAX_SCALED_COST >= reference_cost
    unit = step if has_unit_step else reference_cost / MAX_SCALED_COST
    is_affordable = model.cost <= target
    cost = np.where(is_affordable, model.cost / unit, 0.0)
    model = replace(model, cost=np.rint(cost) if has_unit_step else cost, upper=np.where(is_affordable, model.upper, 0))
    cutoff = target / unit + CUTOFF_MARGIN
    options = options | {"time_limit": budget.remaining, "objective_bound": cutoff}
    highs = create_highs_instance(model, HIGHS_OPTIONS | options | {"random_seed": budget.seed % 2**31})

    def interrupt_if_solved(event: highspy.highs.HighsCallbackEvent) -> None:
        if incumbent.poll_is_solved():
            event.interrupt()

    highs.cbMipInterrupt.subscribe(interrupt_if_solved)
    highs.run()
    info = highs.getInfo()
    status = highs.getModelStatus()
    has_solution = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    is_improving = has_solution and info.objective_function_value <= cutoff
    solution = np.rint(highs.getSolution().col_value).astype(np.int64) if is_improving else None
    if status == highspy.HighsModelStatus.kInfeasible or (
        status == highspy.HighsModelStatus.kOptimal and not is_improving
    ):
        return exhausted_bound, None
    has_bound = status == highspy.HighsModelStatus.kOptimal or status.name.endswith("Limit")
    if has_bound and math.isfinite(info.mip_dual_bound) and math.isfinite(target):
        return min((info.mip_dual_bound - BOUND_MARGIN) * unit, target), solution
    return 0.0, solution


def add_fleet_columns(builder: ModelBuilder, problem: PackingProblem, max_cost: float) -> Ints:
    """Add the number of bins of each offering with its cost, the quotas and the type limit. Return those columns."""
    upper = np.floor(max_cost / problem.cost.clip(MIN_DIVISOR) + 1e-6).clip(max=problem.item_count)
    fleet = builder.add_columns(problem.cost, upper=upper)
    builder.add_coefficients(builder.add_rows(upper=problem.quota_limit)[:, None], fleet, problem.quota_usage)
    if limit := problem.type_limit:
        base_types, base_type = np.unique(limit.base_type, return_inverse=True)
        is_type_used = builder.add_columns(np.zeros(len(base_types)), upper=1)
        is_new = ~np.isin(base_types, limit.used_types)
        builder.add_coefficients(builder.add_rows(upper=limit.max_count - len(limit.used_types)), is_type_used[is_new])
        links = builder.add_rows(upper=np.zeros(len(fleet)))
        builder.add_coefficients(links, fleet)
        builder.add_coefficients(links, is_type_used[base_type], -upper)
    return fleet


def add_covering_rows(builder: ModelBuilder, rows: CoveringRows, fleet: Ints, margin: float = 0.0) -> None:
    """Add `rows` over the `fleet` columns. `margin` raises the demand of each row that is not a mere count."""
    is_used = rows.demand > 0
    supply = rows.supply[is_used] / rows.demand[is_used, None]
    is_count = rows.demand[is_used] * margin < 1
    lower = np.where(is_count & (rows.demand[is_used] % 1 == 0), 1, 1 + margin) - DEMAND_MARGIN
    coefficients = np.where(supply > 0, supply.clip(MIN_COEFFICIENT, 1 + margin), 0.0)
    builder.add_coefficients(builder.add_rows(lower=lower)[:, None], fleet, coefficients)


def solve_count_program(incumbent: Incumbent, rows: CoveringRows, node_limit: int, budget: Budget) -> Ints | None:
    """Raise the bound to the cost of the cheapest numbers of bins that meet `rows`. Return them if they improve."""
    builder = ModelBuilder()
    fleet = add_fleet_columns(builder, incumbent.problem, incumbent.target_cost)
    add_covering_rows(builder, rows, fleet)
    bound, solution = solve_integer_program(builder.build(), incumbent, {"mip_max_nodes": node_limit}, budget)
    incumbent.prove(bound)
    return None if solution is None else solution[fleet]


def propose_fleet(incumbent: Incumbent, rows: CoveringRows, margin: float, budget: Budget) -> Ints | None:
    """Return numbers of bins that are cheaper than the incumbent and meet `rows` with a relative `margin`, or None."""
    problem = incumbent.problem
    relaxation = solve_count_relaxation(problem, rows)
    cost = problem.cost + relaxation.quota_price @ problem.quota_usage
    efficiency = relaxation.row_price @ rows.supply / cost.clip(MIN_DIVISOR)
    offerings = np.argsort(-efficiency, kind="stable")[:MAX_PROPOSED_OFFERINGS]
    offerings = np.union1d(offerings, incumbent.bins.offering if incumbent.bins else offerings)
    builder = ModelBuilder()
    columns = add_fleet_columns(builder, problem.take_offerings(offerings), incumbent.target_cost)
    add_covering_rows(builder, CoveringRows(rows.supply[:, offerings], rows.demand), columns, margin)
    options = {"mip_max_nodes": PROPOSAL_NODE_LIMIT, "mip_rel_gap": margin / 2}
    solution = solve_integer_program(builder.build(), incumbent, options, budget)[1]
    if solution is None:
        return None
    return np.bincount(offerings, solution[columns], problem.offering_count).astype(np.int64)


def solve_set_cover(
    incumbent: Incumbent, bins: Bins, rows: CoveringRows, max_surplus: Floats, node_limit: int, budget: Budget
) -> float:
    """Offer the best solution that consists of `bins`, and return a bound on the cost of all such solutions.

    `max_surplus`, (classes,), limits the items by which the selected bins may exceed the count of a class.
    """
    problem = incumbent.problem
    builder = ModelBuilder()
    entry_bin, entry_class, copies = bins.list_entries()
    upper = np.zeros(len(bins))
    np.maximum.at(upper, entry_bin, np.ceil(problem.count[entry_class] / copies))
    fleet = add_fleet_columns(builder, problem, incumbent.target_cost)
    amount = builder.add_columns(0.0, upper=upper)
    class_rows = builder.add_rows(problem.count, problem.count + max_surplus)
    builder.add_coefficients(class_rows[entry_class], amount[entry_bin], copies)
    links = builder.add_rows(np.zeros(len(fleet)), 0.0)
    builder.add_coefficients(links, fleet, -1.0)
    builder.add_coefficients(links[bins.offering], amount)
    if problem.offering_count > 1:
        add_covering_rows(builder, rows, fleet)
    bound, solution = solve_integer_program(builder.build(), incumbent, {"mip_max_nodes": node_limit}, budget)
    if solution is not None:
        incumbent.offer(bins.take(np.repeat(np.arange(len(bins)), solution[amount])).remove_surplus(problem.count))
    return bound
