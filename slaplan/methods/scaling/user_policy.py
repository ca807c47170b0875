"""Methods made from users' policies and forecasters."""

from collections.abc import Callable

from slaplan.core.settings import NonNegative
from slaplan.heuristics.policy_adapter import instantiate_policy
from slaplan.heuristics.scaling.forecasts import Forecaster
from slaplan.heuristics.scaling.lookahead import DEFAULT_HEDGE
from slaplan.heuristics.scaling.simulation import build_forecaster_source
from slaplan.heuristics.scaling.user_policy import simulate_policy
from slaplan.methods.registry import Method
from slaplan.methods.run import Run
from slaplan.methods.scaling.heuristic import ControlOptions, offer_decisions, run_receding_horizon
from slaplan.methods.user_methods import get_callable_name
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights


def run_user_policy(problem: Scaling, run: Run[Plan], policy: Callable[..., object], /, **options: object) -> None:
    """Simulate a user's policy: a function of a `Moment` and the options, or a class instantiated with the options."""
    decide = instantiate_policy(policy, options, ("now",))
    offer_decisions(problem, run, simulate_policy(problem, decide, run.budget))


def rhc_with(forecaster: Forecaster) -> Method:
    """Create a receding-horizon method that uses a custom forecaster.

    Parameters
    ----------
    forecaster : callable
        A function of the past load in equal intervals and a number of intervals. It returns the load in each of
        those intervals, or a tuple of the loads and their mean absolute errors.

    Returns
    -------
    Method
        A method for `solve` and `compare`, with the options `hedge` and `tail_seconds` of `rhc`.
    """

    def run_method(
        problem: Scaling, run: Run[Plan], *, hedge: NonNegative = DEFAULT_HEDGE, tail_seconds: NonNegative | None = None
    ) -> None:
        forecast_source = build_forecaster_source(problem, forecaster, hedge)
        run_receding_horizon(problem, run, Weights(), forecast_source, ControlOptions(tail_seconds=tail_seconds))

    return Method(f"rhc:{get_callable_name(forecaster)}", run_method, online=True, is_user_defined=True)
