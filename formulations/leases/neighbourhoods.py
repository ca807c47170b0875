"""A large neighbourhood search with CP-SAT, on the allocations that the time-indexed LP selects."""

import random
from collections import defaultdict
from collections.abc import Iterator

from ortools.sat.python import cp_model

from slaplan.core.budget import Budget
from slaplan.formulations.leases.columns import Allocation
from slaplan.formulations.leases.grid import Assignment, Grid, GridLease
from slaplan.formulations.leases.intervals import Schedule

INITIAL_SIZE = 30  # the leases whose allocation may change
MIN_SIZE = 6
SIZE_FACTOR = 1.08
SHIFTABLE_RATIO = 3  # this many times as many leases may change their start
MAX_CONFLICTS = 2_500  # for one neighbourhood
TIMEOUT_SECONDS = 2.0
NODES_PER_NEIGHBOURHOOD = 2
COST_RESOLUTION = 10**6  # the integer cost of the incumbent
MAX_STALLED_STEPS = 24
PERTURBATION_SIZE = 25  # the leases that are refused in order to leave a local optimum

Candidates = dict[int, list[Allocation]]  # by row


class NeighbourhoodModel:
    """A CP-SAT model in which each lease is free, shiftable in time, or fixed. It only finds plans, never bounds."""

    def __init__(self, grid: Grid, incumbent_cost: float) -> None:
        self._grid = grid
        self._incumbent_cost = incumbent_cost
        self._model = cp_model.CpModel()
        self._tasks: dict[int, list[tuple[cp_model.IntervalVar, int, int]]] = defaultdict(list)  # by node
        self._costs: list[tuple[float, cp_model.IntVar]] = []
        self._choices: list[tuple[int, Allocation, cp_model.IntVar, cp_model.IntVar | int]] = []

    def add_free_lease(self, lease: GridLease, allocations: list[Allocation], current: Assignment | None) -> None:
        """Add a lease that is refused, or takes one of `allocations` or its current one, at any start."""
        model = self._model
        current_allocation = _get_allocation(current) if current else None
        if current_allocation and current_allocation not in allocations:
            allocations = [*allocations, current_allocation]
        current_start = current.start if current else lease.arrival
        start = model.new_int_var(lease.arrival, lease.latest_start, "")
        refused = model.new_bool_var("")
        late = model.new_bool_var("")
        literals = [model.new_bool_var("") for _ in allocations]
        model.add_exactly_one(refused, *literals)
        model.add(start <= lease.latest_on_time_start).only_enforce_if(~late)
        model.add(start > lease.latest_on_time_start).only_enforce_if(late)
        model.add(start == lease.arrival).only_enforce_if(refused)
        model.add_hint(start, current_start)
        model.add_hint(refused, current is None)
        model.add_hint(late, current_start > lease.latest_on_time_start)
        self._costs += [(lease.payment, refused), (lease.penalty_wait, late)]
        for allocation, literal in zip(allocations, literals, strict=True):
            model.add_hint(literal, allocation == current_allocation)
            self._costs.append((allocation[0].cost, literal))
            self._add_tasks(model.new_optional_fixed_size_interval_var(start, lease.duration, literal, ""), allocation)
            self._choices.append((lease.row, allocation, start, literal))

    def add_shiftable_lease(self, lease: GridLease, current: Assignment) -> None:
        """Add a lease that keeps its allocation, and takes any start that costs no more than its current one."""
        is_late = current.start > lease.latest_on_time_start
        latest_start = lease.latest_start if is_late else lease.latest_on_time_start
        start = self._model.new_int_var(lease.arrival, latest_start, "")
        self._model.add_hint(start, current.start)
        self._add_tasks(self._model.new_fixed_size_interval_var(start, lease.duration, ""), _get_allocation(current))
        self._choices.append((lease.row, _get_allocation(current), start, 1))

    def add_fixed_lease(self, lease: GridLease, current: Assignment) -> None:
        """Add a lease that keeps its allocation and its start."""
        interval = self._model.new_fixed_size_interval_var(current.start, lease.duration, "")
        self._add_tasks(interval, _get_allocation(current))

    def _add_tasks(self, interval: cp_model.IntervalVar, allocation: Allocation) -> None:
        offer, machines = allocation
        for node, count in machines.items():
            self._tasks[node].append((interval, count, count * offer.memory))

    def find_schedule(self, budget: Budget, seed: int) -> tuple[Schedule | None, bool]:
        """Return the best schedule of the free and shiftable leases, if any was found, and whether it is optimal."""
        model = self._model
        for node, tasks in self._tasks.items():
            intervals, counts, memory = zip(*tasks, strict=True)
            model.add_cumulative(intervals, counts, self._grid.slots[node])
            model.add_cumulative(intervals, memory, self._grid.memory[node])
        model.minimize(
            sum(round(min(cost / self._incumbent_cost, 2) * COST_RESOLUTION) * literal for cost, literal in self._costs)
        )
        solver = cp_model.CpSolver()
        parameters = solver.parameters
        parameters.max_time_in_seconds = min(budget.remaining, TIMEOUT_SECONDS)
        parameters.max_number_of_conflicts = MAX_CONFLICTS
        parameters.num_workers = 1
        parameters.random_seed = seed
        parameters.linearization_level = 0
        parameters.cp_model_probing_level = 0
        parameters.symmetry_level = 0
        parameters.max_presolve_iterations = 1
        status = solver.solve(model)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return None, False
        schedule = {
            row: Assignment(offer, solver.value(start), machines)
            for row, (offer, machines), start, literal in self._choices
            if solver.value(literal)
        }
        return schedule, status == cp_model.OPTIMAL


def _get_allocation(assignment: Assignment) -> Allocation:
    return assignment.offer, {node: count for node, count in assignment.machines.items() if count}


def iterate_schedules(grid: Grid, schedule: Schedule, candidates: Candidates, budget: Budget) -> Iterator[Schedule]:
    """Yield the current schedule after each neighbourhood, which is a period on all nodes or, in turn, on a few.

    Each kind of neighbourhood grows when it is solved to optimality, and shrinks otherwise. When the search stalls,
    it continues from the best schedule with one period's leases removed.
    """
    rng = random.Random(budget.seed)
    sizes = {False: float(INITIAL_SIZE), True: float(INITIAL_SIZE)}
    is_by_node = False
    best = schedule
    stalled_steps = 0
    seed_lease = rng.choice(grid.leases)
    while not budget.expired and (cost := grid.compute_cost(schedule)):
        free_rows, shiftable_rows = _select_rows(grid, schedule, seed_lease, int(sizes[is_by_node]), is_by_node, rng)
        model = NeighbourhoodModel(grid, cost)
        for lease in grid.leases:
            current = schedule.get(lease.row)
            if lease.row in free_rows:
                model.add_free_lease(lease, candidates.get(lease.row, []), current)
            elif current and lease.row in shiftable_rows:
                model.add_shiftable_lease(lease, current)
            elif current:
                model.add_fixed_lease(lease, current)
        solution, is_optimal = model.find_schedule(budget, rng.getrandbits(31))
        if (
            solution is not None
            and grid.compute_cost(neighbour := _remove_rows(schedule, free_rows) | solution) <= cost
        ):
            schedule = neighbour
        yield schedule
        size = sizes[is_by_node] * SIZE_FACTOR if is_optimal else sizes[is_by_node] / SIZE_FACTOR
        sizes[is_by_node] = min(max(size, MIN_SIZE), len(grid.leases))
        is_by_node = not is_by_node
        best = min(schedule, best, key=grid.compute_cost)
        stalled_steps = 0 if grid.compute_cost(schedule) < cost else stalled_steps + 1
        seed_lease = rng.choice(grid.leases)
        if stalled_steps == MAX_STALLED_STEPS:
            schedule = _remove_rows(best, _select_rows(grid, best, seed_lease, PERTURBATION_SIZE, False, rng)[0])
            is_by_node = False
            stalled_steps = 0


def _remove_rows(schedule: Schedule, rows: set[int]) -> Schedule:
    return {row: assignment for row, assignment in schedule.items() if row not in rows}


def _select_rows(
    grid: Grid, schedule: Schedule, seed_lease: GridLease, size: int, is_by_node: bool, rng: random.Random
) -> tuple[set[int], set[int]]:
    """Return the rows of the free leases and of the shiftable ones, which run near `seed_lease`."""

    def compute_midpoint(lease: GridLease) -> float:
        return (schedule[lease.row].start if lease.row in schedule else lease.arrival) + lease.duration / 2

    def get_nodes(lease: GridLease) -> list[int]:
        return list(_get_allocation(schedule[lease.row])[1]) if lease.row in schedule else lease.nodes

    midpoint = compute_midpoint(seed_lease)
    nearest = sorted(grid.leases, key=lambda lease: abs(compute_midpoint(lease) - midpoint) * rng.uniform(0.5, 1.5))
    free_leases = nearest
    if is_by_node:
        nodes = set(rng.sample(seed_lease.nodes, min(NODES_PER_NEIGHBOURHOOD, len(seed_lease.nodes))))
        free_leases = [lease for lease in nearest if nodes.intersection(get_nodes(lease))]
    return {lease.row for lease in free_leases[:size]}, {lease.row for lease in nearest[: SHIFTABLE_RATIO * size]}
