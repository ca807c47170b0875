"""The methods for placement."""

from slaplan.methods.placement import exact, first_fit_decreasing, heuristic
from slaplan.methods.placement.exact import build_formulation
from slaplan.methods.placement.user_policy import run_user_policy
from slaplan.methods.registry import Method
from slaplan.problems.placement import Placement

__all__ = ["METHODS", "build_formulation", "has_future", "run_user_policy"]

METHODS = (
    Method("dedicated", heuristic.run_dedicated, online=True),
    Method("best-fit", heuristic.run_best_fit, online=True),
    Method("reserve", heuristic.run_reserve, online=True),
    Method("reschedule", heuristic.run_reschedule, online=True),
    Method("online", heuristic.run_lifetime_aware, online=True),
    Method(
        "first-fit-decreasing",
        first_fit_decreasing.run_first_fit_decreasing,
        get_unsupported_reason=first_fit_decreasing.get_unsupported_reason,
    ),
    Method("search", heuristic.run_search, anytime=True, accepts_initial_plan=True),
    Method(
        "milp",
        exact.run_milp,
        anytime=True,
        accepts_initial_plan=True,
        get_unsupported_reason=exact.get_milp_unsupported_reason,
    ),
    Method(
        "exact",
        exact.run_exact,
        anytime=True,
        accepts_initial_plan=True,
        get_unsupported_reason=exact.get_exact_unsupported_reason,
    ),
    Method("auto", exact.run_auto, anytime=True, accepts_initial_plan=True),
)


def has_future(problem: Placement) -> bool:
    """Return whether a request starts after the first instant, so that an offline method knows more than a policy."""
    return bool((problem.instance.request_arrays.start > problem.instance.first_instant).any())
