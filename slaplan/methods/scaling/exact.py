"""The exact methods `dp`, `tree` and `exact`, which know the entire workload."""

from functools import partial

from slaplan.core.budget import Budget
from slaplan.core.problem import CANCELLATION_MARGIN, TOLERANCE
from slaplan.formulations.scaling import blocks, graph_blocks, lattice, lattice_blocks, serving_lattice, tree
from slaplan.methods.models import solve_formulation
from slaplan.methods.run import Run
from slaplan.methods.scaling import lagrangian, milp
from slaplan.methods.scaling.levels import optimise_levels
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.cluster import MAX_CONFIGURATIONS
from slaplan.problems.scaling.graph import Graph
from slaplan.problems.scaling.horizon import MAX_CHOICES, MAX_STATES, Horizon, is_within_size_limit
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

MAX_GRAPH_COMBINATIONS = 150  # configurations of a stateless service, beyond which the lattice is faster than the graph
MAX_LONG_GRAPH_COMBINATIONS = 20  # the same, where the lattice is solved by blocks
LATTICE_ARCS = 8  # the time for one type of one lattice configuration, in arc evaluations
LATTICE_BLOCK_ARCS = 6  # the same, for a configuration that a block has
SERVING_BLOCK_ARCS = 4  # the same, with overlap
GRAPH_BLOCK_ARCS = 0.45  # the time for one arc that a block has
STEP_OVERHEAD_ARCS = 500  # the fixed time for one step, in arc evaluations
ARCS_PER_SECOND = 3e7  # a conservative estimate of the speed of `dp`
MAX_OVERLAP_ARCS = 1e9  # over all steps
OVERLAP_GRAPH_TIME_SHARE = 0.1  # of the remaining time, for one search of the graph that tracks booting VMs
INEXACT_SPEND_NOTE = (
    "This method does not track all VMs that boot or shut down under a commitment, so it solved a relaxation. "
    "Use the method auto."
)
LIMITS_UNSUPPORTED = "it cannot enforce [limits]. Use the method auto."


def _get_graph(problem: Scaling, max_states: int = MAX_CHOICES) -> Graph | None:
    """Return the graph of the entire pool, or None if configurations × steps exceeds `max_states`."""
    return (
        problem.graph
        if problem.graph is not None and is_within_size_limit(problem.graph, problem.steps, max_states)
        else None
    )


def _get_proof_graph(problem: Scaling, budget: Budget, max_states: int = MAX_CHOICES) -> Graph | None:
    """Return the graph for closing a gap, or None. With overlap, it must be quick to search several times."""
    graph = _get_graph(problem, max_states)
    if graph is None or not problem.cluster.transition.overlap:
        return graph
    max_arcs = min(MAX_OVERLAP_ARCS, ARCS_PER_SECOND * budget.remaining * OVERLAP_GRAPH_TIME_SHARE)
    return graph if problem.steps * graph.target.size <= max_arcs else None


def _should_use_lattice(problem: Scaling) -> bool:
    return lattice.is_applicable(problem) and (
        problem.cluster.combination_count > MAX_GRAPH_COMBINATIONS
        or (problem.cluster.combination_count > MAX_LONG_GRAPH_COMBINATIONS and lattice_blocks.is_preferred(problem))
        or _get_graph(problem) is None
    )


def estimate_arc_count(problem: Scaling) -> float:
    """Estimate the running time of `dp` as a number of arc evaluations."""
    cluster = problem.cluster
    cell_count = serving_lattice.count_cells(problem)
    if serving_lattice.is_applicable(problem):
        if blocks.has_several_blocks(problem):
            return cell_count * blocks.estimate_state_share(problem, cluster.subsets, 1) * SERVING_BLOCK_ARCS
        return cell_count + problem.steps * STEP_OVERHEAD_ARCS
    if _should_use_lattice(problem):
        if lattice_blocks.is_faster(problem):
            return cell_count * blocks.estimate_state_share(problem, cluster.subsets, 1) * LATTICE_BLOCK_ARCS
        return cell_count * LATTICE_ARCS
    if (graph := _get_graph(problem)) is None:
        return float("inf")
    if graph_blocks.count_ticks_per_step(problem, graph):
        share = blocks.estimate_state_share(problem, graph.configurations, graph.max_lag)
        return problem.steps * graph.target.size * share * GRAPH_BLOCK_ARCS
    return problem.steps * (graph.target.size + STEP_OVERHEAD_ARCS)


def get_size_objection(problem: Scaling) -> str | None:
    """Return why the pool is too large for dynamic programming, or None."""
    if serving_lattice.is_applicable(problem) or _should_use_lattice(problem) or _get_graph(problem):
        return None
    if problem.cluster.combination_count > MAX_CONFIGURATIONS:
        return (
            f"{problem.cluster.combination_count:,} combinations of VMs are too many. Use the method auto, "
            f"or lower the counts until there are at most {MAX_CONFIGURATIONS:,}."
        )
    return (
        f"{problem.cluster.combination_count:,} combinations of VMs, with the changes between them over "
        f"{problem.steps:,} steps, are too many. Use the method auto, lengthen step_seconds, "
        "or lower the counts, max_added or max_removed."
    )


def get_dp_objection(problem: Scaling) -> str | None:
    """Return why `dp` cannot solve `problem`, or None."""
    return LIMITS_UNSUPPORTED if problem.metric_limits else get_size_objection(problem)


def get_tree_objection(problem: Scaling) -> str | None:
    """Return why `tree` cannot solve `problem`, or None."""
    if problem.metric_limits:
        return LIMITS_UNSUPPORTED
    if (graph := _get_graph(problem)) is None or tree.count_paths(
        Horizon.from_problem(problem, graph)
    ) > tree.MAX_PATHS:
        return "the sequences of changes are too many to try. Use the method auto, or a shorter workload."
    return None


def solve_unconstrained(problem: Scaling, weights: Weights, budget: Budget) -> tuple[Plan, float]:
    """Return the optimal plan and objective value under `weights`, ignoring `[limits]`.

    With `transition.overlap` and a pool that is too large for the graph, the value may be a bound below the plan's.
    """
    if serving_lattice.is_applicable(problem):
        plan, bound = serving_lattice.solve_lattice(problem, weights, budget)
        is_optimal = weights.compute_objective(problem.evaluate(plan)) <= bound * (1 + TOLERANCE)
        if is_optimal or _get_proof_graph(problem, budget) is None:
            return plan, bound
    if _should_use_lattice(problem):
        if not lattice_blocks.is_preferred(problem):
            return lattice.solve_lattice(problem, weights, budget)
        solver = lattice_blocks.build_solver(problem, weights, budget)
        steps, states = solver.find_path()
        return Plan.from_steps(problem, steps, problem.cluster.subsets[states]), solver.compute_bound()
    graph = _get_graph(problem)
    assert graph is not None
    return lagrangian.solve_on_graph(problem, graph, weights, budget)


def compute_unconstrained_bound(problem: Scaling, weights: Weights, budget: Budget) -> float:
    """Return a lower bound near the value of `solve_unconstrained`, more quickly and without a plan."""
    if serving_lattice.is_applicable(problem):
        return serving_lattice.build_solver(problem, weights, budget).compute_refined_bound()
    if _should_use_lattice(problem):
        if lattice_blocks.is_preferred(problem):
            return lattice_blocks.build_solver(problem, weights, budget).compute_refined_bound()
    elif (graph := problem.graph) and (tick_count := graph_blocks.count_ticks_per_step(problem, graph)):
        return graph_blocks.build_solver(problem, graph, tick_count, weights, budget).compute_refined_bound()
    return solve_unconstrained(problem, weights, budget)[1]


def solve_dp(problem: Scaling, run: Run[Plan]) -> None:
    """Solve by dynamic programming."""
    try:
        plan, bound = optimise_levels(problem, run, partial(solve_unconstrained, problem, budget=run.budget), Weights())
    except BaseException:  # an interrupted backward pass yields no plan
        run.offer(Plan.from_changes(problem))
        raise
    run.offer(plan)
    run.prove(bound)
    if problem.commitments is not None and not run.is_solved:
        run.add_note(INEXACT_SPEND_NOTE)
    elif problem.cluster.transition.overlap and not run.is_solved:
        run.add_note("The pool is too large to track its booting VMs, so dp solved a relaxation. Use the method auto.")


def solve_tree(problem: Scaling, run: Run[Plan]) -> None:
    """Solve by exhaustive depth-first search, as the paper's Algorithm 1 does."""

    def search_tree(weights: Weights) -> tuple[Plan, float]:
        assert problem.graph is not None
        horizon = Horizon.from_problem(problem, problem.graph, weights)
        route = tree.solve_horizon(horizon, run.budget, lambda best: run.offer(Plan.from_route(problem, horizon, best)))
        return Plan.from_route(problem, horizon, route), route.value

    plan, bound = optimise_levels(problem, run, search_tree, Weights())
    run.offer(plan)
    run.prove(bound)
    if problem.commitments is not None and not run.is_solved:
        run.add_note(INEXACT_SPEND_NOTE)


def solve_exact(problem: Scaling, run: Run[Plan], *, prune: bool = True) -> None:
    """Solve the MILP on the arcs that its Lagrangian relaxation cannot exclude, or on all with `prune=false`."""
    fallback_plan = Plan.from_changes(problem)
    run.offer(fallback_plan)
    try:
        _solve_milp(problem, run, prune)
    except BaseException:
        run.mark_cut_off(fallback_plan)
        raise


def solve_relaxation(problem: Scaling, run: Run[Plan]) -> lagrangian.Relaxation:
    """Solve by dynamic programming, with `[limits]` relaxed by Lagrangian multipliers."""

    def solve_weighted(weights: Weights) -> tuple[Plan, float]:
        plan, value = optimise_levels(problem, run, partial(solve_unconstrained, problem, budget=run.budget), weights)
        if weights != Weights():  # the Lagrangian bound is this value less a term that may be almost as large
            value -= CANCELLATION_MARGIN * abs(value)
        return plan, value

    return lagrangian.solve_lagrangian_dual(problem, run, solve_weighted)


def _solve_milp(problem: Scaling, run: Run[Plan], prune: bool) -> None:
    if not prune:
        formulation = milp.build_network_formulation(problem, run.budget)
        solve_formulation(formulation, run, **formulation.highs_options)
        return

    with run.stage("dp" if not problem.metric_limits else "lagrangian"):
        relaxation = solve_relaxation(problem, run)
    if run.is_solved:
        return
    if problem.commitments is not None and run.budget.solver == "cpsat":
        run.budget = run.budget.select_highs()
        run.add_note("Commitment levels are continuous variables, which CP-SAT lacks, so the solver was HiGHS.")
    if (graph := _get_proof_graph(problem, run.budget, MAX_STATES)) is not None:
        with run.stage("milp"):
            lagrangian.close_gap(problem, run, graph, relaxation)
    elif milp.should_solve_compact(problem, run.budget):
        with run.stage("milp"):
            milp.solve_milp(problem, run)
    else:
        run.add_note("The pool is too large for the MILP, so the bound is that of its Lagrangian relaxation.")
