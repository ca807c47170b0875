"""The method `observed`, whose plan is the history of VM counts that the scenario names."""

from slaplan.methods.run import Run
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.plan import Plan


def get_objection(problem: Scaling) -> str | None:
    """Return why `problem` has no history to price, or None."""
    if problem.observed is None:
        return 'the scenario names no history. Add observed = "replicas.csv", with time and a count for each type.'
    return None


def replay_history(problem: Scaling, run: Run[Plan]) -> None:
    """Price the VM counts of the table `observed` on the workload."""
    assert problem.observed is not None
    if run.offer(problem.observed).cost is None:
        run.add_note("The history has changes that overlap. For a service without shards, set transition.overlap.")
