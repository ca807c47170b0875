"""The large neighbourhood search for instances with cross-offering features, which runs on a restriction."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.core.problem import Evaluation
from slaplan.heuristics.placement.lns import rounds
from slaplan.heuristics.placement.lns.rounds import EvaluatedPlan, LargeNeighbourhoodSearch
from slaplan.heuristics.placement.restriction.instances import Restriction, split_count_limits
from slaplan.problems.placement.feature_sets import CROSS_OFFERING_FEATURES
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan

SUPPORTED_FEATURES = rounds.SUPPORTED_FEATURES | CROSS_OFFERING_FEATURES

TYPE_NOISE = 0.3  # for the selection of types where there is no plan to take them from


class RestrictedSearch:
    """Has the interface of `LargeNeighbourhoodSearch`. It takes a new restriction from each better plan of others."""

    def __init__(self, instance: Instance, budget: Budget, offer: Callable[[Plan], Evaluation]) -> None:
        self._instance = instance
        self._budget = budget
        self._offer = offer
        self._rng = np.random.default_rng(budget.seed)
        self._search: LargeNeighbourhoodSearch | None = None
        self._best: EvaluatedPlan | None = None  # the best valid plan within the restriction
        self._adopted_cost = math.inf  # of the last plan of others that was considered

    @property
    def current(self) -> EvaluatedPlan | None:
        """The plan from which the next round continues."""
        return self._search.current if self._search else None

    @property
    def is_finished(self) -> bool:
        """Whether the time or the iterations are used up."""
        return self._search.is_finished if self._search else self._budget.expired

    def construct_plan(self) -> None:
        """Construct and offer a plan for a random restriction. Raises `HeuristicFailedError` if none is found."""
        self._start_search(Restriction.draw(self._instance, [], TYPE_NOISE, self._rng, self._budget), None)
        assert self._search is not None
        self._search.construct_plan()

    def run_round(self, best: EvaluatedPlan | None, core_count: int) -> None:
        """Run one round, within the restriction of `best` if that is cheaper than this search's own plans."""
        own_cost = _get_cost(self._best)
        if best is not None and _get_cost(best) < min(own_cost, self._adopted_cost):
            self._adopt_plan(best)
        if self._search is None:
            self.construct_plan()
        assert self._search is not None
        self._search.run_round(self._best, core_count)

    def remove_unnecessary_moves(self, best: EvaluatedPlan) -> Plan:
        """Return the plan after a short descent within its own restriction."""
        self._adopt_plan(best)
        if self._search is None or self._best is None:
            return best[0]
        return self._search.remove_unnecessary_moves(self._best).with_instance(self._instance)

    def _adopt_plan(self, evaluated: EvaluatedPlan) -> None:
        self._adopted_cost = _get_cost(evaluated)
        with suppress(HeuristicFailedError):
            if restriction := Restriction.from_plan(
                evaluated[0].with_instance(self._instance), self._rng, self._budget
            ):
                self._start_search(restriction, evaluated)

    def _start_search(self, restriction: Restriction, start: EvaluatedPlan | None) -> None:
        restricted = split_count_limits(restriction.build_instance(), start[0] if start else None, self._rng)
        self._search = LargeNeighbourhoodSearch(restricted, self._budget, self._offer_restricted_plan)
        self._best = (start[0].with_instance(restricted), start[1]) if start else None
        self._search.current = self._best

    def _offer_restricted_plan(self, plan: Plan) -> Evaluation:
        evaluation = self._offer(plan.with_instance(self._instance))
        if evaluation.valid and _get_cost((plan, evaluation)) <= _get_cost(self._best):
            self._best = (plan, evaluation)
        return evaluation


LocalSearch = LargeNeighbourhoodSearch | RestrictedSearch


def create_local_search(instance: Instance, budget: Budget, offer: Callable[[Plan], Evaluation]) -> LocalSearch:
    """Return the search that supports the features of `instance`."""
    if instance.features & CROSS_OFFERING_FEATURES:
        return RestrictedSearch(instance, budget, offer)
    return LargeNeighbourhoodSearch(instance, budget, offer)


def _get_cost(evaluated: EvaluatedPlan | None) -> float:
    return math.inf if evaluated is None else evaluated[1].cost or 0.0
