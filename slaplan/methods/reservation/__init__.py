"""The methods for reservation."""

from slaplan.methods.registry import Method
from slaplan.methods.reservation import exact, heuristic
from slaplan.methods.reservation.exact import build_formulation
from slaplan.methods.reservation.user_policy import run_user_policy

__all__ = ["METHODS", "build_formulation", "run_user_policy"]

METHODS = (
    Method("shared", heuristic.run_shared),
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
        get_unsupported_reason=exact.get_unsupported_reason,
    ),
    Method("auto", heuristic.run_search, anytime=True, accepts_initial_plan=True),
)
