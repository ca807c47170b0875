"""A stage of `auto`, `exact` or `search`, and the loop that runs a list of them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import HeuristicFailedError
from slaplan.methods.placement.params import StageName
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.primitives import Feature

Condition = Callable[[SearchState], bool]

ALL_FEATURES = ~Feature(0)


@dataclass(frozen=True)
class Stage:
    """One step of a schedule.

    Attributes
    ----------
    name : str
        The stage's name in the log, in `Result.history` and in `SearchParams.skip`.
    function : callable
        ``function(state, budget)`` reports plans and bounds to ``state.run``.
    when : tuple of callable
        The stage runs only if all these conditions hold. The log names the first that does not.
    supports : Feature
        The stage runs only if the instance uses no other features.
    fraction, max_seconds : float
        The stage's share of the remaining time, and a cap on it.
    limited_if : callable, optional
        If this condition is given and does not hold, the stage gets all the remaining time.
    ignores_deadline : bool
        Whether the stage runs even after the time limit.
    """

    name: StageName
    function: Callable[[SearchState, Budget], None]
    _: KW_ONLY
    when: tuple[Condition, ...] = ()
    supports: Feature = ALL_FEATURES
    fraction: float = 1.0
    max_seconds: float = math.inf
    limited_if: Condition | None = None
    ignores_deadline: bool = False

    def find_skip_reason(self, state: SearchState) -> str | None:
        """Return why the stage does not run in `state`, or None if it does."""
        if self.name in state.params.skip:
            return "it is listed in skip"
        if state.run.budget.expired and not self.ignores_deadline:
            return "the time limit has passed"
        if unsupported := state.instance.features & ~self.supports:
            return f"it does not support {unsupported.name}"
        for condition in self.when:
            if not condition(state):
                return f"{condition.__name__} is false"
        return None

    def allocate_budget(self, state: SearchState) -> Budget:
        """Return the stage's part of the run's budget."""
        if self.limited_if and not self.limited_if(state):
            return state.run.budget
        return state.run.budget.allocate_fraction(self.fraction, self.max_seconds)


def run_stages(stages: Iterable[Stage], state: SearchState) -> None:
    """Run `stages` in order, until the run has a proof or a stage sets `state.is_finished`."""
    try:
        for stage in stages:
            if state.run.is_solved or state.is_finished:
                return
            run_stage(stage, state)
    finally:
        if state.proof:
            state.proof.close()


def run_stage(stage: Stage, state: SearchState) -> None:
    """Run one stage, or log why it is skipped. A timeout or a failed heuristic ends only that stage."""
    if reason := stage.find_skip_reason(state):
        state.log_message(f"stage {stage.name} is skipped: {reason}")
        return
    budget = stage.allocate_budget(state)
    time_limit = f" with {budget.remaining:.2f} s" if math.isfinite(budget.deadline) else ""
    state.log_message(f"stage {stage.name} starts{time_limit}")
    outcome = "ends"
    outer_stage = state.run.current_stage
    state.run.current_stage = stage.name
    try:
        stage.function(state, budget)
    except TimeLimitExceeded:
        outcome = "times out"
    except HeuristicFailedError as error:
        outcome = f"fails ({error})"
    finally:
        state.run.current_stage = outer_stage
    state.log_message(f"stage {stage.name} {outcome}")
