"""The slack of the plan-wide limits, and its division among regions that are improved independently."""

import math
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.heuristics.placement.lns.committed_spend import CommittedSpend
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

DIRICHLET_CONCENTRATION = 0.3  # below 1, so that one region sometimes gets enough slack for a large change


@dataclass(frozen=True)
class Slack:
    """Each limit minus the plan's current use. It is infinite without a limit, and negative above it."""

    moves: float
    violations: float
    type_counts: Floats  # (types,) VM sequences
    spend: CommittedSpend | None = None  # None to search at the instance's prices alone


def compute_slack(
    instance: Instance, moves: int = 0, violations: int = 0, assignment: VmSequenceAssignment | None = None
) -> Slack:
    """Return the slack of a plan with the given counts and assignment, or of the empty plan."""
    budgets = instance.budgets
    type_counts = instance.types.max_count
    if assignment is not None:
        used_types = assignment.type[np.unique(assignment.sequence_index)]
        type_counts = type_counts - np.bincount(used_types, minlength=len(instance.types))
    return Slack(
        math.inf if budgets.max_moves is None else budgets.max_moves - moves,
        math.inf if budgets.max_violations is None else budgets.max_violations - violations,
        type_counts,
    )


def split_slack_randomly(slack: Slack, part_count: int, rng: np.random.Generator) -> list[Slack]:
    """Split `slack` into `part_count` uneven integer parts."""
    totals = np.array([slack.moves, slack.violations, *slack.type_counts], dtype=float)
    parts = np.tile(totals[:, None], part_count)
    for index in np.flatnonzero(np.isfinite(totals)):
        probabilities = rng.dirichlet(np.full(part_count, DIRICHLET_CONCENTRATION))
        parts[index] = np.sign(totals[index]) * rng.multinomial(int(abs(totals[index])), probabilities)
    slacks = [Slack(part[0], part[1], part[2:]) for part in parts.T]
    if slack.spend is None:
        return slacks
    shares = rng.dirichlet(np.ones(part_count))
    return [replace(part, spend=slack.spend.take_share(share)) for part, share in zip(slacks, shares, strict=True)]
