"""The search for the best decision, which alternates between master problems and passes over the futures.

The plans of every pass are priced under every candidate, so the best candidate is never worse than one that was
examined, such as that of the base case.
"""

import itertools
import logging
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Generic, Literal

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.methods.run import select_best_bound
from slaplan.methods.two_stage.extensive import ExtensiveOrigin, solve_extensive_form
from slaplan.methods.two_stage.level_stage import LevelStage
from slaplan.methods.two_stage.stage import UsageT, is_within_gap
from slaplan.problems.two_stage.objective import Amounts
from slaplan.studies.decisions.passes import Passes
from slaplan.studies.decisions.pool import OutcomePool

MethodName = Literal["auto", "extensive", "decomposition"]

REFERENCE_TITLES = {"base": "the base case's decision", "today": "today's fleet", "nothing": "no further commitment"}
PLANNED_ROUNDS = 3  # They share the time that remains after the first passes. Further ones use what they leave.
EARLY_LEVEL_ROUNDS = 2  # They precede the references, unless the gap is at most the following.
EARLY_LEVEL_GAP = 0.01
HINDSIGHT_FRACTION = 0.2  # This and the following are shares of the remaining time.
REFERENCE_FRACTION = 0.18
FIRST_LEVEL_FRACTION = 0.4
GIVEN_FRACTION = 0.5
MAX_ROUND_FRACTION = 0.8
EXTENSIVE_FRACTION = 0.7
RELAXATION_FRACTION = 0.1
FIT_FRACTION = 0.04
BASE_RUN_SHARES = 4  # The base case's own run has the time of that many runs of a pass.
MAX_HINDSIGHT_CANDIDATES = 10
MIN_MASTER_SECONDS = 1.0  # even after the deadline, so that a short time limit still gives a bound
MAX_UNLIMITED_SOLVER_SECONDS = 60.0  # for one MILP under an iteration limit
TIE_DIGITS = 10  # Costs that agree to so many significant digits are equal.

_logger = logging.getLogger(__name__)


class DecisionSearch(Generic[UsageT]):
    """The candidates and the bounds of one call of `decide`.

    Attributes
    ----------
    decision_pool : OutcomePool
        The plans that the decision may use: all of them, or only those from a user's model.
    references : dict
        The decisions that the best one is compared with, by the keys of `REFERENCE_TITLES`.
    """

    def __init__(
        self, passes: Passes[UsageT], base_index: int, current_fleet: Amounts, max_gap: float, uses_extensive_form: bool
    ) -> None:
        self.passes = passes
        self.stage = passes.stage
        self.pool = passes.pool
        self.decision_pool = passes.pool
        self.base_index = base_index
        self.references: dict[str, Amounts] = {}
        self._current_fleet = current_fleet
        self._max_gap = max_gap
        self._needs_extensive_form = uses_extensive_form
        self._given: Amounts | None = None  # the only decision that is allowed
        self._bounds: list[float] = []
        self._candidates = [self.stage.get_neutral_amounts()]
        self._add_candidates(outcome.amounts for outcome in self.pool.outcomes[0])

    @property
    def best(self) -> Amounts:
        """The best decision so far. Ties go to the lower expected cost, and then to the smaller amounts."""

        def get_rank(amounts: Amounts) -> tuple[float, ...]:
            costs = self.pool.compute_costs(amounts)
            values = (self.stage.objective.compute_value(costs), self.stage.objective.compute_expected(costs))
            return (*(float(f"{value:.{TIE_DIGITS}g}") for value in values), sum(amounts.values()))

        return min(self._candidates, key=get_rank) if self._given is None else self._given

    @property
    def cost(self) -> float:
        """The objective of `best`."""
        return self.stage.objective.compute_value(self.decision_pool.compute_costs(self.best))

    def select_bound(self) -> tuple[float, list[str]]:
        """Return the best bound on the objective of the allowed decisions, and a note on each that `cost` refutes."""
        pooled_bound = self.stage.objective.compute_value(self.decision_pool.get_bounds(self._given))
        bound, notes = select_best_bound(filter(math.isfinite, [self.cost]), [pooled_bound, *self._bounds])
        return bound or 0.0, notes

    def find_best_decision(self, method: MethodName, budget: Budget) -> None:
        """Search for the best decision."""
        if isinstance(self.stage, LevelStage):  # Estimates give good levels, so the decision precedes the references.
            estimate = self.stage.estimate_amounts(_allocate_solver_time(budget, FIT_FRACTION))
            self._add_candidates([estimate])
            first_budget = budget.allocate_fraction(FIRST_LEVEL_FRACTION)
            self.passes.run_pass("the estimated levels", estimate, first_budget, needs_cuts=True)
            if method != "extensive":
                self._run_rounds(range(EARLY_LEVEL_ROUNDS), max(self._max_gap, EARLY_LEVEL_GAP), budget)
        self._solve_references(budget)
        if method == "extensive":
            self._solve_extensive_form(budget)
        else:
            rounds = range(PLANNED_ROUNDS) if math.isinf(budget.deadline) else itertools.count()
            self._run_rounds(rounds, self._max_gap, budget)
        # Under the worst cost, a gap says nothing about the plans of the other futures.
        self.passes.run_pass("the decision", self.best, budget, is_optional=not self.stage.objective.is_worst)

    def price_given(self, amounts: Amounts, budget: Budget) -> None:
        """Search for each future's best plan under `amounts`, or raise `InputError` if a future has none."""
        self._given = amounts
        self._require_served([terms.find_fault(amounts)] for terms in self.stage.terms)
        self.passes.run_pass("the given decision", amounts, budget.allocate_fraction(GIVEN_FRACTION))
        runs = (self.pool.list_runs(index, amounts) for index in range(len(self.stage.objective)))
        self._require_served([cause for run in future_runs for cause in run.causes] for future_runs in runs)
        self._solve_references(budget, scale=2.0)
        if self._needs_extensive_form and not self._is_solved(self._max_gap):
            self._solve_extensive_form(budget)
        if not self._is_solved(self._max_gap):
            self.passes.run_pass("the given decision", amounts, budget, is_optional=True, repeats=True)

    def solve_user_model(self, origin: ExtensiveOrigin, budget: Budget) -> None:
        """Take the decision and the plans from a model that may have been changed."""
        models = [self.passes.runner.load_model(index) for index in range(len(self.stage.objective))]
        solution = solve_extensive_form(origin.form, models, _allocate_solver_time(budget, EXTENSIVE_FRACTION))
        if solution.status == "infeasible":
            raise InputError(Fault("The model has no solution.", remedy="Relax the constraints that were added to it."))
        if solution.amounts is None:
            raise InputError(Fault("The solver found no solution within the time limit.", remedy="Raise time_limit."))
        self._given = solution.amounts
        self.decision_pool = OutcomePool(self.stage)
        for index, outcome in enumerate(solution.outcomes):
            self.passes.record_outcome(index, outcome, is_run=False)
            self.decision_pool.outcomes[index].append(outcome)
        if solution.bound is not None and origin.has_original_objective:
            self._bounds.append(solution.bound)
        self._solve_references(budget, scale=2.0)

    def validate_decision(self, indices: Sequence[int], budget: Budget) -> None:
        """Solve the fresh samples at `indices` under the best decision."""
        best = self.best
        pending = [index for index in indices if not self.passes.has_run(index, best)]
        self.passes.solve_futures("the decision on fresh samples", pending, best, budget)

    def _is_solved(self, max_gap: float) -> bool:
        return is_within_gap(self.cost, self.select_bound()[0], max_gap)

    def _solve_references(self, budget: Budget, scale: float = 1.0) -> None:
        """Solve each future as if it were known, and under each of `references`."""
        passes = self.passes
        hindsight_label = "each future as if it were known"
        # A plan for other levels is nearly as good as a new one, whereas one for another fleet pays for many top-ups.
        is_optional = isinstance(self.stage, LevelStage)
        if is_optional:
            scale *= 2
        else:
            passes.run_pass(hindsight_label, None, budget.allocate_fraction(scale * HINDSIGHT_FRACTION))
        if not passes.has_run(self.base_index, None):
            base_fraction = REFERENCE_FRACTION * min(1, BASE_RUN_SHARES / len(self.stage.objective))
            passes.solve_futures("the base case", [self.base_index], None, budget.allocate_fraction(base_fraction))
        if (base_outcome := self.pool.find_best(self.base_index, None)[1]) and base_outcome.usage is not None:
            self.references["base"] = self.stage.terms[self.base_index].choose_amounts(base_outcome.usage)
        if self._current_fleet:
            self.references["today"] = self._current_fleet
        if isinstance(self.stage, LevelStage):
            self.references["nothing"] = self.stage.get_neutral_amounts()
        self._add_candidates(self.references.values())
        for name, amounts in self.references.items():
            pass_budget = self._allocate_pass_time(budget, scale * REFERENCE_FRACTION, needs_cuts=False)
            passes.run_pass(REFERENCE_TITLES[name], amounts, pass_budget, is_optional=is_optional)
        if is_optional:
            hindsight_budget = self._allocate_pass_time(budget, scale * HINDSIGHT_FRACTION, needs_cuts=False)
            passes.run_pass(hindsight_label, None, hindsight_budget, is_optional=True)

    def _run_rounds(self, round_indices: Iterable[int], max_gap: float, budget: Budget) -> None:
        """Price the candidates of the master problems, until no candidate's plans can beat the best one's."""
        for round_index in round_indices:
            self._fit_candidate(budget)
            relaxation_budget = _allocate_solver_time(budget, RELAXATION_FRACTION)
            proposal = self.stage.solve_relaxation(self.pool.weighted_outcomes, self.cost, relaxation_budget)
            self._bounds += [] if proposal.bound is None else [proposal.bound]
            self._add_candidates(proposal.candidates)
            if round_index and self._needs_extensive_form and not self._is_solved(max_gap):
                self._solve_extensive_form(budget)
            _logger.info("decide, round %d: cost %s, bound %s", round_index, self.cost, self.select_bound()[0])
            if self._is_solved(max_gap):
                return
            # The known plans were made for other decisions, so they underrate a new fleet.
            prefers_best = round_index % 2 or isinstance(self.stage, LevelStage)
            queue = [self.best, *proposal.candidates] if prefers_best else [*proposal.candidates, self.best]
            amounts = next(filter(self.passes.list_pending, queue), self.best)
            if not self._needs_extensive_form and not self.passes.list_pending(amounts, repeats=True):
                amounts = self._select_challenger(max_gap)
            fraction = min(1 / max(PLANNED_ROUNDS - round_index, 1), MAX_ROUND_FRACTION)
            pass_budget = self._allocate_pass_time(budget, fraction, needs_cuts=True)
            has_run = self.passes.run_pass(
                "a candidate", amounts, pass_budget, needs_cuts=True, is_optional=True, repeats=True
            )
            if not has_run and not self._needs_extensive_form:
                return
        self._fit_candidate(budget)

    def _select_challenger(self, max_gap: float) -> Amounts:
        """Return the cheapest candidate whose bound allows it to beat the best one, or else the best one.

        The decisions that are best for single futures become candidates first. Those with no pass yet have priority.
        """
        objective = self.stage.objective
        for index in range(0, len(objective), math.ceil(len(objective) / MAX_HINDSIGHT_CANDIDATES)):
            if (outcome := self.pool.find_best(index, None)[1]) and outcome.usage is not None:
                self._add_candidates([self.stage.terms[index].choose_amounts(outcome.usage)])
        max_bound = self.cost * (1 - max(max_gap, OPTIMALITY_GAP))
        challengers = [
            amounts
            for amounts in self._candidates
            if not any(terms.find_fault(amounts) for terms in self.stage.terms[: len(objective)])
            and self.passes.list_pending(amounts, repeats=True)
            and objective.compute_value(self.pool.get_bounds(amounts)) < max_bound
        ]

        def get_rank(amounts: Amounts) -> tuple[bool, float]:
            return not self.passes.list_pending(amounts), objective.compute_value(self.pool.compute_costs(amounts))

        return min(challengers, key=get_rank, default=self.best)

    def _allocate_pass_time(self, budget: Budget, fraction: float, needs_cuts: bool) -> Budget:
        """Return `fraction` of the time, or more if a pass needs that to end."""
        seconds = 1.5 * self.passes.estimate_seconds(len(self.stage.objective), needs_cuts)
        return budget.allocate_fraction(1, max(fraction * budget.remaining, seconds))

    def _fit_candidate(self, budget: Budget) -> None:
        best = self.best
        ranked = [self.pool.rank_outcomes(index, best) for index in range(len(self.stage.objective))]
        usages = [[outcome.usage for _, outcome in entries if outcome.usage is not None] for entries in ranked]
        if all(usages):
            self._add_candidates([self.stage.fit_amounts(usages, _allocate_solver_time(budget, FIT_FRACTION))])

    def _solve_extensive_form(self, budget: Budget) -> None:
        self._needs_extensive_form = False
        self.passes.report_step("the extensive form")
        models = [self.passes.runner.load_model(index) for index in range(len(self.stage.objective))]
        form = self.stage.build_extensive_form([model.problem for model in models], self._given)
        form.add_cost_bounds(self.pool.get_bounds(self._given))
        solution = solve_extensive_form(form, models, _allocate_solver_time(budget, EXTENSIVE_FRACTION), self.cost)
        self._bounds += [] if solution.bound is None else [solution.bound]
        for index, outcome in enumerate(solution.outcomes):
            self.passes.record_outcome(index, outcome, is_run=False)
        self._add_candidates([solution.amounts])

    def _add_candidates(self, candidates: Iterable[Amounts | None]) -> None:
        for amounts in candidates:
            if amounts is not None and amounts not in self._candidates:
                self._candidates.append(amounts)

    def _require_served(self, causes_by_future: Iterable[Sequence[str | None]]) -> None:
        futures = self.passes.runner.futures[: len(self.stage.objective)]
        for future, causes in zip(futures, causes_by_future, strict=False):
            for cause in filter(None, causes):
                message = f"The given decision cannot serve the future {future.name!r}, whatever is added: {cause}."
                raise InputError(Fault(message, key="plan", remedy="Change the decision, or leave that future out."))


def _allocate_solver_time(budget: Budget, fraction: float) -> Budget:
    max_seconds = MAX_UNLIMITED_SOLVER_SECONDS if math.isinf(budget.deadline) else math.inf
    deadline = budget.allocate_fraction(fraction, max_seconds).deadline
    return replace(budget, deadline=max(deadline, time.monotonic() + MIN_MASTER_SECONDS))
