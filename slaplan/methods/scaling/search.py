"""`search`: dynamic programming on a shortlist of configurations that is rebuilt around the best plan."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import TimeLimitExceeded
from slaplan.core.errors import HeuristicFailedError
from slaplan.formulations.scaling import blocks, corridor, lattice, lattice_blocks, serving_lattice
from slaplan.heuristics.scaling import shortlist, static
from slaplan.methods.run import Run
from slaplan.methods.scaling import lagrangian
from slaplan.methods.scaling.levels import MAX_HEURISTIC_NODES, optimise_levels
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.graph import Graph, GraphTooLargeError
from slaplan.problems.scaling.horizon import MAX_STATES, is_within_size_limit
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

MAX_ARCS_PER_ROUND = 20_000_000  # summed over all steps
MAX_ARCS_PER_STEP = 200_000
MAX_NEIGHBOURS = 3000
MAX_STALLED_ROUNDS = 3
MIN_IMPROVEMENT = 1e-7  # relative
MIN_CORRIDOR_IMPROVEMENT = 1e-5


def search_shortlists(problem: Scaling, run: Run[Plan]) -> None:
    """Solve exactly on successive shortlists of configurations, until the plan stops improving."""
    for _ in islice(
        iterate_search_rounds(problem, run), None if run.budget.iterations is None else max(run.budget.iterations, 1)
    ):
        pass


def iterate_search_rounds(problem: Scaling, run: Run[Plan]) -> Iterator[None]:
    """Offer a static plan, and then run one round of the search for each item requested."""
    cluster = problem.cluster
    rng = np.random.default_rng(run.budget.seed)
    fallback_plans = [Plan.from_changes(problem)]
    run.offer(fallback_plans[0])
    has_chain_round = lattice.has_free_changes(problem) and blocks.has_several_blocks(problem)
    with _mark_if_interrupted(run, fallback_plans):
        with suppress(TimeLimitExceeded, StopIteration):
            fallback_plans.append(next(static.generate_static_plans(problem, run.budget.allocate_fraction(0.5))))
            run.offer(fallback_plans[-1])
        if cluster.transition.overlap or has_chain_round:
            _solve_greedy_chain(problem, run)
    if cluster.transition.overlap:
        return
    if has_chain_round:
        yield
    with _mark_if_interrupted(run, fallback_plans):
        required = shortlist.build_initial_shortlist(cluster, problem.initial, run.budget)
        if run.initial_plan is not None:
            required = np.vstack([required, problem.align_plan(run.initial_plan).counts])
        plan, best_value = _solve_shortlist(problem, run, _build_graph(problem, required, required[:0]))
    stalled_rounds = 0
    while not run.is_solved and stalled_rounds < MAX_STALLED_ROUNDS:
        yield
        required = np.unique(np.vstack([problem.initial, plan.counts]), axis=0)
        neighbour_count = min(MAX_NEIGHBOURS, MAX_STATES // problem.steps // 2)
        extra = shortlist.sample_neighbours(cluster, required, rng, neighbour_count)
        plan, value = _solve_shortlist(problem, run, _build_graph(problem, required, extra))
        stalled_rounds = stalled_rounds + 1 if value >= best_value * (1 - MIN_IMPROVEMENT) else 0
        best_value = min(best_value, value)


@contextmanager
def _mark_if_interrupted(run: Run[Plan], fallback_plans: list[Plan]) -> Iterator[None]:
    """Mark `fallback_plans` as cut off if a `with` block raises."""
    try:
        yield
    except BaseException:
        for fallback_plan in fallback_plans:
            run.mark_cut_off(fallback_plan)
        raise


@contextmanager
def limit_time(run: Run[Plan], share: float) -> Iterator[None]:
    """Give a `with` block `share` of the run's remaining time, and end the block without an error when that expires."""
    full_budget = run.budget
    run.budget = full_budget.allocate_fraction(share)
    try:
        with suppress(TimeLimitExceeded):
            yield
    finally:
        run.budget = full_budget


def search_corridors(problem: Scaling, run: Run[Plan]) -> None:
    """Solve exactly on successive corridors around the run's best plan, until that stops improving."""
    if not corridor.is_applicable(problem):
        return
    rng = np.random.default_rng(run.budget.seed)
    stalled_rounds = 0
    while not run.is_solved and stalled_rounds < MAX_STALLED_ROUNDS:
        cost = np.inf if run.cost is None else run.cost
        if (best := run.best or run.rejected) is None:
            return
        neighbourhood = corridor.Corridor(problem, problem.align_plan(best[0]), rng, run.budget)
        restricted_run = lagrangian.RestrictedRun.from_parent(run, -np.inf)
        lagrangian.solve_lagrangian_dual(problem, restricted_run, neighbourhood.find_best_plan)
        has_improved = run.cost is not None and run.cost < cost * (1 - MIN_CORRIDOR_IMPROVEMENT)
        stalled_rounds = 0 if has_improved else stalled_rounds + 1


def _solve_greedy_chain(problem: Scaling, run: Run[Plan]) -> None:
    """Solve a stateless service on its greedy configurations, each of which contains the last."""
    chain = problem.cluster.greedy_configurations
    stride = -(-len(chain) * problem.steps // serving_lattice.MAX_CELLS)
    recursion = serving_lattice if problem.cluster.transition.overlap else lattice_blocks
    solve_chain = partial(recursion.solve_chain, problem, chain[::stride], budget=run.budget)
    restricted_run = lagrangian.RestrictedRun.from_parent(run, -np.inf)
    lagrangian.solve_lagrangian_dual(
        problem,
        restricted_run,
        partial(optimise_levels, problem, restricted_run, solve_chain, max_nodes=MAX_HEURISTIC_NODES),
    )


def _build_graph(problem: Scaling, required: Ints, extra: Ints) -> Graph:
    max_arcs = min(MAX_ARCS_PER_ROUND // problem.steps, MAX_ARCS_PER_STEP)
    with suppress(GraphTooLargeError):
        graph = shortlist.build_shortlist_graph(problem.cluster, required, extra, max_arcs)
        if is_within_size_limit(graph, problem.steps):
            return graph
    raise HeuristicFailedError("even a shortlist of this pool is too large. Lengthen step_seconds")


def _solve_shortlist(problem: Scaling, run: Run[Plan], graph: Graph) -> tuple[Plan, float]:
    """Return the plan to search around, and the shortlist's objective value. Its bounds do not hold for the pool."""
    plans: list[Plan] = []
    restricted_run = lagrangian.RestrictedRun.from_parent(run, -np.inf)
    solve_graph = partial(lagrangian.solve_on_graph, problem, graph, budget=run.budget)

    def solve_relaxation(weights: Weights) -> tuple[Plan, float]:
        plan, value = optimise_levels(problem, restricted_run, solve_graph, weights, MAX_HEURISTIC_NODES)
        plans.append(plan)
        return plan, value

    relaxation = lagrangian.solve_lagrangian_dual(problem, restricted_run, solve_relaxation)
    if run.plan is not None and (problem.metric_limits or problem.commitments is not None):
        return problem.align_plan(run.plan), run.cost or 0.0
    return plans[-1], relaxation.bound
