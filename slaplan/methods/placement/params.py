"""The thresholds and time fractions of the methods `auto`, `exact` and `search`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from slaplan.core.settings import REJECT_BOOLEAN, Count, NonNegative

StageName = Literal[
    "dominated-types",
    "linearization",
    "prepaid-packing",
    "restriction",
    "fleet-retention",
    "vm-per-tenant",
    "vectorized-packing",
    "retention-lp",
    "packing",
    "profile-packing",
    "reverse-time",
    "online-policies",
    "violation-surcharge",
    "decomposition",
    "quick-flow",
    "consolidation",
    "greedy-insertion",
    "profile-search",
    "lns-warm-up",
    "proof",
    "schedule-generation",
    "lns",
    "proof-wait",
    "small-flow",
    "profile-bound",
    "fleet-bound",
    "relaxed-flow",
    "flow",
    "milp",
    "window-bound",
    "current-backups",
    "backups",
    "survival-bound",
    "fleet-enumeration",
    "capped-backups",
    "failure-search",
    "tie-breaking",
]


def _split_stage_names(value: object) -> object:
    """Read the command line's form of a list, `a+b`, because a comma separates a method's options."""
    if isinstance(value, str):
        return tuple(name.strip() for name in value.split("+") if name.strip())
    return value


StageNames = Annotated[tuple[StageName, ...], BeforeValidator(_split_stage_names)]
TimeFraction = Annotated[float, Field(gt=0, le=1), REJECT_BOOLEAN]
Positive = Annotated[NonNegative, Field(gt=0)]


@dataclass(frozen=True, kw_only=True)
class SearchParams:
    """The settings of placement's methods `auto`, `exact` and `search`.

    Pass an instance as ``solve(problem, params=...)``, or give any field as an option of the method, as in
    ``solve(problem, skip=["milp"])`` or ``--method auto:skip=milp+fleet-bound,proof_fraction=0.5``.
    `solve` validates the values.

    A ``*_fraction`` is a share of the time that remains when the stage starts, and a ``*_seconds`` caps that share.
    A segment is a request or, under ``moves = "any"``, each part of it between two instants at which it may move.

    Attributes
    ----------
    skip : tuple of str
        The names of the stages to switch off.
    retention_min_requests : int
        The smallest snapshot on which `fleet-retention` runs.
    retention_fraction : float
        The time for `fleet-retention`.
    packing_small_requests : int
        On a snapshot with at most so many requests, `packing` leaves time for the later stages.
    packing_fraction, packing_seconds : float
        The time for `packing` on such a snapshot, or on one with costs of moves or of waiting. Otherwise `packing` may
        run until the time limit.
    large_instance_requests : int
        With more requests, an online policy may not finish, so `vm-per-tenant` and `vectorized-packing` run first.
    restriction_fraction, restriction_trials : float, int
        The share of the time for `restriction`, and the most restrictions that it tries.
    relaxed_flow_fraction : float
        The share of the time of the proof process for `relaxed-flow`.
    policy_fraction : float
        The time for `online-policies` on a large instance that has a packed plan already.
    violation_surcharge : float
        The extra price of a violation in `violation-surcharge`, in mean costs of one VM.
    profile_min_requests : float
        The fewest requests per contract, on average, with which `profile-packing` and `profile-bound` run.
    profile_max_contracts : int
        The most contracts with which they run.
    profile_max_cost_ratio : float
        `profile-search` runs if the plan of `profile-packing` costs at most this multiple of the best plan.
    profile_search_fraction, profile_search_seconds : float
        The time for `profile-search`.
    profile_bound_fraction, profile_bound_seconds : float
        The time for `profile-bound`.
    max_subproblems : int
        The most subproblems that `decomposition` creates.
    subproblems_per_second : float
        The most subproblems for each remaining second, because each has a setup cost.
    subproblem_time_factor : float
        A subproblem's share of the remaining time, divided by its share of the remaining requests.
    quick_flow_max_segments, quick_flow_max_arcs : int
        The largest instance and network for `quick-flow`.
    quick_flow_fraction, quick_flow_seconds : float
        The time for `quick-flow`.
    retention_lp_max_columns : int
        The most requests plus pairs of a type and a class of identical requests for which `retention-lp` runs.
    retention_lp_fraction, retention_lp_seconds : float
        The time for `retention-lp`.
    consolidation_max_requests : int
        The largest snapshot on which `consolidation` runs.
    consolidation_fraction, consolidation_seconds : float
        The time for `consolidation`.
    greedy_max_peak_vms : int
        `greedy-insertion` runs if the best plan has at most this many VMs at a time, or if there is no plan.
    warm_up_fraction, warm_up_seconds, warm_up_seconds_per_request : float
        The time for `lns-warm-up`.
    schedule_min_requests, schedule_max_requests : int
        The smallest and the largest instance for `schedule-generation`.
    schedule_requests_per_second, schedule_max_requests_per_vm : float
        The most requests in `schedule-generation` for each remaining second, and for each VM of the best plan.
    schedule_fraction, schedule_seconds : float
        The time for `schedule-generation`.
    parallel_max_requests : int
        The largest instance that is copied to other processes, for `proof` and for `lns` on several cores.
    proof_fraction : float
        The time for `proof` in `auto` on one thread. Otherwise `proof` may run until the time limit.
    flow_max_segments, exact_flow_max_segments : int
        The largest instance for `small-flow` and `flow`, in `auto` and in `exact`. Snapshots have no such limit
        below that of the method `exact`.
    small_flow_max_arcs, flow_max_arcs : int
        The largest network for `small-flow` and for `flow`.
    flow_arcs_per_second : float
        The most arcs in `flow` for each remaining second, because a larger network leaves no time to solve it.
    fleet_bound_fraction, fleet_bound_seconds : float
        The time for `fleet-bound`.
    window_bound_max_requests : int
        The largest instance for `window-bound`.
    window_bound_fraction, window_bound_seconds : float
        The time for `window-bound`.
    milp_max_coefficients : int
        The largest model for the stage `milp` in `auto`.
    backups_fraction, survival_bound_fraction, capped_backups_fraction, failure_search_fraction : float
        The time for the stages of these names, which run under `rules.survive`.
    failure_search_max_requests, failure_search_zone_max_requests : int
        The largest snapshot for `failure-search` if VMs fail, and if zones do.
    fleet_enumeration_fraction : float
        The time for `fleet-enumeration`.
    fleet_enumeration_max_requests : int
        The largest snapshot for that stage.
    sole_backups_fraction : float
        The time for `backups` and `capped-backups` if the instance is too large for both `failure-search` and `milp`.
    linearization_steps, linearization_fraction : int, float
        The most runs with which `linearization` searches for a snapshot's price factors, and the time for all of them.
    linearization_seconds_per_request : float
        The least time for one of those runs. With less, there are fewer runs.
    prepaid_packing_fraction : float
        The time for `prepaid-packing`.
    tie_breaking_min_seconds, tie_breaking_max_seconds : float
        `tie-breaking` gets the remaining time within these limits, so it may run after the time limit.
    tie_breaking_descent_max_requests, tie_breaking_exact_max_segments : int
        The largest instances on which `tie-breaking` runs a local descent, and an exact model.
    """

    skip: StageNames = ()

    retention_min_requests: Count = 100
    retention_fraction: TimeFraction = 0.7
    packing_small_requests: Count = 15
    packing_fraction: TimeFraction = 0.25
    packing_seconds: NonNegative = 10.0
    large_instance_requests: Count = 2000
    restriction_fraction: TimeFraction = 0.2
    restriction_trials: Annotated[Count, Field(ge=1)] = 16
    relaxed_flow_fraction: TimeFraction = 0.3
    policy_fraction: TimeFraction = 0.4
    violation_surcharge: NonNegative = 3.0

    profile_min_requests: NonNegative = 3.0
    profile_max_contracts: Count = 10_000
    profile_max_cost_ratio: NonNegative = 1.2
    profile_search_fraction: TimeFraction = 0.6
    profile_search_seconds: NonNegative = 300.0
    profile_bound_fraction: TimeFraction = 0.7
    profile_bound_seconds: NonNegative = 30.0

    max_subproblems: Count = 200
    subproblems_per_second: Positive = 2.0
    subproblem_time_factor: Positive = 1.5

    quick_flow_max_segments: Count = 100
    quick_flow_max_arcs: Count = 100_000
    quick_flow_fraction: TimeFraction = 0.3
    quick_flow_seconds: NonNegative = 0.6

    retention_lp_max_columns: Count = 200_000
    retention_lp_fraction: TimeFraction = 0.5
    retention_lp_seconds: NonNegative = 30.0
    consolidation_max_requests: Count = 20_000
    consolidation_fraction: TimeFraction = 0.35
    consolidation_seconds: NonNegative = 20.0
    greedy_max_peak_vms: Count = 100
    warm_up_fraction: TimeFraction = 0.15
    warm_up_seconds: NonNegative = 1.0
    warm_up_seconds_per_request: NonNegative = 0.005
    schedule_min_requests: Count = 120
    schedule_max_requests: Count = 4000
    schedule_requests_per_second: Positive = 60.0
    schedule_max_requests_per_vm: Positive = 12.0
    schedule_fraction: TimeFraction = 0.8
    schedule_seconds: NonNegative = 3600.0
    parallel_max_requests: Count = 500_000
    proof_fraction: TimeFraction = 0.7

    flow_max_segments: Count = 500
    exact_flow_max_segments: Count = 3000
    small_flow_max_arcs: Count = 300_000
    flow_max_arcs: Count = 15_000_000
    flow_arcs_per_second: Positive = 400_000.0
    fleet_bound_fraction: TimeFraction = 0.15
    fleet_bound_seconds: NonNegative = 10.0
    window_bound_max_requests: Count = 30_000
    window_bound_fraction: TimeFraction = 0.8
    window_bound_seconds: NonNegative = 600.0
    milp_max_coefficients: Count = 200_000

    backups_fraction: TimeFraction = 0.2
    sole_backups_fraction: TimeFraction = 0.8
    survival_bound_fraction: TimeFraction = 0.2
    capped_backups_fraction: TimeFraction = 0.4
    failure_search_fraction: TimeFraction = 0.3
    failure_search_max_requests: Count = 5000
    failure_search_zone_max_requests: Count = 50_000
    fleet_enumeration_fraction: TimeFraction = 0.5
    fleet_enumeration_max_requests: Count = 100

    linearization_steps: Annotated[Count, Field(ge=1)] = 4
    linearization_fraction: TimeFraction = 0.4
    linearization_seconds_per_request: NonNegative = 0.0005
    prepaid_packing_fraction: TimeFraction = 0.6

    tie_breaking_min_seconds: NonNegative = 1.0
    tie_breaking_max_seconds: NonNegative = 3.0
    tie_breaking_descent_max_requests: Count = 20_000
    tie_breaking_exact_max_segments: Count = 100


DEFAULT_PARAMS = SearchParams()
