"""Generates one scenario of the paper's workload, runs the algorithms on it, and has the evaluator price the plans."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias, get_args

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.methods.placement import heuristic
from slaplan.methods.registry import MethodLike, resolve_method
from slaplan.methods.run import Run
from slaplan.methods.solving import solve
from slaplan.problems.placement import Placement
from slaplan.problems.placement.bounds import compute_paper_bound
from slaplan.problems.placement.evaluator import evaluate
from slaplan.problems.placement.generators import ACCOUNTS_PER_GB, generate_paper_scenario
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.response_model import BootPenalty, ResponseModel
from slaplan.reproductions.placement.assumptions import Assumptions

Row: TypeAlias = dict[str, str | float]

BEST_FIT = "BestFit"
RESERVE = "BFResvResource"
RESCHEDULE = "BFReschedReq"
ALGORITHMS = (BEST_FIT, RESERVE, RESCHEDULE)
DYNAMIC = "dynamic"
FIXED_SHARES = {f"fixed {share:.0%}": share for share in (0.2, 0.4, 0.6, 0.8)}
STRATEGIES = (DYNAMIC, *FIXED_SHARES)


@dataclass(frozen=True)
class Workload:
    """The parameters that the paper's experiments vary. Each default is the level "medium"."""

    arrival_rate: float = 425.0  # per second
    upgrade_share: float = 0.5
    high_credit_share: float = 0.5
    boot_minutes: float = 10.0
    penalty_per_second: float = 7.5
    overclaim: float = 0.0
    has_product_upgrades: bool = True

    def count_customers(self, assumptions: Assumptions) -> int:
        """Return the number of customers that arrive."""
        count = self.arrival_rate * assumptions.arrival_seconds
        if assumptions.constant_count == "requests":
            count *= 1 - self.upgrade_share
        return max(round(count), 1)


def create_problem(workload: Workload, assumptions: Assumptions, seed: int, size: int | None = None) -> Placement:
    """Generate a scenario with `size` customers, or by default with as many as arrive."""
    customer_count = workload.count_customers(assumptions)
    arguments = generate_paper_scenario(
        size=size or customer_count,
        seed=seed,
        arrival_rate=customer_count / (assumptions.arrival_seconds * assumptions.arrival_time_scale),
        upgrade_share=workload.upgrade_share,
        product_share=assumptions.product_share if workload.has_product_upgrades else 0.0,
        growth_share=assumptions.growth_share,
        high_credit_share=workload.high_credit_share,
        overclaim=workload.overclaim,
        boot_minutes=workload.boot_minutes,
        penalty_per_second=workload.penalty_per_second,
        fixed_penalty=assumptions.fixed_penalty,
        contract_hours=assumptions.contract_hours,
        contract_variation=assumptions.contract_variation,
        small_accounts=assumptions.small_accounts,
    )
    arguments["transfer_seconds_per_gb"] = assumptions.transfer_seconds_per_account * ACCOUNTS_PER_GB
    if not assumptions.has_rent_limit:
        del arguments["sla"]["rent"]
    if assumptions.initial_credit == "zero":
        arguments["requests"] = arguments["requests"].assign(credit_factor=0.0)
    return Placement(**arguments, rules={"moves": "any"})


def run_algorithm(problem: Placement, algorithm: str, assumptions: Assumptions) -> Plan:
    """Return the plan of one of `ALGORITHMS` or `STRATEGIES`."""
    run = Run(problem, Budget(), algorithm)  # `solve` would spend longer on its bound than on the policy.
    if algorithm == BEST_FIT:
        heuristic.run_best_fit(problem, run, editions=assumptions.editions)
    elif algorithm == RESCHEDULE:
        heuristic.run_reschedule(problem, run, reservation=assumptions.reservation)
    else:
        share = FIXED_SHARES.get(algorithm)
        heuristic.run_reserve(
            problem, run, share=share, reservation=assumptions.reservation, editions=assumptions.editions
        )
    return run.require_plan()


def run_user_method(problem: Placement, label: str, method: MethodLike, assumptions: Assumptions) -> Plan:
    """Return the plan of a user's method, or raise `InputError` if it has no valid one."""
    is_anytime = resolve_method(problem, method, {})[0].anytime
    result = solve(problem, method, time_limit=assumptions.method_time_limit if is_anytime else None, threads=1)
    if result.interrupted:
        raise KeyboardInterrupt
    if result.plan is None or result.evaluation is None or not result.evaluation.valid:
        causes = result.evaluation.faults[:1] if result.evaluation else result.notes
        message = f"The method {label!r} has no valid plan for {len(problem.tenants):,} customers. {' '.join(causes)}"
        raise InputError(Fault(message.strip(), key="method", remedy="Correct the method, or leave it out."))
    return result.plan


def measure_scenario(
    workload: Workload,
    assumptions: Assumptions,
    seed: int,
    algorithms: tuple[str, ...],
    user_methods: Mapping[str, MethodLike],
) -> list[Row]:
    """Return a row for each algorithm or user's method, and each value of `boot_penalty`."""
    problem = create_problem(workload, assumptions, seed)
    fixed_share_problem = problem
    if assumptions.fixed_reservation == "accounts" and FIXED_SHARES.keys() & algorithms:
        fixed_share_problem = problem.replace(requests=problem.requests.eval("future_interest = accounts"))
    plans = {
        name: run_algorithm(fixed_share_problem if name in FIXED_SHARES else problem, name, assumptions)
        for name in algorithms
    }
    plans |= {label: run_user_method(problem, label, method, assumptions) for label, method in user_methods.items()}
    model = ResponseModel(variation=assumptions.response_variation, seed=seed)
    common: Row = {"seed": seed, "paper_bound": compute_paper_bound(problem.instance)}
    return [{"algorithm": name, **common, **row} for name, plan in plans.items() for row in _price_plan(plan, model)]


def _price_plan(plan: Plan, model: ResponseModel) -> Iterator[Row]:
    limits = plan.instance.source.sla.limits[plan.instance.request_arrays.kind]
    limits = limits[np.isfinite(limits)]
    mean_limit = float(limits.mean()) if len(limits) else 0.0
    for boot_penalty in get_args(BootPenalty):
        evaluation = evaluate(plan, replace(model, boot_penalty=boot_penalty))
        assert evaluation.cost is not None
        seconds_within_sla = evaluation.metrics["service_quality_improvement"] or 0.0
        yield {
            "boot_penalty": boot_penalty,
            "cost": evaluation.cost,
            "penalty": evaluation.breakdown["penalty"],
            "vms": evaluation.metrics["vms_launched"],
            "violation_share": evaluation.metrics["violation_share"],
            "response_seconds": mean_limit - seconds_within_sla,
            "seconds_within_sla": seconds_within_sla,
        }
