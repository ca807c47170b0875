"""The methods for leases."""

from slaplan.methods.leases import auto, exact, heuristic, search
from slaplan.methods.leases.exact import build_formulation
from slaplan.methods.leases.user_policy import run_user_policy
from slaplan.methods.registry import Method

__all__ = ["METHODS", "build_formulation", "run_user_policy"]

METHODS = (
    Method("fifo", heuristic.run_fifo, online=True),
    Method("gi-fifo", heuristic.run_gi_fifo, online=True),
    Method("rpca", heuristic.run_rpca, online=True),
    Method("online", heuristic.run_online, online=True, get_unsupported_reason=heuristic.get_unsupported_reason),
    Method(
        "search",
        search.run_search,
        anytime=True,
        accepts_initial_plan=True,
        get_unsupported_reason=heuristic.get_unsupported_reason,
    ),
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
    Method("auto", auto.run_auto, anytime=True, accepts_initial_plan=True),
)
