"""Chooses the commitment levels together with the plan, by branch and bound over ranges of levels."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.methods.run import Run
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.cluster import count_combinations, enumerate_subsets
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

RelaxationSolver = Callable[[Weights], tuple[Plan, float]]

MAX_BREAKPOINTS = 2_000_000  # of one commitment; with more, its range is bisected as a continuum
MAX_HEURISTIC_NODES = 7
PRUNING_GAP = OPTIMALITY_GAP / 10
BREAKPOINT_TOLERANCE = 1e-12  # relative; closer spends differ only by rounding


def optimise_levels(
    problem: Scaling, run: Run[Plan], solve_relaxation: RelaxationSolver, weights: Weights, max_nodes: float = math.inf
) -> tuple[Plan, float]:
    """Return the best plan under `weights`, and a lower bound over all allowed levels.

    `solve_relaxation` receives `weights` with the coverage of one range. Under the default weights, `run` receives
    each improvement at once, so that a time limit loses none.
    """
    if problem.coverage is None or not weights.vm_cost:
        return solve_relaxation(weights)
    if problem.coverage.is_exact:
        return solve_relaxation(replace(weights, coverage=problem.coverage))
    breakpoints = [_list_breakpoints(problem, index) for index in range(len(problem.coverage.paid_share))]
    node_numbers = itertools.count()
    open_nodes = [(-math.inf, next(node_numbers), problem.coverage)]
    closed_bound = math.inf
    best_plan = Plan.from_changes(problem)
    best_value = math.inf
    solved_count = 0
    while open_nodes and open_nodes[0][0] < best_value * (1 - PRUNING_GAP) and solved_count < max_nodes:
        run.budget.check()
        parent_bound, _, coverage = heapq.heappop(open_nodes)
        plan, bound = solve_relaxation(replace(weights, coverage=coverage))
        solved_count += 1
        bound = max(bound, parent_bound)
        if (value := weights.compute_objective(run.offer(plan))) < best_value:
            best_plan = plan
            best_value = value
        children = list(_split_range(coverage, breakpoints))
        for child in children:
            heapq.heappush(open_nodes, (bound, next(node_numbers), child))
        if not children:
            closed_bound = min(closed_bound, bound)
        if weights == Weights() and open_nodes:
            run.prove(min(closed_bound, open_nodes[0][0]))
    return best_plan, min([closed_bound, *(node[0] for node in open_nodes)])


def _list_breakpoints(problem: Scaling, index: int) -> Floats | None:
    """Return the allowed levels of one commitment among which every plan's best is, or None if they are too many."""
    coverage = problem.coverage
    assert coverage is not None
    is_covered = coverage.is_covered[index] > 0
    counts = problem.cluster.max_paid_counts[is_covered]
    prices = np.unique(problem.timeline.price_timeline.prices[:, is_covered], axis=0)
    if count_combinations(counts) * len(prices) > MAX_BREAKPOINTS:
        return None
    spends = (prices @ enumerate_subsets(counts).T).ravel()
    levels = np.unique(np.append(spends, 0.0).clip(coverage.min_level[index], coverage.max_level[index]))
    return levels[np.diff(levels, prepend=-np.inf) > BREAKPOINT_TOLERANCE * levels]


def _split_range(coverage: Coverage, breakpoints: list[Floats | None]) -> Iterator[Coverage]:
    """Yield the two halves of the widest range, each narrowed to its breakpoints, unless all levels are fixed."""
    widths = coverage.max_level - coverage.min_level
    index = int(widths.argmax())
    lower = coverage.min_level[index]
    upper = coverage.max_level[index]
    if widths[index] <= BREAKPOINT_TOLERANCE * upper:
        return
    middle = (lower + upper) / 2
    halves = [np.array([lower, middle]), np.array([middle, upper])]
    if (levels := breakpoints[index]) is not None:
        levels = levels[(levels >= lower) & (levels <= upper)]
        halves = [levels[levels <= middle], levels[levels > middle]]
    is_split = np.arange(len(widths)) == index
    for half in filter(len, halves):
        yield replace(
            coverage,
            min_level=np.where(is_split, half[0], coverage.min_level),
            max_level=np.where(is_split, half[-1], coverage.max_level),
        )
