"""The compact MILP of a service without shards, with an integer count for each step and type.

Each step is split into periods at the offsets at which a boot or a shutdown ends, so that the serving VMs are constant
within a period. A piece is a part of a period in which the load is constant too. Every other variable is determined by
the counts `vms`, so the named expressions equal the evaluator's figures under any objective.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.problem import TOLERANCE
from slaplan.formulations.components import add_cost_objective
from slaplan.formulations.pyomo_bridge import Formulation
from slaplan.formulations.scaling import payback
from slaplan.formulations.scaling.commitments import Rentals, add_commitments
from slaplan.formulations.scaling.matrix_model import Affine, MatrixModel
from slaplan.formulations.scaling.periods import Periods, list_payback_bits, list_window_sizes
from slaplan.formulations.scaling.tables import add_index_tables
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.performance import AdditiveModel
from slaplan.problems.scaling.plan import Plan

MAX_TYPES_FOR_CUTS = 4  # the cuts' coefficients grow with the square of the types, and their effect shrinks
MIN_CUT_REMAINDER = 1e-4  # of a VM's throughput; a smaller one would scale its cut badly


def build_formulation(problem: Instance, budget: Budget, is_general: bool) -> Formulation:
    """Build the compact MILP of a problem for which `periods.is_compact` holds.

    Without `is_general`, the model omits the upper bounds that the cost objective makes redundant.
    """
    with PauseGC():
        compact = _CompactModel(problem, budget, is_general)
    return Formulation(compact.model, compact.decode_plan, compact.encode_plan)


@dataclass(frozen=True)
class _DelayedChange:
    """The (steps × types) VMs that are added and removed with one delay, and whether each step starts such a change."""

    seconds: float
    added: Affine
    removed: Affine
    is_started: Affine


class _CompactModel:
    def __init__(self, problem: Instance, budget: Budget, is_general: bool) -> None:
        self.problem = problem
        self.is_general = is_general
        # With overlap and one payback, a solution gains nothing from overstating the VMs that are added or booting.
        self.has_exact_counts = (
            is_general or not problem.cluster.transition.overlap or bool(list_payback_bits(problem.cluster))
        )
        self.periods = Periods.from_problem(problem)
        self.builder = MatrixModel("scaling", budget)
        self.model = self.builder.model
        self.type_count = len(problem.cluster.names)
        self.shape = (problem.steps, self.type_count)
        self.available = np.tile(problem.cluster.count, problem.steps).astype(float)
        self._add_counts()
        if problem.cluster.transition.overlap:
            serving = self._add_overlapping_changes()
            delayed_removals = [(problem.cluster.transition.shutdown_seconds, self.removed)]
        else:
            changes = self._add_sequential_changes()
            serving = self._compute_sequential_serving(changes)
            delayed_removals = [(change.seconds, change.removed) for change in changes]
        starts = np.arange(problem.steps + 1) * problem.cluster.step
        rentals = [Rentals(starts[:-1], starts[1:], self.vms)]
        rentals += [Rentals(starts[:-1], starts[:-1] + seconds, counts) for seconds, counts in delayed_removals]
        self._add_costs(self._add_serving(serving), rentals)
        add_index_tables(self.model, problem)
        self.model.periods = pd.DataFrame(
            {"step": self.periods.step, "start": self.periods.edges[:-1], "end": self.periods.edges[1:]}
        )

    def _add_counts(self) -> None:
        """Add the requested counts, their changes, and the rules of `[transition]` on both."""
        builder = self.builder
        transition = self.problem.cluster.transition
        steps = (self.problem.steps,)
        self.vms = builder.add_variables("vms", self.shape, pyo.NonNegativeIntegers, self.available)
        growth = self.vms - self._shift_counts(self.vms, 1)
        self.added = builder.add_positive_part(
            "added", self.shape, growth, -self.available, self.available, self.has_exact_counts
        )
        self.removed = self.added - growth
        pool_size = int(self.problem.cluster.count.sum())
        self.change = builder.add_indicators("change", (self.added + self.removed).sum_runs(self.type_count), pool_size)
        builder.add_inequalities("min_nodes", steps, self.vms.sum_runs(self.type_count) * -1 + transition.min_nodes)
        for name, amount, limit in zip(
            ("max_added", "max_removed"), (self.added, self.removed), transition.change_limits, strict=True
        ):
            if limit < pool_size:
                builder.add_inequalities(name, steps, amount.sum_runs(self.type_count) - self.change * limit)

    def _take_steps(self, amounts: Affine, steps: Ints) -> Affine:
        """Return the (len(steps) × types) entries of (steps × types) `amounts`, with 0 for a negative step."""
        return amounts.take_entries(steps[:, None] * self.type_count + np.arange(self.type_count))

    def _shift_counts(self, counts: Affine, lag: int) -> Affine:
        """Return the `counts` of `lag` steps earlier, which before step 0 are the initial configuration."""
        steps = np.arange(self.problem.steps) - lag
        return self._take_steps(counts, steps) + np.where(steps[:, None] < 0, self.problem.initial, 0.0).ravel()

    def _add_overlapping_changes(self) -> Affine:
        """Return the serving VMs: the minimum of `vms` over a window, which is built from two shorter windows."""
        minima = {1: self.vms, 2: self.vms - self.added}
        window_sizes = self.periods.count_pending_steps(self.problem.cluster.transition.boot_seconds) + 1
        shorter = 2
        for size in list_window_sizes(self.problem):
            growth = minima[shorter] - self._shift_counts(minima[shorter], size - shorter)
            name = f"booting_{size}"
            booting = self.builder.add_positive_part(
                name, self.shape, growth, -self.available, self.available, self.has_exact_counts
            )
            minima[size] = minima[shorter] - booting
            shorter = size
        serving = Affine.from_constant(np.zeros((len(window_sizes), self.type_count)))
        for size in np.unique(window_sizes).tolist():
            serving += self._take_steps(minima[size], np.where(window_sizes == size, self.periods.step, -1))
        return serving

    def _add_sequential_changes(self) -> list[_DelayedChange]:
        """Split the changes by their delay, and allow one at a time. One that adds and removes takes the longer."""
        builder = self.builder
        transition = self.problem.cluster.transition
        short_delay, long_delay = sorted((transition.boot_seconds, transition.shutdown_seconds))
        changes = [_DelayedChange(long_delay, self.added, self.removed, self.change)]
        if short_delay < long_delay:
            is_adding_slower = transition.boot_seconds == long_delay
            slow, fast = (self.added, self.removed) if is_adding_slower else (self.removed, self.added)
            pool_size = float(self.problem.cluster.count.sum())
            is_slow = builder.add_indicators("slow_change", slow.sum_runs(self.type_count), pool_size)
            # These are the VMs of the faster direction, if none goes in the slower one.
            excess = fast - is_slow.repeat_entries(self.type_count) * self.available
            prompt = builder.add_positive_part("prompt", self.shape, excess, -self.available, self.available)
            zero = prompt * 0.0
            prompt_added, prompt_removed = (zero, prompt) if is_adding_slower else (prompt, zero)
            changes = [
                _DelayedChange(long_delay, self.added - prompt_added, self.removed - prompt_removed, is_slow),
                _DelayedChange(short_delay, prompt_added, prompt_removed, self.change - is_slow),
            ]
        if self.periods.count_pending_steps(long_delay).max() > 1:
            steps = np.arange(self.problem.steps)
            in_progress = self.change
            for change in changes:
                for lag in range(1, self.periods.count_pending_steps(change.seconds).max()):
                    in_progress += change.is_started.take_entries(steps - lag)
            builder.add_inequalities("one_change_at_a_time", (len(steps),), in_progress - 1.0)
        return changes

    def _compute_sequential_serving(self, changes: list[_DelayedChange]) -> Affine:
        """Return the serving VMs: the requested ones, without the effect of a change whose delay has not ended."""
        serving = self._take_steps(self.vms, self.periods.step)
        for change in changes:
            growth = change.added - change.removed
            pending_steps = self.periods.count_pending_steps(change.seconds)
            for lag in range(pending_steps.max()):
                serving -= self._take_steps(growth, np.where(lag < pending_steps, self.periods.step - lag, -1))
        return serving

    def _add_serving(self, definition: Affine) -> Affine:
        shape = (len(self.periods.step), self.type_count)
        upper = np.tile(self.problem.cluster.count, shape[0]).astype(float)
        serving = self.builder.add_variables("serving", shape, pyo.NonNegativeReals, upper, definition.compute_values)
        self.builder.add_equations("serving_definition", shape, serving - definition)
        return serving

    def _compute_rent(self, rentals: list[Rentals]) -> Affine:
        """Return the (types,) rent of the requested VMs, and of the removed ones during their delays."""
        timeline = self.problem.timeline
        rent = Affine.from_constant(np.zeros(self.shape))
        for rental in rentals:
            hours = timeline.build_duration_matrix(rental.start, rental.end) / 3600
            rent += rental.counts * (hours @ timeline.prices).ravel()
        return rent.sum_by_group(np.arange(len(rent)) % self.type_count, self.type_count)

    def _add_violations(self, serving: Affine) -> tuple[Affine, Floats]:
        """Return the (periods,) violations, and the operations of each period."""
        cluster = self.problem.cluster
        timeline = self.problem.timeline
        performance = cluster.performance
        assert isinstance(performance, AdditiveModel)
        period_count = len(self.periods.step)
        period, segment, seconds = self.periods.list_pieces(timeline)
        load = timeline.load[segment]
        self.model.pieces = pd.DataFrame({"period": period, "seconds": seconds, "load": load})
        throughput = (serving * np.tile(performance.throughput, period_count)).sum_runs(self.type_count)
        shortfall = throughput.take_entries(period) * -1 + load
        min_shortfall = np.minimum(load - performance.throughput @ cluster.count, 0.0)
        overload = self.builder.add_positive_part(
            "overload", (len(period),), shortfall, min_shortfall, load, self.is_general
        )
        self._add_rounding_cuts(self._take_steps(serving, period), overload, load, performance.throughput)
        violations = (overload * (1 - performance.drop) + performance.drop * load) * seconds
        return violations.sum_by_group(period, period_count), np.bincount(period, load * seconds, period_count)

    def _add_rounding_cuts(self, serving: Affine, overload: Affine, load: Floats, throughput: Floats) -> None:
        """Add mixed-integer rounding cuts of `overload_floor`, in which the (pieces × types) `serving` VMs are whole.

        For a single type, they make the relaxation's overload exact between any two consecutive counts.
        """
        for type_index, divisor in enumerate(throughput.tolist()):
            if not divisor or self.type_count > MAX_TYPES_FOR_CUTS:
                continue
            remainder = load % divisor
            remainder[remainder < MIN_CUT_REMAINDER * divisor] = 0.0  # the cut is then trivial
            weights = remainder[:, None] * (throughput // divisor) + np.minimum(
                throughput % divisor, remainder[:, None]
            )
            covered = (serving * weights.ravel()).sum_runs(self.type_count) + overload
            excess = covered * -1 + remainder * (load // divisor + 1)
            self.builder.add_inequalities(f"rounding_cut_{type_index}", (len(load),), excess)

    def _add_costs(self, serving: Affine, rentals: list[Rentals]) -> None:
        """Add the named expressions, the objective, and the constraints of `[limits]`."""
        cluster = self.problem.cluster
        builder = self.builder
        violations, operations = self._add_violations(serving)
        rent = self._compute_rent(rentals)
        metrics = {
            "violations": violations.sum_entries(),
            "vm_cost": rent.sum_entries(),
            "changes": self.change.sum_entries(),
        }
        breakdown = {
            key: (rent * is_included.astype(float)).sum_entries() for key, is_included in cluster.rent_parts.items()
        }
        if self.problem.commitments is not None:
            breakdown["commitments"] = add_commitments(builder, self.problem, rentals)
            metrics["vm_cost"] += breakdown["commitments"]
        breakdown["penalty"] = metrics["violations"] * cluster.penalty
        breakdown["overhead_penalty"] = Affine.from_constant(np.zeros(1))
        breakdown["payback"] = payback.add_refunds(builder, cluster, serving, violations, operations) * -1
        add_cost_objective(self.model, {key: builder.build_expression(part) for key, part in breakdown.items()})
        for metric, amount in metrics.items():
            self.model.add_component(metric, pyo.Expression(expr=builder.build_expression(amount)))
        self.model.limit = pyo.Constraint(pyo.Any)
        for metric, limit in self.problem.metric_limits.items():
            upper = limit if metric == "changes" else limit * (1 + TOLERANCE / 2)
            self.model.limit[metric] = (None, builder.build_expression(metrics[metric]), upper)

    def decode_plan(self) -> Plan:
        """Return the plan of the variables' current values."""
        counts = [variable.value or 0.0 for variable in self.builder.variables[: math.prod(self.shape)]]
        return Plan.from_step_counts(self.problem, np.rint(counts).astype(np.int64).reshape(self.shape))

    def encode_plan(self, plan: Plan) -> None:
        """Set the variables that are not fixed to the valid plan `plan`."""
        self.builder.encode_values(plan.compute_step_counts(self.problem))
