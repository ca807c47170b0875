"""The parent's side of the process in which `auto` and `exact` raise the bound."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from slaplan.core.budget import Budget
from slaplan.core.processes import Job
from slaplan.methods.run import Run
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan

POLL_SECONDS = 0.05

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProofProgress:
    """What the proof process reports after an improvement. `plan` is None if it has not changed."""

    stage: str
    plan: Plan | None
    bound: float | None
    infeasibility_causes: tuple[str, ...]


class ProofProcess:
    """A `Job` whose plans, bounds and log messages are passed on to `run`.

    ``prove(instance, plan, budget, start_time, report=...)`` runs in the child, and returns whether a model fitted.
    """

    def __init__(self, prove: Callable[..., bool], instance: Instance, run: Run[Plan], budget: Budget) -> None:
        self._instance = instance
        self._run = run
        self._exit_stack = ExitStack()
        job = Job(prove, instance, run.plan, budget, run.start_time, on_report=self._handle_report)
        self._job = self._exit_stack.enter_context(job)

    @property
    def is_running(self) -> bool:
        """Whether the process had not ended at the last `poll`."""
        return not self._job.done

    @property
    def has_no_exact_model(self) -> bool:
        """Whether the process ended because no exact model fits the instance."""
        return self._job.done and not self._job.result

    def exchange_messages(self, deadline: float = 0.0) -> None:
        """Send the best cost to the process, and handle its reports until `deadline`."""
        self._job.send_message(self._run.cost)
        self._job.wait(deadline)

    def wait(self, budget: Budget) -> None:
        """Handle reports until the process ends, the run has a proof, or `budget` ends."""
        while self.is_running and not (self._run.is_solved or budget.expired):
            self.exchange_messages(budget.allocate_fraction(1, POLL_SECONDS).deadline)

    def close(self) -> None:
        """Kill the process if it is still running."""
        self._exit_stack.close()

    def _handle_report(self, report: ProofProgress | str) -> None:
        if isinstance(report, str):
            logger.info(report)
            return
        if report.plan is not None:
            self._run.offer(report.plan.with_instance(self._instance), stage=report.stage)
        self._run.prove(report.bound, stage=report.stage)
        if report.infeasibility_causes:
            self._run.report_infeasible(*report.infeasibility_causes)
