"""The methods that prove optimality: `milp`, `exact` and `auto`."""

from typing import TYPE_CHECKING

from slaplan.core.budget import Budget
from slaplan.core.errors import InputError
from slaplan.formulations.placement.slots import (
    MAX_COEFFICIENTS,
    MAX_SEGMENTS,
    count_pieces,
    estimate_coefficient_count,
)
from slaplan.methods.models import solve_formulation
from slaplan.methods.placement.conditions import MAX_EXACT_SEGMENTS
from slaplan.methods.placement.constructions import simulate_paper_policies
from slaplan.methods.placement.params import DEFAULT_PARAMS, SearchParams
from slaplan.methods.placement.schedulable import run_schedule_for_scheduler
from slaplan.methods.placement.schedule import list_decomposed_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.tie_breaking import postprocess_result
from slaplan.methods.run import Run
from slaplan.problems.placement import Placement
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature
from slaplan.problems.placement.segments import count_split_segments

if TYPE_CHECKING:
    from slaplan.formulations.pyomo_bridge import Formulation

# Passing a model to the solver takes about as long as building it, and cannot be interrupted.
MILP_BUILD_FRACTION = 0.6


def run_auto(problem: Placement, run: Run[Plan], *, params: SearchParams = DEFAULT_PARAMS) -> None:
    """Lower the cost by local search while the strongest model that fits raises the bound."""
    run_schedule_for_scheduler(SearchState(problem.instance, run, params), list_decomposed_stages(params))


def run_exact(problem: Placement, run: Run[Plan], *, params: SearchParams = DEFAULT_PARAMS) -> None:
    """Run the stages of `auto` with priority for the proof, and stop if no exact model fits."""
    run_schedule_for_scheduler(
        SearchState(problem.instance, run, params, requires_proof=True), list_decomposed_stages(params)
    )


def run_milp(problem: Placement, run: Run[Plan]) -> None:
    """Solve the paper's MILP, starting from the best plan of the paper's policies."""
    state = SearchState(problem.instance, run, DEFAULT_PARAMS)
    with postprocess_result(state):
        with run.stage("online-policies"):
            if Feature.BACKUPS not in problem.instance.features:  # Their plans have no backups.
                simulate_paper_policies(state, run.budget)
        with run.stage("milp"):
            from slaplan.formulations.placement import milp

            build_budget = run.budget.allocate_fraction(MILP_BUILD_FRACTION)
            solve_formulation(milp.build_formulation(problem.instance, build_budget), run)


def build_formulation(problem: Placement) -> "Formulation":
    """Return the paper's MILP for any objective, or raise `InputError` if it is too large."""
    if reason := get_milp_unsupported_reason(problem):
        raise InputError(f"There is no model: {reason}")
    from slaplan.formulations.placement import milp

    return milp.build_formulation(problem.instance, Budget(), is_general=True)


def get_milp_unsupported_reason(problem: Placement) -> str | None:
    """Return a message if the MILP is too large to build."""
    subject = f"the MILP for {len(problem.instance.request_arrays):,} requests under these rules"
    if (segment_count := count_pieces(problem.instance)) > MAX_SEGMENTS:
        size = f"{segment_count:,} pieces, and the limit is {MAX_SEGMENTS:,}"
    elif (coefficient_count := estimate_coefficient_count(problem.instance)) > MAX_COEFFICIENTS:
        size = f"about {coefficient_count:,.0f} coefficients, and the limit is {MAX_COEFFICIENTS:,}"
    else:
        return None
    return f"{subject} is too large to build: it has {size}. Use the method auto."


def get_exact_unsupported_reason(problem: Placement) -> str | None:
    """Return a message if the problem is too large for every exact model."""
    segment_count = count_split_segments(problem.instance)
    if segment_count <= MAX_EXACT_SEGMENTS:
        return None
    return (
        f"its requests make {segment_count:,} pieces, and exact models take {MAX_EXACT_SEGMENTS:,} at most. "
        "Use the method auto."
    )
