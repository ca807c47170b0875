"""The simulations behind the paper's figures. Each function takes one seed and returns rows of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.result import Result
from slaplan.core.types import JsonObject
from slaplan.methods.registry import MethodLike, get_method_name, resolve_method
from slaplan.methods.solving import solve
from slaplan.problems.leases import Leases
from slaplan.problems.leases.announcements import count_updates
from slaplan.problems.leases.generators import generate_paper_like
from slaplan.problems.leases.instance import SECOND
from slaplan.problems.leases.plan import Plan
from slaplan.reproductions.leases.assumptions import Assumptions

LEASE_COUNT = 100
MONITORED_SECONDS = range(30, 301, 30)
PROOF_TIME_LIMIT = 30.0
ANYTIME_TIME_LIMIT = 0.5  # seconds for each run of a user's anytime method

PBM = "PBM"
ACTC = "ACTC"
RPCA = "RPCA with SLA"
RPCA_WITHOUT_SLA = "RPCA without SLA"
GI_FIFO = "gi-FIFO with SLA"
GI_FIFO_WITHOUT_SLA = "gi-FIFO without SLA"
BALANCED = "RPCA with load balancing"
UNBALANCED = "RPCA without load balancing"
CONVENTIONAL = "ACTC and gi-FIFO without SLA"


@dataclass(frozen=True)
class Environment:
    """The parameters that, with a seed and a number of leases, determine a problem."""

    load: float
    nodes_per_site: int
    policy: str
    threshold_base: str
    is_locally_servable: bool = False  # whether the leases that their own site can never serve are removed


@dataclass(frozen=True)
class Treatment:
    """A method in an environment. The claims that need equal treatments share their runs."""

    method: str  # a built-in method with its options, or the label of a user's method
    environment: Environment
    is_user_defined: bool = False
    is_monitor_replay: bool = False  # whether the environment's monitor observes the schedule that PBM leads to


def build_treatments(assumptions: Assumptions) -> dict[str, Treatment]:
    """Return the paper's monitors and schedulers by label."""
    pbm = Environment(assumptions.load, assumptions.nodes_per_site, "pbm", assumptions.threshold_base)
    actc = replace(pbm, policy="actc")
    proposed = replace(pbm, policy="live") if assumptions.live_monitoring else pbm
    conventional = proposed if assumptions.live_monitoring else actc
    # A scheduler that may not forward would otherwise finish sooner by refusing what its own site cannot serve.
    local = replace(proposed, is_locally_servable=True)
    queue_options = f"give_up={assumptions.give_up},lookahead={assumptions.lookahead}"
    rpca = f"rpca:{queue_options},sample_seconds={assumptions.sample_seconds}"
    gi_fifo = f"gi-fifo:{queue_options}"
    without_sla = (
        f"negotiation=false,underprovision={assumptions.underprovision},forwarding={assumptions.forward_without_sla}"
    )
    return {
        PBM: Treatment(rpca, pbm, is_monitor_replay=True),
        ACTC: Treatment(rpca, actc, is_monitor_replay=True),
        RPCA: Treatment(rpca, proposed),
        RPCA_WITHOUT_SLA: Treatment(f"{rpca},{without_sla}", proposed),
        GI_FIFO: Treatment(gi_fifo, proposed),
        GI_FIFO_WITHOUT_SLA: Treatment(f"{gi_fifo},{without_sla}", proposed),
        BALANCED: Treatment(rpca, local),
        UNBALANCED: Treatment(f"{rpca},balancing=false,forwarding=false", local),
        CONVENTIONAL: Treatment(f"{gi_fifo},{without_sla}", conventional),
    }


def build_problem(seed: int, size: int, environment: Environment) -> Leases:
    """Return the problem with the first `size` leases of the workload of `seed`."""
    tables = generate_paper_like(
        size=LEASE_COUNT, seed=seed, load=environment.load, nodes_per_site=environment.nodes_per_site
    )
    leases = tables.pop("leases").head(size)
    if environment.is_locally_servable:
        leases = leases.drop(index=list(Leases(**tables, leases=leases, rules={"max_hops": 0}).unservable))
    monitoring = {"policy": environment.policy, "threshold_base": environment.threshold_base}
    return Leases(**tables, leases=leases, monitoring=monitoring)


def solve_with_user_method(problem: Leases, method: MethodLike) -> Result[Plan]:
    """Return the result of a user's method, or raise `InputError` if it has no valid plan."""
    is_anytime = resolve_method(problem, method, {})[0].anytime
    result = solve(problem, method, time_limit=ANYTIME_TIME_LIMIT if is_anytime else None, threads=1)
    if not result.valid:
        reason = " ".join(result.faults[:1] or result.notes[-1:])
        message = f"The method {get_method_name(method)!r} gave no valid plan for the paper's workload: {reason}"
        raise InputError(Fault(message, key="method", remedy="Correct the method, or leave it out."))
    return result


def run_treatments(
    seed: int, sizes_by_treatment: Mapping[Treatment, Sequence[int]], user_methods: Mapping[str, MethodLike]
) -> list[list[JsonObject]]:
    """Return the rows of each treatment. A row's `point` is a number of leases, or the seconds monitored."""
    get_problem = cache(lambda size, environment: build_problem(seed, size, environment))

    @cache
    def get_result(size: int, treatment: Treatment) -> Result[Plan]:
        problem = get_problem(size, treatment.environment)
        if treatment.is_user_defined:
            return solve_with_user_method(problem, user_methods[treatment.method])
        return solve(problem, treatment.method)

    def measure_treatment(treatment: Treatment) -> list[JsonObject]:
        if treatment.is_monitor_replay:
            scheduler = Treatment(treatment.method, replace(treatment.environment, policy="pbm"))
            plan = get_result(LEASE_COUNT, scheduler).require_plan()
            return _measure_update_rates(replace(plan, problem=get_problem(LEASE_COUNT, treatment.environment)))
        results = {size: get_result(size, treatment) for size in sizes_by_treatment[treatment]}
        return [
            {"point": size, "cost": result.cost, **result.breakdown, **result.metrics}
            for size, result in results.items()
        ]

    return [[{"seed": seed, **row} for row in measure_treatment(treatment)] for treatment in sizes_by_treatment]


def _measure_update_rates(plan: Plan) -> list[JsonObject]:
    """Return equations 4 and 5 for each duration in `MONITORED_SECONDS`, from the first arrival on."""
    sweep = plan.build_sweep_line()
    start_time = plan.problem.requests.arrival.min()
    rows: list[JsonObject] = []
    for seconds in MONITORED_SECONDS:
        updates, missed_updates = count_updates(plan, sweep, start_time + seconds * SECOND)
        rows.append(
            {"point": seconds, "update_rate": updates / seconds, "missed_update_rate": missed_updates / seconds}
        )
    return rows


def measure_distances(seed: int, size: int, iterations: int | None, assumptions: Assumptions) -> list[JsonObject]:
    """Compare the schedulers with `exact` or, if `iterations` is given, with the plan and the bound of `search`."""
    treatments = build_treatments(assumptions)
    problem = build_problem(seed, size, treatments[RPCA].environment)
    methods = {
        "RPCA": treatments[RPCA].method,
        "gi-FIFO": treatments[GI_FIFO].method,
        "RPCA that gives up": f"{treatments[RPCA].method},give_up=true",
        "slaplan's online": "online",
    }
    costs = {label: solve(problem, method).cost for label, method in methods.items()}
    if iterations is None:
        reference = solve(problem, "exact", time_limit=PROOF_TIME_LIMIT, threads=1)
    else:
        reference = solve(problem, "search", iterations=iterations, threads=1)
        costs["slaplan's search, with hindsight"] = reference.cost
    is_proven = iterations is None and reference.status == "optimal"
    limits = {"optimum": reference.cost if is_proven else np.nan, "bound": np.nan if is_proven else reference.bound}
    return [{"leases": size, "method": label, "cost": cost, **limits} for label, cost in costs.items()]


def summarize_distances(runs: pd.DataFrame) -> pd.DataFrame:
    """Aggregate the rows of `measure_distances`, with the proven optima apart from the bounds."""
    rows = []
    for (size, method), group in runs.groupby(["leases", "method"], sort=False):
        proven = group.dropna(subset="optimum")
        bounded = group.dropna(subset="bound")
        total_optimum = proven["optimum"].sum()
        total_bounded_cost = bounded["cost"].sum()
        rows.append(
            {
                "leases": size,
                "method": method,
                "workloads": len(group),
                "proven": len(proven),
                "mean_cost": group["cost"].mean(),
                "mean_optimum": proven["optimum"].mean(),
                "mean_excess": (proven["cost"] - proven["optimum"]).mean(),
                "over_optimum_share": proven["cost"].sum() / total_optimum - 1 if total_optimum else np.nan,
                "gap": 1 - bounded["bound"].sum() / total_bounded_cost if total_bounded_cost else np.nan,
            }
        )
    return pd.DataFrame(rows)
