"""The state that the stages of one run share."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from slaplan.core.problem import Evaluation
from slaplan.heuristics.placement.profiles.search import FleetAnnealer
from slaplan.heuristics.placement.restriction.search import LocalSearch, create_local_search
from slaplan.methods.placement.params import SearchParams
from slaplan.methods.placement.proof_process import ProofProcess
from slaplan.methods.run import Run
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.segments import count_split_segments

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class SearchState:
    """An instance, the run that holds its best plan and bound, and what one stage leaves for a later one."""

    instance: Instance
    run: Run[Plan]
    params: SearchParams
    requires_proof: bool = False  # true for the method `exact`
    write_log: Callable[[str], object] = logger.info  # in the proof process, it sends the line to the parent
    is_finished: bool = False  # a stage sets it to end its list of stages
    fallback_plan: Plan | None = None  # from `vm-per-tenant`
    has_packed_plan: bool = False  # `vectorized-packing` or `packing` found a valid plan
    profile_search: FleetAnnealer | None = None  # from `profile-packing`, if its plan is valid
    profile_cost: float | None = None  # the cost of that plan
    proof: ProofProcess | None = None

    @property
    def request_count(self) -> int:
        """The number of requests in the instance."""
        return len(self.instance.request_arrays)

    @cached_property
    def segment_count(self) -> int:
        """The number of segments, which determines the size of the exact models."""
        return count_split_segments(self.instance)

    @cached_property
    def local_search(self) -> LocalSearch:
        """The large neighbourhood search. Its cooling schedule starts when a stage first uses it."""
        return create_local_search(self.instance, self.run.budget, self.run.offer)

    def log_message(self, message: str) -> None:
        """Log `message` at INFO level, after the method's name and the elapsed time."""
        self.write_log(f"{self.run.method} at {time.monotonic() - self.run.start_time:.2f} s: {message}")

    def offer_constructed(self, plan: Plan) -> Evaluation:
        """Offer a construction's plan to the run, and log it if the evaluator rejects it."""
        evaluation = self.run.offer(plan)
        self.log_if_invalid(evaluation)
        return evaluation

    def log_if_invalid(self, evaluation: Evaluation) -> None:
        """Log the first fault of a plan that the current stage has built."""
        if not evaluation.valid:
            self.log_message(f"stage {self.run.current_stage} built an invalid plan: {evaluation.faults[0]}")
