"""The methods for scaling."""

from slaplan.methods.registry import Method
from slaplan.methods.scaling import exact, heuristic, milp, observed
from slaplan.methods.scaling.auto import solve_auto
from slaplan.methods.scaling.milp import build_formulation
from slaplan.methods.scaling.search import search_shortlists
from slaplan.methods.scaling.user_policy import run_user_policy

__all__ = ["METHODS", "build_formulation", "run_user_policy"]

METHODS = (
    Method("static", heuristic.solve_static, anytime=True, is_fixed_policy=True),
    Method("threshold", heuristic.run_threshold, online=True),
    Method("sla-only", heuristic.run_sla_only, online=True, foresight=heuristic.has_perfect_forecast),
    Method("rhc", heuristic.run_rhc, online=True, foresight=heuristic.has_perfect_forecast),
    Method(
        "observed",
        observed.replay_history,
        online=True,
        get_unsupported_reason=observed.get_objection,
        is_replay=True,
    ),
    Method("search", search_shortlists, anytime=True, accepts_initial_plan=True),
    Method(
        "tree",
        exact.solve_tree,
        anytime=True,
        accepts_initial_plan=True,
        get_unsupported_reason=exact.get_tree_objection,
    ),
    Method("dp", exact.solve_dp, get_unsupported_reason=exact.get_dp_objection, is_fixed_policy=False),
    Method(
        "exact",
        exact.solve_exact,
        anytime=True,
        accepts_initial_plan=True,
        get_unsupported_reason=exact.get_size_objection,
    ),
    Method("milp", milp.solve_milp, anytime=True, accepts_initial_plan=True, get_unsupported_reason=milp.get_objection),
    Method("auto", solve_auto, anytime=True, accepts_initial_plan=True),
)
