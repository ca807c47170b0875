"""Strategies as methods. The account's providers follow the method's strategy, and the others their configured ones."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.heuristics.federation.headroom import Headroom, Hindsight
from slaplan.heuristics.federation.levels import ThreeLevels
from slaplan.heuristics.federation.paper import COMBINATIONS
from slaplan.heuristics.federation.simulation import run_simulation
from slaplan.heuristics.federation.strategy import Strategy
from slaplan.methods.run import Run
from slaplan.problems.federation import Federation
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.settings import BrokerName, CloudBrokerName, PlacementName, Positive, SchedulerName

MAX_HEADROOM_HOSTS = 10_000  # of one provider: each move is evaluated on every host, in every scenario

Caution = Annotated[float, Field(ge=1e-3, le=1e3)]
MethodFunction = Callable[[Federation, Run[Plan]], None]


def simulate(problem: Federation, strategies: Mapping[str, Strategy] | None = None) -> Plan:
    """Simulate the federation.

    Parameters
    ----------
    problem : Federation
        The problem to simulate.
    strategies : mapping of str to Strategy, optional
        Strategies by provider name. The other providers follow those in the `providers` table.

    Returns
    -------
    Plan
        The placements and migrations that the strategies make.

    Raises
    ------
    InputError
        If a provider name is unknown, no valid plan exists, or a strategy violates a rule.
    """
    names = problem.providers.name.tolist()
    strategies = strategies or {}
    if unknown := [name for name in strategies if name not in names]:
        remedy = suggest_name(str(unknown[0]), names)
        raise InputError(Fault(f"There is no provider {unknown[0]!r}.", key="strategies", remedy=remedy))
    if causes := problem.find_infeasibility_causes():
        raise InputError(*(f"There is no plan, as {cause}." for cause in causes))
    overrides = {names.index(name): strategy for name, strategy in strategies.items()}
    return run_simulation(problem, _list_strategies(problem, overrides), Budget())


def _list_strategies(problem: Federation, overrides: Mapping[int, Strategy]) -> list[Strategy]:
    configured = problem.providers.strategies
    return [overrides.get(provider) or ThreeLevels(*levels) for provider, levels in enumerate(configured)]


def run_strategy(problem: Federation, run: Run[Plan], create_strategy: Callable[[int], Strategy]) -> None:
    """Simulate `create_strategy(provider)` for each controlled provider, and offer the plan to `run`."""

    def offer_truncated_plan(plan: Plan, tick: int) -> None:
        run.mark_cut_off(plan)
        run.offer(plan)
        if run.plan is plan:
            run.add_note(f"{run.method} was stopped at tick {tick:,} of {problem.ticks:,}: no VM migrates after that.")

    overrides = {provider: create_strategy(provider) for provider in problem.controlled_providers}
    run.offer(run_simulation(problem, _list_strategies(problem, overrides), run.budget, offer_truncated_plan))


def solve_listed(
    problem: Federation,
    run: Run[Plan],
    *,
    scheduler: SchedulerName | None = None,
    broker: BrokerName | None = None,
    cloud_broker: CloudBrokerName | None = None,
    placement: PlacementName = "worst-fit",
) -> None:
    """Simulate the strategies of the `providers` table. An option overrides one level, or the initial placement."""

    def create_strategy(provider: int) -> Strategy:
        levels = problem.providers.strategies[provider]
        return ThreeLevels(scheduler or levels[0], broker or levels[1], cloud_broker or levels[2], placement=placement)

    run_strategy(problem, run, create_strategy)


def create_combination_method(number: int) -> MethodFunction:
    """Return the method for a combination of the paper's Table 2, numbered from 1."""

    def solve_combination(problem: Federation, run: Run[Plan]) -> None:
        def create_strategy(provider: int) -> Strategy:
            # With the provider's listed cloud broker for starting VMs, all combinations have one initial placement.
            _, _, listed_cloud_broker = problem.providers.strategies[provider]
            return ThreeLevels(*COMBINATIONS[number - 1], placement_cloud_broker=listed_cloud_broker)

        run_strategy(problem, run, create_strategy)

    return solve_combination


def _compute_review_ticks(problem: Federation, review_hours: float) -> int:
    return max(1, round(min(problem.settings.hours_to_ticks(review_hours), problem.ticks)))


def check_host_limit(problem: Federation) -> str | None:
    """Return a message if a controlled provider has too many hosts for `headroom`, or else None."""
    host_counts = np.bincount(problem.hosts.provider, minlength=len(problem.providers.name))
    max_count = host_counts[list(problem.controlled_providers)].max()
    if max_count <= MAX_HEADROOM_HOSTS:
        return None
    return f"a provider has {max_count:,} hosts, and the limit is {MAX_HEADROOM_HOSTS:,}. Use combination-4 or auto."


def solve_headroom(
    problem: Federation, run: Run[Plan], *, review_hours: Positive = 2.0, caution: Caution = 1.0
) -> None:
    """Simulate the online strategy that makes each move whose expected gain exceeds its cost."""
    run_strategy(problem, run, lambda _: Headroom(_compute_review_ticks(problem, review_hours), caution))


def solve_hindsight(
    problem: Federation, run: Run[Plan], *, review_hours: Positive = 2.0, caution: Caution = 1.0
) -> None:
    """Simulate the headroom strategy with the future use known."""
    review_ticks = _compute_review_ticks(problem, review_hours)
    use = problem.usage.use
    peaks = np.maximum.reduceat(use, np.arange(0, problem.ticks, review_ticks), axis=2) if review_ticks > 1 else use
    run_strategy(problem, run, lambda _: Hindsight(review_ticks, caution, use, peaks))


def run_portfolio(problem: Federation, run: Run[Plan]) -> None:
    """Simulate the fast strategies and then the most promising ones, until a plan is proven optimal."""
    combinations = [(f"combination-{number}", create_combination_method(number)) for number in (4, 3, 2, 1)]
    variants: list[tuple[str, MethodFunction]] = [
        (name, partial(method, review_hours=review_hours, caution=caution))
        for review_hours in (2.0, 0.5)
        for caution in (1.0, 0.3, 3.0)
        for name, method in (("hindsight", solve_hindsight), ("headroom", solve_headroom))
        if not check_host_limit(problem)
    ]
    # The combinations share one initial placement. These vary it: packed hosts save power, and partners' prices differ.
    placements: list[tuple[str, MethodFunction]] = [
        (
            "listed",
            partial(
                solve_listed,
                scheduler=scheduler,
                broker=broker,
                cloud_broker=cloud_broker,
                placement="first-fit" if scheduler == "first-fit" else "worst-fit",
            ),
        )
        for scheduler, broker, cloud_broker in reversed(COMBINATIONS)
    ]
    try:
        _run_stages(problem, run, [("listed", solve_listed), *combinations[:3], *variants[:2]])
    except TimeLimitExceeded:
        run.mark_cut_off()  # a strategy with its default options has not finished, and may be cheaper
        raise
    _run_stages(problem, run, [*combinations[3:], *variants[2:], *placements])


def _run_stages(problem: Federation, run: Run[Plan], stages: list[tuple[str, MethodFunction]]) -> None:
    for name, method in stages:
        if run.plan:
            run.budget.check()
        if not run.is_solved:
            with run.stage(name):
                method(problem, run)
