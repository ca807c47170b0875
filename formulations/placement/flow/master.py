"""Column generation: the restricted master problem, a linear program with one column for each known path."""

from dataclasses import dataclass

import highspy
import numpy as np
from scipy import sparse

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.flow.constraints import MasterConstraints
from slaplan.formulations.placement.flow.graph import NULL_LABEL, Graph, ShortestPaths
from slaplan.formulations.solver import LinearModel
from slaplan.formulations.solver.highs import create_highs_instance

MAX_PATHS_PER_ROUND = 60
MAX_PATHS_PER_ROW = 3  # the size of the column pool, relative to the number of rows
CORE_ARC_COUNT = 20_000  # most rounds price only a subgraph of this size
MAX_CORE_ROUNDS = 8  # between two rounds that price the full graph
DUAL_SMOOTHING = 0.7  # the weight of the best duals so far (Wentges smoothing)
SCALED_REFERENCE_COST = 10_000  # the master problem scales costs so that the reference cost has this value
REDUCED_COST_TOLERANCE = 1e-6  # scaled
INTEGRALITY_TOLERANCE = 1e-5
CUT_TOLERANCE = 1e-4
ARTIFICIAL_COST = 1e5  # scaled
ARTIFICIAL_TOLERANCE = 1e-6
MAX_COST = 2.0 * SCALED_REFERENCE_COST  # lowering a cost to this keeps bounds valid and the program well scaled
ROUNDING_ERROR = 1e-15  # relative to the terms of the Lagrangian, which may cancel
DUAL_SIMPLEX = 1  # values of the HiGHS option simplex_strategy
PRIMAL_SIMPLEX = 4


@dataclass(frozen=True)
class Relaxation:
    """A Lagrangian bound, and the shortest paths under the duals that give it (None if it exceeds the cutoff)."""

    bound: float
    pricing: ShortestPaths | None = None
    cost_unit: float = 1.0

    def select_improving_arcs(self, cutoff: float) -> Bools:
        """Apply reduced-cost fixing: a plan that uses an unselected arc costs more than `cutoff`."""
        assert self.pricing is not None
        return self.pricing.cost_through_arc <= (cutoff - self.bound) / self.cost_unit + REDUCED_COST_TOLERANCE


class MasterProblem:
    """The restricted master problem. Its columns are the VM counts, the artificial variables and then the paths."""

    def __init__(self, constraints: MasterConstraints, reference_cost: float, budget: Budget) -> None:
        self.constraints = constraints
        self.budget = budget
        self.cost_unit = reference_cost / SCALED_REFERENCE_COST
        model = constraints.model
        label_offset = constraints.label_offset
        matrix = model.matrix.tocsc()
        self._count_matrix = matrix[:, :label_offset].tocsr()  # (rows, counts)
        self._label_matrix = matrix[:, label_offset:].T.tocsr()  # (labels, rows)
        scaled_cost = (model.cost / self.cost_unit).clip(max=MAX_COST)
        self._count_cost = scaled_cost[:label_offset]
        self._label_cost = scaled_cost[label_offset:]
        self._row_lower = model.row_lower.copy()
        self._row_upper = model.row_upper.copy()
        self.lower = model.lower[:label_offset]
        self.upper = model.upper[:label_offset]
        relaxed_model = LinearModel.from_matrix(
            self._count_matrix,
            cost=self._count_cost,
            lower=self.lower,
            upper=self.upper,
            integer=np.zeros(label_offset, dtype=bool),
            row_lower=self._row_lower,
            row_upper=self._row_upper,
        )
        self._highs = create_highs_instance(relaxed_model, {"presolve": "off"})
        # Branching can force a count to fall where no known path stops, so the balance rows need both signs.
        identity = sparse.eye_array(len(self._row_lower), format="csr")
        artificial_columns = sparse.vstack(
            [identity[constraints.equality_rows], -identity[constraints.balance_rows]], format="csr"
        )
        self._add_columns(np.full(artificial_columns.shape[0], ARTIFICIAL_COST), artificial_columns)
        self._path_offset = label_offset + artificial_columns.shape[0]
        self.paths: list[Ints] = []  # the ids of each path's labelled arcs
        self._path_keys: set[bytes] = set()
        self._is_path_allowed = np.empty(0, dtype=bool)
        self._fixed_cost = 0.0
        self._values = np.empty(0)
        self.round_count = 0

    @property
    def count_values(self) -> Floats:
        """(counts,) the VM counts in the last solution."""
        return self._values[: self.constraints.label_offset]

    @property
    def path_values(self) -> Floats:
        """(paths,) the flow on each path in the last solution."""
        return self._values[self._path_offset :]

    @property
    def has_artificial_flow(self) -> bool:
        """Whether an artificial variable is positive in the last solution."""
        return bool(self._values[self.constraints.label_offset : self._path_offset].max() > ARTIFICIAL_TOLERANCE)

    def set_restrictions(self, lower: Floats, upper: Floats, graph: Graph, fixed_label_counts: Ints) -> None:
        """Bound the counts, allow only the paths of `graph`, and deduct the labels that fixed paths use."""
        self.lower = lower
        self.upper = upper
        self._set_column_bounds(np.arange(len(lower)), lower, upper)
        model = self.constraints.model
        fixed_activity = fixed_label_counts @ self._label_matrix
        row_count = len(fixed_activity)
        self._row_lower[:row_count] = model.row_lower - fixed_activity
        self._row_upper[:row_count] = model.row_upper - fixed_activity
        self._highs.changeRowsBounds(row_count, np.arange(row_count, dtype=np.int32), self._row_lower, self._row_upper)
        self._fixed_cost = float(fixed_label_counts @ self._label_cost)
        if self.paths:
            is_arc_allowed = np.isin(np.concatenate(self.paths), graph.arc_id, kind="table")
            offsets = np.cumsum([0, *map(len, self.paths)])[:-1]
            self._is_path_allowed = np.logical_and.reduceat(is_arc_allowed, offsets)
            columns = self._path_offset + np.arange(len(self.paths))
            self._set_column_bounds(columns, np.zeros(len(columns)), np.where(self._is_path_allowed, np.inf, 0))

    def generate_columns(self, graph: Graph, cutoff: float, max_vm_count: float) -> Relaxation:
        """Solve the linear program over all paths of `graph`, or stop when its bound exceeds `cutoff`."""
        core = graph
        core_rounds = 0
        strategy = DUAL_SIMPLEX
        best = Relaxation(-np.inf)
        centre: Floats | None = None  # the stability centre: the duals with the best Lagrangian value
        centre_value = -np.inf
        while True:
            if (duals := self._solve_lp(strategy)) is None:
                return Relaxation(np.inf)
            if self._add_violated_cuts():
                centre = None
                centre_value = -np.inf
                strategy = DUAL_SIMPLEX
                continue
            self.round_count += 1
            self._purge_paths()
            strategy = PRIMAL_SIMPLEX
            has_new_paths = False
            trials = [duals] if centre is None else [DUAL_SMOOTHING * centre + (1 - DUAL_SMOOTHING) * duals, duals]
            for trial_duals in trials:
                pricing = ShortestPaths(core, self._compute_reduced_costs(trial_duals))
                value = self._compute_lagrangian(trial_duals, pricing.min_cost, max_vm_count)
                if value > centre_value:
                    centre = trial_duals
                    centre_value = value
                if core is graph and value * self.cost_unit > best.bound:
                    best = Relaxation(value * self.cost_unit, pricing, self.cost_unit)
                    if best.bound > cutoff:
                        return Relaxation(best.bound)
                has_new_paths = pricing.min_cost < -REDUCED_COST_TOLERANCE and self._add_paths(pricing, duals)
                if has_new_paths:
                    break
            if core is not graph:
                core_rounds += 1
                if not has_new_paths or core_rounds == MAX_CORE_ROUNDS:
                    core = graph
                    centre_value = -np.inf
            elif not has_new_paths:
                return best
            elif len(graph) > 2 * CORE_ARC_COUNT:
                core = graph.select_arcs(pricing.select_core_arcs(CORE_ARC_COUNT))
                core_rounds = 0

    def _solve_lp(self, strategy: int) -> Floats | None:
        """Return the duals, or None if the bounds of the counts make the program infeasible."""
        self.budget.check()
        highs = self._highs
        highs.setOptionValue("simplex_strategy", strategy)
        highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:  # A warm start can fail numerically.
            highs.clearSolver()
            highs.setOptionValue("simplex_strategy", DUAL_SIMPLEX)
            highs.run()
            if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
                return None
        solution = highs.getSolution()
        self._values = np.array(solution.col_value)
        duals = np.array(solution.row_dual)
        return np.where(np.isfinite(np.where(duals > 0, self._row_lower, self._row_upper)), duals, 0.0)

    def _compute_reduced_costs(self, duals: Floats) -> Floats:
        return self._label_cost - self._label_matrix @ duals[: self._label_matrix.shape[1]]

    def _compute_lagrangian(self, duals: Floats, min_path_cost: float, max_vm_count: float) -> float:
        """Return the Lagrangian bound, which is valid for any duals and so independent of the solver's tolerances."""
        right_hand_side = np.where(duals > 0, self._row_lower, np.where(duals < 0, self._row_upper, 0.0))
        reduced_cost = self._count_cost - duals @ self._count_matrix
        count_term = reduced_cost @ np.where(reduced_cost > 0, self.lower, self.upper)
        value = float(duals @ right_hand_side + count_term + self._fixed_cost) + max_vm_count * min(min_path_cost, 0)
        return value - ROUNDING_ERROR * np.abs(duals).sum() * (max_vm_count + self.constraints.demand.sum())

    def _add_paths(self, pricing: ShortestPaths, duals: Floats) -> bool:
        """Add the new paths that have a negative reduced cost under `duals`, and return whether there were any."""
        graph = pricing.graph
        arcs = pricing.find_paths(-REDUCED_COST_TOLERANCE, MAX_PATHS_PER_ROUND)
        labels = np.where(arcs >= 0, graph.label[arcs], NULL_LABEL)
        new_paths = []
        for path in arcs[self._compute_reduced_costs(duals)[labels].sum(axis=1) < -REDUCED_COST_TOLERANCE]:
            path = path[path >= 0]
            path = path[graph.label[path] != NULL_LABEL]
            if (key := graph.arc_id[path].tobytes()) not in self._path_keys:
                self._path_keys.add(key)
                new_paths.append(path)
        if not new_paths:
            return False
        path_labels = graph.label[np.concatenate(new_paths)]
        offsets = np.cumsum([0, *map(len, new_paths)])
        shape = (len(new_paths), len(self._label_cost))
        incidence = sparse.csr_array((np.ones(len(path_labels)), path_labels, offsets), shape=shape)
        self._add_columns(incidence @ self._label_cost, incidence @ self._label_matrix)
        self.paths += [graph.arc_id[path] for path in new_paths]
        self._is_path_allowed = np.append(self._is_path_allowed, np.ones(len(new_paths), dtype=bool))
        return True

    def _add_violated_cuts(self) -> bool:
        cuts = self.constraints.cuts
        violation = cuts.row_lower - cuts.matrix @ self.count_values
        violated = np.flatnonzero(violation > CUT_TOLERANCE)
        if not len(violated):
            return False
        if len(self.constraints.total_columns) == 1:  # Each cut bounds one count, so the most violated one suffices.
            violated = violated[np.argsort(-violation[violated], kind="stable")]
            violated = violated[np.unique(cuts.column[cuts.row_start[violated]], return_index=True)[1]]
        rows = cuts.matrix[violated]
        lower = cuts.row_lower[violated]
        upper = np.full(len(violated), np.inf)
        self._highs.addRows(len(violated), lower, upper, *_to_highs_arrays(rows))
        self._count_matrix = sparse.vstack([self._count_matrix, rows], format="csr")
        self._row_lower = np.append(self._row_lower, lower)
        self._row_upper = np.append(self._row_upper, upper)
        return True

    def _purge_paths(self) -> None:
        """Delete the non-basic paths with the highest reduced costs when the column pool is full."""
        max_path_count = MAX_PATHS_PER_ROW * len(self._row_lower)
        if len(self.paths) <= max_path_count:
            return
        reduced_cost = np.array(self._highs.getSolution().col_dual)[self._path_offset :]
        reduced_cost[~self._is_path_allowed] = np.inf
        basic = self._highs.getBasicVariables()[1] - self._path_offset
        reduced_cost[basic[basic >= 0]] = -np.inf
        deleted = np.sort(np.argsort(reduced_cost, kind="stable")[max_path_count // 2 :])
        self._highs.deleteCols(len(deleted), (self._path_offset + deleted).astype(np.int32))
        self._values = np.delete(self._values, self._path_offset + deleted)
        self._is_path_allowed = np.delete(self._is_path_allowed, deleted)
        for index in deleted[::-1].tolist():
            self._path_keys.remove(self.paths.pop(index).tobytes())

    def _add_columns(self, cost: Floats, columns: sparse.csr_array) -> None:
        count = len(cost)
        self._highs.addCols(count, cost, np.zeros(count), np.full(count, np.inf), *_to_highs_arrays(columns))

    def _set_column_bounds(self, columns: Ints, lower: Floats, upper: Floats) -> None:
        self._highs.changeColsBounds(len(columns), columns.astype(np.int32), lower, upper)


def _to_highs_arrays(matrix: sparse.csr_array) -> tuple[int, Ints, Ints, Floats]:
    return matrix.nnz, matrix.indptr[:-1].astype(np.int32), matrix.indices.astype(np.int32), matrix.data
