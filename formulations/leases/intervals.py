"""The offline scheduling model for CP-SAT, with optional intervals and cumulative constraints."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from slaplan.core.budget import Budget
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.formulations.leases.grid import Assignment, Grid, GridLease
from slaplan.formulations.solver.objective import RESCALE_RATIO

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar

COST_DIGITS = 11  # the significant digits to which the cost of the initial schedule is kept
COST_ROUNDING_FACTOR = 1 + 1e-14  # keeps floating-point error from rounding an exact cost down
SEED_MODULUS = 2**31

Schedule = dict[int, Assignment]  # by the row of each served lease
Progress = tuple[Schedule | None, float | None]  # an improved schedule and an improved bound, each optional


class LeaseVariables:
    """One lease's variables, and the constraints that involve no other lease.

    `grant_selected[node, size, count]` is true if `count` machines with the memory `size` run on `node`.
    """

    def __init__(self, model: CpModel, grid: Grid, lease: GridLease) -> None:
        self.lease = lease
        self.start = model.new_int_var(lease.arrival, lease.latest_start, "")
        self.refused = model.new_bool_var("")
        self.late = model.new_bool_var("")
        self.offer_selected = {offer: model.new_bool_var("") for offer in lease.offers}
        self.site_selected = {
            site: model.new_bool_var("") for site in sorted({grid.site[node] for node in lease.nodes})
        }
        self.grant_selected = {
            (node, size, count): model.new_bool_var("")
            for node in lease.nodes
            for size in lease.memory_sizes
            for count in range(1, grid.compute_max_machines(lease, node, size) + 1)
        }
        self._add_one_outcome(model)
        self._add_machines_granted(model)
        self._add_eligible_nodes(model, grid)
        self._add_wait(model)

    def _add_one_outcome(self, model: CpModel) -> None:
        model.add_exactly_one(self.refused, *self.offer_selected.values())
        model.add_exactly_one(self.refused, *self.site_selected.values())

    def _add_machines_granted(self, model: CpModel) -> None:
        for size in self.lease.memory_sizes:
            granted = sum(
                count * literal for (_, grant_size, count), literal in self.grant_selected.items() if grant_size == size
            )
            model.add(
                granted
                == sum(
                    offer.machines * literal for offer, literal in self.offer_selected.items() if offer.memory == size
                )
            )

    def _add_eligible_nodes(self, model: CpModel, grid: Grid) -> None:
        literals_by_node = defaultdict(list)
        for (node, _, _), literal in self.grant_selected.items():
            literals_by_node[node].append(literal)
        for node, literals in literals_by_node.items():
            model.add_at_most_one(~self.site_selected[grid.site[node]], *literals)
            model.add_at_most_one(
                *(literal for offer, literal in self.offer_selected.items() if node not in offer.nodes), *literals
            )

    def _add_wait(self, model: CpModel) -> None:
        model.add(self.start <= self.lease.latest_on_time_start).only_enforce_if(~self.late)
        model.add(self.start > self.lease.latest_on_time_start).only_enforce_if(self.late)
        model.add(self.start == self.lease.arrival).only_enforce_if(self.refused)
        model.add_at_most_one(self.refused, self.late)

    def get_cost_terms(self) -> list[tuple[float, IntVar]]:
        """Return the coefficient and the variable of each of the lease's objective terms."""
        offers = [(offer.cost, literal) for offer, literal in self.offer_selected.items()]
        return [
            (self.lease.payment, self.refused),
            (min(self.lease.penalty_wait, self.lease.payment), self.late),
            *offers,
        ]

    def add_hints(self, model: CpModel, grid: Grid, assignment: Assignment | None) -> None:
        """Hint the values that serve the lease as in `assignment`, or that refuse it if that is None."""
        offer, start, machines = assignment or (None, self.lease.arrival, {})
        grants = {(node, offer.memory, count) for node, count in machines.items() if count and offer}
        sites = {grid.site[node] for node, _, _ in grants}
        model.add_hint(self.start, start)
        model.add_hint(self.refused, assignment is None)
        model.add_hint(self.late, start > self.lease.latest_on_time_start)
        for candidate, literal in self.offer_selected.items():
            model.add_hint(literal, candidate == offer)
        for site, literal in self.site_selected.items():
            model.add_hint(literal, site in sites)
        for grant, literal in self.grant_selected.items():
            model.add_hint(literal, grant in grants)

    def read_assignment(self, get_value: Callable[[IntVar], int]) -> Assignment:
        """Return the assignment of a served lease in the solution that `get_value` reads."""
        offer = next(offer for offer, literal in self.offer_selected.items() if get_value(literal))
        machines = {node: count for (node, _, count), literal in self.grant_selected.items() if get_value(literal)}
        return Assignment(offer, get_value(self.start), machines)


class IntervalModel:
    """The model of `leases`, in the capacity that the `fixed` assignments of other leases leave."""

    def __init__(self, grid: Grid, leases: list[GridLease], fixed: Iterable[tuple[GridLease, Assignment]] = ()) -> None:
        from ortools.sat.python import cp_model

        self._grid = grid
        self._model = cp_model.CpModel()
        self._variables = {lease.row: LeaseVariables(self._model, grid, lease) for lease in leases}
        self._add_node_capacity(fixed)

    def _set_objective(self, initial_cost: float) -> float:
        """Minimise integer costs, rounded down so that bounds hold and capped near `initial_cost`; return the unit."""
        scale = 10.0 ** (COST_DIGITS - math.ceil(math.log10(initial_cost)))
        terms = [
            (math.floor(min(cost * scale * COST_ROUNDING_FACTOR, 2 * 10**COST_DIGITS)), variable)
            for variables in self._variables.values()
            for cost, variable in variables.get_cost_terms()
        ]
        divisor = math.gcd(*(cost for cost, _ in terms))
        self._model.minimize(sum(cost // divisor * variable for cost, variable in terms))
        return divisor / scale

    def _compute_cost(self, schedule: Schedule) -> float:
        return sum(variables.lease.compute_cost(schedule.get(row)) for row, variables in self._variables.items())

    def _add_node_capacity(self, fixed: Iterable[tuple[GridLease, Assignment]]) -> None:
        model = self._model
        tasks_by_node = defaultdict(list)
        for variables in self._variables.values():
            for (node, size, count), literal in variables.grant_selected.items():
                interval = model.new_optional_fixed_size_interval_var(
                    variables.start, variables.lease.duration, literal, ""
                )
                tasks_by_node[node].append((interval, count, count * size))
        for lease, (offer, start, machines) in fixed:
            for node in machines.keys() & tasks_by_node.keys():
                interval = model.new_fixed_size_interval_var(start, lease.duration, "")
                tasks_by_node[node].append((interval, machines[node], machines[node] * offer.memory))
        for node, tasks in tasks_by_node.items():
            intervals, counts, memory = zip(*tasks, strict=True)
            model.add_cumulative(intervals, counts, self._grid.slots[node])
            model.add_cumulative(intervals, memory, self._grid.memory[node])

    def solve(
        self, start: Schedule, budget: Budget, report: Callable[[Progress], None] | None = None
    ) -> tuple[Schedule | None, float, bool]:
        """Return the best schedule of the model's leases, a bound on their cost, and whether it is proven optimal.

        Costs are scaled by the cost of `start`, and the solve restarts if it finds a far cheaper schedule.
        """
        best = {row: assignment for row, assignment in start.items() if row in self._variables}
        while initial_cost := self._compute_cost(best):
            schedule, bound, is_proven = self._solve_at_scale(best, initial_cost, budget, report)
            if schedule is None:
                return best, bound, False
            if self._compute_cost(schedule) * RESCALE_RATIO >= initial_cost:
                return schedule, bound, is_proven
            best = schedule
        return best, 0.0, True

    def _solve_at_scale(
        self, start: Schedule, initial_cost: float, budget: Budget, report: Callable[[Progress], None] | None
    ) -> tuple[Schedule | None, float, bool]:
        from ortools.sat.python import cp_model

        unit = self._set_objective(initial_cost)
        self._model.clear_hints()
        for row, variables in self._variables.items():
            variables.add_hints(self._model, self._grid, start.get(row))
        solver = cp_model.CpSolver()
        read_schedule = self._read_schedule

        class SolutionListener(cp_model.CpSolverSolutionCallback):
            def on_solution_callback(self) -> None:
                if report:
                    report((read_schedule(self.value), None))
                if self.objective_value * unit * RESCALE_RATIO * 2 < initial_cost:
                    self.stop_search()

        if report:
            solver.best_bound_callback = lambda bound: report((None, bound * unit))
        parameters = solver.parameters
        parameters.max_time_in_seconds = budget.remaining
        parameters.num_workers = budget.threads
        parameters.random_seed = budget.seed % SEED_MODULUS
        parameters.relative_gap_limit = OPTIMALITY_GAP / 10
        parameters.absolute_gap_limit = 0.0
        parameters.linearization_level = 0  # the cumulatives' linear relaxation is slow and weak
        status = solver.solve(self._model, SolutionListener() if report else None)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return None, 0.0, False
        return read_schedule(solver.value), solver.best_objective_bound * unit, status == cp_model.OPTIMAL

    def _read_schedule(self, get_value: Callable[[IntVar], int]) -> Schedule:
        return {
            row: variables.read_assignment(get_value)
            for row, variables in self._variables.items()
            if not get_value(variables.refused)
        }
