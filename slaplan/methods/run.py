"""One run of a method: its budget, and the best plan and bound that it has reported."""

from __future__ import annotations

import logging
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Generic

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import OPTIMALITY_GAP, Evaluation, PlanEvaluator, PlanT, compute_gap
from slaplan.core.result import Improvement
from slaplan.core.timing import Stopwatch

_TIE_TOLERANCE = 1e-13  # relative; costs that differ by less are equal up to rounding
_logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Run(Generic[PlanT]):
    """The object through which a method reports its plans, bounds and notes.

    Attributes
    ----------
    problem : Problem
        The problem or subproblem that is being solved.
    budget : Budget
        The deadline, iteration limit, threads, seed and solver.
    method : str
        The name of the method.
    on_change : callable, optional
        Called with the run after each improvement.
    start_time : float
        The value of `time.monotonic()` at the start.
    best : tuple of Plan and Evaluation, or None
        The cheapest valid plan. It is one attribute so that Ctrl-C cannot separate a plan from its evaluation.
    rejected : tuple of Plan and Evaluation, or None
        The last invalid plan.
    bounds : list of float
        The reported lower bounds, in increasing order.
    infeasibility_causes : tuple of str
        The causes that prove that no valid plan exists.
    notes : list of str
        Messages for the user.
    history : list of Improvement
        The seconds, cost and bound at each improvement.
    initial_plan : Plan or None
        The valid plan that was passed to `solve`. It has been offered before the method starts.
    current_stage : str
        The label that improvements get in `history`. It defaults to `method`.
    log_level : int
        The level at which stages and improvements are logged. Runs on subproblems keep the default, DEBUG.
    policy_violations : tuple of str
        The rule violations with which a user's policy ended its simulation before there was a plan.
    stopwatch : Stopwatch
        It runs while the method does.
    """

    problem: PlanEvaluator[PlanT]
    budget: Budget
    method: str
    on_change: Callable[[Run[PlanT]], None] | None = None
    start_time: float = field(default_factory=time.monotonic)
    best: tuple[PlanT, Evaluation] | None = None
    rejected: tuple[PlanT, Evaluation] | None = None
    bounds: list[float] = field(default_factory=list)
    infeasibility_causes: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    history: list[Improvement] = field(default_factory=list)
    initial_plan: PlanT | None = None
    current_stage: str = ""
    log_level: int = logging.DEBUG
    policy_violations: tuple[str, ...] = ()
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    _reported_evaluation_seconds: float = field(default=0.0, init=False)
    _is_stopped_early: bool = field(default=False, init=False)
    _truncated_plans: list[PlanT] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.current_stage = self.current_stage or self.method

    @property
    def plan(self) -> PlanT | None:
        """The cheapest valid plan so far."""
        return self.best[0] if self.best else None

    @property
    def cost(self) -> float | None:
        """The cost of `plan`."""
        return self.best[1].cost if self.best else None

    @property
    def bound(self) -> float | None:
        """The best lower bound so far. It is capped at `cost`, which it can exceed within a solver's tolerance."""
        if not self.bounds:
            return None
        return self.bounds[-1] if self.cost is None else min(self.bounds[-1], self.cost)

    @property
    def method_seconds(self) -> float:
        """The method's own time so far, without the evaluation of the plan that the result would report."""
        # The start of a child process is excluded in retrospect, which can set the stopwatch back.
        previous_seconds = self.history[-1].method_seconds if self.history else 0.0
        return max(self.stopwatch.seconds - self._reported_evaluation_seconds, previous_seconds)

    @property
    def is_solved(self) -> bool:
        """Whether there is a proof of optimality or of infeasibility."""
        gap = compute_gap(self.cost, self.bound)
        return bool(self.infeasibility_causes) or (gap is not None and gap <= OPTIMALITY_GAP)

    @property
    def cut_off(self) -> bool:
        """Whether the run, or its best plan, was marked by `mark_cut_off` and no proof makes that irrelevant."""
        if self.is_solved:
            return False
        return self._is_stopped_early or any(plan is self.plan for plan in self._truncated_plans)

    def require_plan(self) -> PlanT:
        """Return the best plan, for a caller that has established that there is one."""
        if self.best is None:
            raise RuntimeError(f"The run of {self.method} has no valid plan.")
        return self.best[0]

    def mark_cut_off(self, plan: PlanT | None = None) -> None:
        """Report that the method was stopped before it finished, so that studies do not rank its cost.

        An anytime search that uses its whole time limit has finished, and does not call this.

        Parameters
        ----------
        plan : Plan, optional
            The plan of a stopped simulation. The run then counts as cut off only while that plan is its best.
        """
        if plan is None:
            self._is_stopped_early = True
        else:
            self._truncated_plans.append(plan)

    def end_early(self) -> None:
        """End the run with its best plan, as if its deadline had passed. A `progress` callback may call this."""
        if not self.budget.expired:
            self.budget = replace(self.budget, deadline=time.monotonic())
            raise TimeLimitExceeded

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Label the improvements within a `with` block as those of the stage `name`, and log its start and end."""
        outer_stage = self.current_stage
        self.current_stage = name
        self._log_message("stage %s starts", name)
        try:
            yield
        finally:
            self.current_stage = outer_stage
            self._log_message("stage %s ends", name)

    def offer(self, plan: PlanT, wins_ties: bool = False, *, stage: str | None = None) -> Evaluation:
        """Evaluate a plan, and keep it if it is valid and the cheapest so far.

        Parameters
        ----------
        plan : Plan
            The candidate.
        wins_ties : bool
            Whether it also replaces a plan of equal cost.
        stage : str, optional
            Its label in `history`, in place of `current_stage`.

        Returns
        -------
        Evaluation
        """
        start_seconds = self.stopwatch.seconds
        evaluation = self.problem.evaluate(plan)
        evaluation_seconds = self.stopwatch.seconds - start_seconds
        if not evaluation.valid:
            self.rejected = (plan, evaluation)
            if self.best is None:
                self._reported_evaluation_seconds = evaluation_seconds
        elif self._is_improvement(evaluation.cost, wins_ties):
            self.best = (plan, evaluation)
            self._reported_evaluation_seconds = evaluation_seconds
            self._record_change(stage)
        return evaluation

    def prove(self, bound: float | None, *, stage: str | None = None) -> None:
        """Report that no valid plan costs less than `bound`.

        Parameters
        ----------
        bound : float or None
            The lower bound. None, and a bound that is no improvement, are ignored.
        stage : str, optional
            Its label in `history`, in place of `current_stage`.
        """
        if bound is not None and (not self.bounds or bound > self.bounds[-1]):
            self.bounds.append(float(bound))
            self._record_change(stage)

    def report_infeasible(self, *causes: str) -> None:
        """Report that no valid plan exists, because of `causes`."""
        self.infeasibility_causes = causes
        self._record_change(None)

    def add_note(self, text: str) -> None:
        """Add a message to the result's notes, unless it is there already."""
        if text not in self.notes:
            self.notes.append(text)

    def _is_improvement(self, cost: float | None, wins_ties: bool) -> bool:
        if self.cost is None:
            return True
        tolerance = _TIE_TOLERANCE * (abs(self.cost) or 1) if wins_ties else 0.0
        return cost is not None and cost < self.cost + tolerance

    def _record_change(self, stage: str | None) -> None:
        if self.cost is not None:
            while self.bounds and _is_refuted(self.bounds[-1], self.cost):
                self.add_note(_warn_of_refuted_claim(f"the bound {self.bounds.pop()}", self.method, self.cost))
            if self.infeasibility_causes:
                self.infeasibility_causes = ()
                self.add_note(_warn_of_refuted_claim("a proof of infeasibility", self.method, self.cost))
        stage = stage or self.current_stage
        seconds = time.monotonic() - self.start_time
        self.history.append(Improvement(seconds, self.cost, self.bound, stage, self.method_seconds))
        if self.best or self.bounds:
            self._log_message("cost %s, bound %s, from %s", self.cost, self.bound, stage)
        if self.on_change:
            with self.stopwatch.exclude_block():
                self.on_change(self)

    def _log_message(self, message: str, *arguments: object) -> None:
        seconds = time.monotonic() - self.start_time
        _logger.log(self.log_level, f"%s at %.2f s: {message}", self.method, seconds, *arguments)


def select_best_bound(costs: Iterable[float], bounds: Iterable[float | None]) -> tuple[float | None, list[str]]:
    """Return the best of several runs' bounds for one problem, and a note for each that their valid `costs` refute."""
    min_cost = min(costs, default=None)
    distinct_bounds = dict.fromkeys(float(bound) for bound in bounds if bound is not None)
    if min_cost is None:
        return max(distinct_bounds, default=None), []
    refuted = [bound for bound in distinct_bounds if _is_refuted(bound, min_cost)]
    notes = [_warn_of_refuted_claim(f"the bound {bound}", "a method", min_cost) for bound in refuted]
    return max((min(bound, min_cost) for bound in distinct_bounds if bound not in refuted), default=None), notes


def _is_refuted(bound: float, cost: float) -> bool:
    return (compute_gap(cost, bound) or 0.0) < -OPTIMALITY_GAP


def _warn_of_refuted_claim(claim: str, method_name: str, cost: float) -> str:
    """Issue a `RuntimeWarning`, and return its message."""
    message = f"Discarded {claim} from {method_name}: a valid plan costs {cost}. Please report this."
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return message
