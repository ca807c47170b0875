"""The methods that call a solver: `milp` for each tick, and `exact` for the whole period."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import InputError
from slaplan.heuristics.federation.rebalance import SolverStrategy
from slaplan.methods.federation import heuristic
from slaplan.methods.models import solve_formulation
from slaplan.methods.run import Run
from slaplan.problems.federation import Federation
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.rebalancing import Rebalancing
from slaplan.problems.federation.settings import FEDERATION_ACCOUNT, Positive

if TYPE_CHECKING:
    from slaplan.formulations.pyomo_bridge import Formulation

MAX_ASSIGNMENT_VARIABLES = 30_000  # Pyomo builds this many in about a second
MAX_MODEL_ASSIGNMENT_VARIABLES = 200_000  # for `build_model` and `export`, which have no time limit
MAX_TICK_ASSIGNMENT_VARIABLES = 1_000_000
TICK_SOLVER_TIME_SHARE = 0.8  # the remainder finishes the simulation without the solver
MODEL_BUILD_TIME_SHARE = 0.5  # compiling takes about as long as building, and cannot be interrupted


def solve_each_tick(problem: Federation, run: Run[Plan], *, horizon_hours: Positive = 1.0) -> None:
    """Simulate the online strategy that solves a MILP whenever a trigger fires."""
    from slaplan.formulations.federation.rebalancing_milp import build_rebalancing_model
    from slaplan.formulations.solver import solve_linear

    budget = run.budget.allocate_fraction(TICK_SOLVER_TIME_SHARE)
    outcomes: Counter[str] = Counter()

    def solve_rebalancing(variable_count: int, build_rebalancing: Callable[[], Rebalancing]) -> Ints | None:
        if variable_count > MAX_TICK_ASSIGNMENT_VARIABLES:
            outcomes["too_large"] += 1
            return None
        if not budget.expired:
            model = build_rebalancing_model(build_rebalancing())
            outcome = solve_linear(model.linear, budget, model.start)
            if outcome.values is not None:
                outcomes[outcome.status] += 1
                return model.decode_targets(outcome.values)
        outcomes["unsolved"] += 1
        return None

    horizon_ticks = problem.settings.hours_to_ticks(horizon_hours)
    heuristic.run_strategy(problem, run, lambda _: SolverStrategy(solve_rebalancing, horizon_ticks))
    note = (
        f"milp solved {outcomes['optimal']:,} of {outcomes.total():,} rebalancings exactly, each for its own tick, "
        "which proves nothing about the whole run."
    )
    if outcomes["unsolved"]:
        run.mark_cut_off()
        note += f" MMWF took {outcomes['unsolved']:,} for lack of time; raise the time limit."
    if outcomes["too_large"]:
        note += f" MMWF took {outcomes['too_large']:,} with over {MAX_TICK_ASSIGNMENT_VARIABLES:,} variables."
    run.add_note(note)


def get_unsupported_reason(problem: Federation, max_variable_count: int | None = None) -> str | None:
    """Return why the MILP of the whole period does not support `problem`, or None if it does."""
    if problem.account is not None:
        return (
            "the whole run's MILP prices the federation, not one provider. "
            f"Set account = {FEDERATION_ACCOUNT!r}, or use auto."
        )
    variable_count = problem.usage.live.sum(axis=1) @ problem.may_host.sum(axis=1)[problem.vms.owner]
    max_variable_count = max_variable_count or MAX_ASSIGNMENT_VARIABLES
    if variable_count > max_variable_count:
        return (
            f"the whole run's MILP has {variable_count:,} assignment variables, and the limit is "
            f"{max_variable_count:,}. Set fewer ticks, or use the method auto."
        )
    return None


def build_formulation(problem: Federation) -> "Formulation":
    """Build the MILP of the whole period for any objective, or raise `InputError` if it does not support `problem`."""
    if reason := get_unsupported_reason(problem, MAX_MODEL_ASSIGNMENT_VARIABLES):
        raise InputError(f"There is no model: {reason}")
    from slaplan.formulations.federation import formulation

    return formulation.build_formulation(problem, Budget(), is_general=True)


def solve_exact(problem: Federation, run: Run[Plan]) -> None:
    """Solve the MILP of the whole period, starting from the best plan of the portfolio."""
    heuristic.run_portfolio(problem, run)
    if not run.is_solved:
        from slaplan.formulations.federation import formulation

        with run.stage("milp"):
            solve_formulation(
                formulation.build_formulation(problem, run.budget.allocate_fraction(MODEL_BUILD_TIME_SHARE)), run
            )
