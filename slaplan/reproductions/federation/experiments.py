"""The paper's four simulations under each reading, and small federations whose optimum can be proven."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import compute_gap
from slaplan.heuristics.federation import paper
from slaplan.heuristics.federation.levels import ThreeLevels
from slaplan.heuristics.federation.residents import Residents
from slaplan.heuristics.federation.site import Site
from slaplan.methods.federation.heuristic import simulate
from slaplan.methods.registry import MethodLike
from slaplan.methods.solving import solve
from slaplan.problems.federation import Federation, generators
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.settings import FEDERATION_ACCOUNT
from slaplan.problems.federation.usage import CPU, Usage
from slaplan.reproductions.federation.assumptions import PROVIDERS, Assumptions, apply_assumptions, build_table_1

BASELINE = "settings in force"  # the reading without an ablation
COMBINATIONS = ("1", "2", "3", "4")
WITHOUT_LSLT = "2 without LSLT"
LEVELS = dict(zip(COMBINATIONS, paper.COMBINATIONS, strict=True)) | {
    WITHOUT_LSLT: ("mmwf", "first-fit", "cheapest-fit")
}
SMALL_EDITS = {"small": {}, "small, half the cores": {"hosts.cores": "x0.5"}}
SMALL_VM_COUNT = 6
SMALL_TICKS = 12
PROOF_SECONDS = 15.0


class Reading(NamedTuple):
    """A set of assumptions, the combinations to simulate under it, and the user's methods to run beside them."""

    assumptions: Assumptions
    combinations: Sequence[str]
    methods: Mapping[str, MethodLike]


def simulate_readings(
    readings: Mapping[str, Reading], seed: int, size: int, ticks: int, trace: Usage | None
) -> pd.DataFrame:
    """Return provider 1's metrics on the loads of one seed, with a row for each reading and strategy."""
    federations: dict[str, Federation] = {}  # by `materna_load`, the only assumption that changes the loads
    metrics: dict[tuple[str, Assumptions], dict[str, float]] = {}
    rows = []
    for name, (assumptions, combinations, methods) in readings.items():
        if assumptions.materna_load not in federations:
            federations[assumptions.materna_load] = build_table_1(assumptions, seed, size, ticks, trace)
        problem = apply_assumptions(federations[assumptions.materna_load], assumptions)
        bound = problem.replace(account=FEDERATION_ACCOUNT).compute_lower_bound() if name == BASELINE else np.nan
        labels = {"seed": seed, "reading": name}
        for combination in combinations:
            key = combination, _reset_unused_assumptions(combination, assumptions)
            if key not in metrics:
                plan = simulate(problem, {PROVIDERS[0]: create_strategy(combination, assumptions)})
                metrics[key] = _measure_plan(problem, plan, bound)
            rows.append(labels | {"strategy": combination, "is_user_method": False} | metrics[key])
        for label, method in methods.items():
            plan = run_user_method(problem, label, method)
            rows.append(labels | {"strategy": label, "is_user_method": True} | _measure_plan(problem, plan, bound))
    return pd.DataFrame(rows)


def _reset_unused_assumptions(combination: str, assumptions: Assumptions) -> Assumptions:
    """Reset the assumptions that `combination` does not read, so that readings can share its simulation."""
    _, broker, cloud_broker = LEVELS[combination]
    is_used = {
        "tie_break": broker in ("lslt", "ltlt"),
        "ltlt_order": broker == "ltlt",
        "idle_bid": cloud_broker == "auction",
    }
    defaults = {name: Assumptions.model_fields[name].default for name in is_used if not is_used[name]}
    return assumptions.model_copy(update=defaults)


def run_user_method(problem: Federation, label: str, method: MethodLike) -> Plan:
    """Return the plan of a user's method, or raise `InputError` if it has no valid one."""
    result = solve(problem, method, threads=1)
    if not result.valid:
        details = " ".join([*result.faults[:1], *result.notes])
        message = f"The method {label!r} ended with the status {result.status!r}. {details}".strip()
        raise InputError(Fault(message, key="method", remedy="Test it with `slaplan solve federation-paper`."))
    return result.require_plan()


def create_strategy(combination: str, assumptions: Assumptions) -> ThreeLevels:
    """Return a combination of Table 2. Under the default `assumptions` it is the method `combination-N`."""
    scheduler, broker_name, cloud_broker = LEVELS[combination]
    broker = paper.BROKERS[broker_name]
    if broker_name in ("lslt", "ltlt"):
        broker = broker._replace(select=partial(_select_vms, broker_name, assumptions))
    if assumptions.broker_target == "partners":
        broker = broker._replace(centres=_list_other_centres)
    return ThreeLevels(
        scheduler, broker, cloud_broker, placement=assumptions.initial_placement, placement_cloud_broker="fair-fit"
    )


def _select_vms(broker_name: str, assumptions: Assumptions, residents: Residents, excess: Ints) -> list[int]:
    """Select VMs as LSLT or LTLT does under the `tie_break` and `ltlt_order` of `assumptions`."""
    ltlt_sign = -1 if assumptions.ltlt_order == "most-remaining" else 1
    priority = residents.rank if broker_name == "lslt" else ltlt_sign * residents.remaining_downtime
    if assumptions.tie_break == "largest":
        return paper.select_by_priority(residents, priority, excess)
    return paper.select_until_resolved(residents, np.argsort(priority, kind="stable"), excess)


def _list_other_centres(site: Site, current_centre: int | None) -> list[int]:
    return [centre for centre in range(len(site.centres)) if centre != current_centre]


def _measure_plan(problem: Federation, plan: Plan, federation_bound: float) -> dict[str, float]:
    totals = problem.compute_account_totals(plan)
    metrics = totals.metrics
    lines = totals.sum_lines(problem.account)
    list_price_lines = lines
    if plan.auction.any():
        list_price_plan = replace(plan, auction=np.zeros_like(plan.auction))
        list_price_lines = problem.compute_account_totals(list_price_plan).sum_lines(problem.account)
    mean_cpu_load = np.bincount(problem.hosts.provider, totals.load[:, CPU].mean(axis=1))
    return {
        **{
            name: metrics[name] for name in ("migrations_in_centre", "migrations_in", "migrations_out", "vms_in_breach")
        },
        **{name: lines[name] for name in ("penalties", "outsourcing_paid", "profit")},
        "migrations_with_partners": metrics["migrations_in"] + metrics["migrations_out"],
        "outsourcing_at_list_prices": list_price_lines["outsourcing_paid"],
        "migration_penalties": lines["downtime_penalty"] + lines["migration_penalty"],
        "imbalance": (mean_cpu_load / problem.provider_capacity[:, CPU]).std(),
        "gap": compute_gap(totals.sum_lines(None)["cost"], federation_bound) or 0.0,
    }


def compare_with_optimum(instance: str, seed: int) -> pd.DataFrame:
    """Return each combination's excess over the optimum of a small federation, or its gap if that is not proven."""
    tables = generators.generate_small(size=SMALL_VM_COUNT, ticks=SMALL_TICKS, seed=seed)
    problem = Federation(**tables, edits=SMALL_EDITS[instance])
    best = solve(problem, "exact", time_limit=PROOF_SECONDS, threads=1)
    costs = np.array([solve(problem, f"combination-{combination}").cost for combination in COMBINATIONS], float)
    frame = pd.DataFrame({"instance": instance, "strategy": COMBINATIONS, "over_optimum": np.nan})
    if best.status == "optimal":
        return frame.assign(over_optimum=costs / best.cost - 1)
    return frame.assign(gap=np.array([compute_gap(cost, best.bound) for cost in costs], float))
