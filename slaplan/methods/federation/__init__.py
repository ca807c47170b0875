"""The methods for federation."""

from slaplan.methods.federation import exact, heuristic
from slaplan.methods.federation.exact import build_formulation
from slaplan.methods.federation.pruning import add_pruning
from slaplan.methods.federation.user_policy import run_user_policy
from slaplan.methods.registry import Method
from slaplan.methods.run import Run
from slaplan.problems.federation import Federation
from slaplan.problems.federation.plan import Plan

__all__ = ["METHODS", "build_formulation", "run_user_policy"]


def solve_auto(problem: Federation, run: Run[Plan]) -> None:
    """Run the portfolio of strategies, and then the MILP of the whole period if it is small enough."""
    # An iteration limit would not stop the solver.
    if exact.get_unsupported_reason(problem) or run.budget.iterations is not None:
        heuristic.run_portfolio(problem, run)
    else:
        exact.solve_exact(problem, run)


METHODS = (
    *(Method(f"combination-{n}", heuristic.create_combination_method(n), online=True) for n in (1, 2, 3, 4)),
    Method("listed", heuristic.solve_listed, online=True),
    Method("headroom", heuristic.solve_headroom, online=True, get_unsupported_reason=heuristic.check_host_limit),
    Method("hindsight", heuristic.solve_hindsight, get_unsupported_reason=heuristic.check_host_limit),
    Method("milp", exact.solve_each_tick, online=True, anytime=True),
    Method(
        "exact",
        add_pruning(exact.solve_exact),
        anytime=True,
        accepts_initial_plan=True,
        get_unsupported_reason=exact.get_unsupported_reason,
    ),
    Method("auto", add_pruning(solve_auto), anytime=True, accepts_initial_plan=True),
)
