"""Branch and price on the flow model beside the engine, for classical bin packing.

The engine has no branching rule. If the optimum is above the rounded linear bound and too many patterns have no
reduced cost, only branching proves it.
"""

import math
import time
from typing import Self

from slaplan.core.budget import Budget
from slaplan.heuristics.placement.packing import subset_sum
from slaplan.methods.placement import conditions, dual_bounds
from slaplan.methods.placement.packing.workers import MIN_REMAINING_SECONDS, POLL_SECONDS, START_DELAY_SECONDS
from slaplan.methods.placement.stages import Stage
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.pinned import PinnedPacking

MAX_ITEMS = 500
ONE_THREAD_DELAY_FRACTION = 0.3  # of the time, which the engine has before it waits for the proof process
ONE_THREAD_PROOF_FRACTION = 0.5  # of the remaining time
PROOF_STAGES = (Stage("flow", dual_bounds.solve_large_flow, when=(conditions.is_supported_by_flow_model,)),)


def is_applicable(state: SearchState, incumbent: Incumbent) -> bool:
    """Return whether the problem is small classical bin packing, and the run may depend on the clock."""
    problem = incumbent.problem
    is_allowed = conditions.has_no_iteration_limit(state) and "flow" not in state.params.skip
    return is_allowed and problem.item_count <= MAX_ITEMS and subset_sum.is_applicable(problem)


class FlowProof:
    """A context in which the polls of `incumbent` run the proof process, and end the engine once the run is solved."""

    def __init__(self, state: SearchState, packing: PinnedPacking, incumbent: Incumbent, budget: Budget) -> None:
        self._state = state
        self._packing = packing
        self._incumbent = incumbent
        self._budget = budget
        self._outer_poll = incumbent.on_poll
        delay = START_DELAY_SECONDS if budget.threads > 1 else ONE_THREAD_DELAY_FRACTION * budget.remaining
        self._next_poll_time = time.monotonic() + delay

    def __enter__(self) -> Self:
        """Take over the incumbent's polls."""
        self._incumbent.on_poll = self._poll_process
        return self

    def __exit__(self, *_: object) -> None:
        """Kill the process."""
        self._incumbent.on_poll = self._outer_poll
        if self._state.proof:
            self._state.proof.close()
            self._state.proof = None

    def _poll_process(self) -> None:
        if self._outer_poll:
            self._outer_poll()
        if time.monotonic() < self._next_poll_time or self._incumbent.is_solved:
            return
        self._next_poll_time = time.monotonic() + POLL_SECONDS
        state = self._state
        if state.proof is None and self._budget.remaining > MIN_REMAINING_SECONDS:
            self._start_process()
        elif state.proof is not None and state.proof.is_running and self._budget.threads > 1:
            state.proof.exchange_messages()
        if state.run.infeasibility_causes:
            self._incumbent.prove(math.inf)
        elif state.run.is_solved and state.run.plan is not None:
            self._incumbent.offer(self._packing.read_plan(state.run.plan))
            self._incumbent.prove(state.run.bounds[-1])

    def _start_process(self) -> None:
        """Start the process. With one thread, wait for it during its share of the time, and then kill it."""
        state = self._state
        if self._budget.threads > 1:
            dual_bounds.start_proof(PROOF_STAGES, state, self._budget)
            return
        budget = self._budget.allocate_fraction(ONE_THREAD_PROOF_FRACTION)
        dual_bounds.start_proof(PROOF_STAGES, state, budget)
        assert state.proof is not None
        state.proof.wait(budget)
        state.proof.close()
