"""Running a back end on a scaled model in a child process, and verifying its solutions."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import BUILT_IN_SOLVERS, Budget
from slaplan.core.problem import TOLERANCE
from slaplan.core.processes import Job
from slaplan.formulations.solver.linear import DEFAULT_SOLVER_GAP, LinearModel, SolverResult
from slaplan.formulations.solver.objective import ScaledObjective, scale_objective
from slaplan.formulations.solver.rows import find_unrepresentable_row, find_violated_row, round_solution, scale_rows

GRACE_SECONDS = 0.7  # past the deadline, for the solver to report its last bound
PYOMO_GRACE_SECONDS = 3.0  # a solver behind Pyomo reports nothing until it ends, so killing it loses its solution
STRICT_HIGHS_OPTIONS = {"mip_feasibility_tolerance": 1e-9}  # for a retry after a solution that violates a row

ProgressCallback = Callable[[SolverResult], None]

_logger = logging.getLogger(__name__)


def solve_linear(
    model: LinearModel,
    budget: Budget,
    start: Floats | None = None,
    on_progress: ProgressCallback | None = None,
    highs_options: Mapping[str, object] | None = None,
    cutoff: float = math.inf,
) -> SolverResult:
    """Solve on `budget.solver` in another process, which is killed if it overruns or on Ctrl-C.

    `on_progress` gets each better solution or bound as it is found, and the final outcome. `cutoff` is the cost of
    a known plan: solutions that cost more may be ignored, and no reported bound exceeds it. A user's solver
    object is called in this process.
    """
    best = SolverResult()

    def merge_update(update: SolverResult) -> None:
        nonlocal best
        incumbent = update if update.values is not None else best
        bounds = [bound for bound in (best.bound, update.bound) if bound is not None]
        best = replace(update, values=incumbent.values, objective=incumbent.objective, bound=max(bounds, default=None))
        if on_progress:
            on_progress(update)

    if budget.expired:
        return best
    start_time = time.monotonic()
    size = f"{len(model.cost):,} variables, {len(model.row_lower):,} constraints, {len(model.value):,} nonzeros"
    _logger.debug("%s starts with %s and a time limit of %.2f s", budget.solver, size, budget.remaining)
    if budget.solver_object:
        merge_update(solve_in_process(model, budget, start, highs_options, cutoff, merge_update))
    else:
        grace_seconds = GRACE_SECONDS if budget.solver in BUILT_IN_SOLVERS else PYOMO_GRACE_SECONDS
        with Job(solve_in_process, model, budget, start, highs_options, cutoff, on_report=merge_update) as job:
            if job.wait(budget.deadline + grace_seconds):
                merge_update(job.result)
    outcome = f"status {best.status}, objective {best.objective}, bound {best.bound}"
    _logger.debug("%s ends after %.2f s with %s", budget.solver, time.monotonic() - start_time, outcome)
    return best


def solve_in_process(
    model: LinearModel,
    budget: Budget,
    start: Floats | None = None,
    highs_options: Mapping[str, object] | None = None,
    cutoff: float = math.inf,
    report: ProgressCallback | None = None,
) -> SolverResult:
    """Solve as `solve_linear` does, but in this process, for code that already runs in a `Job`."""
    model = replace(
        model,
        lower=np.where(model.integer, np.ceil(model.lower - TOLERANCE), model.lower),
        upper=np.where(model.integer, np.floor(model.upper + TOLERANCE), model.upper),
    )
    if (model.lower > model.upper).any() or (model.row_lower > model.row_upper).any():
        return SolverResult("infeasible")
    if not len(model.cost):
        if (model.row_lower <= 0).all() and (model.row_upper >= 0).all():
            return SolverResult("optimal", model.cost, model.offset, model.offset)
        return SolverResult("infeasible")
    return _RescalingSolver(model, budget, report).solve(start, dict(highs_options or {}), cutoff)


class _RescalingSolver:
    """Keeps the best verified solution, and restarts the back end whenever that permits a much finer scale."""

    def __init__(self, model: LinearModel, budget: Budget, report: ProgressCallback | None) -> None:
        self._model = model
        self._budget = budget
        self._report = report
        self._values: Floats | None = None
        self._objective = math.inf

    def solve(self, start: Floats | None, highs_options: dict[str, object], cutoff: float) -> SolverResult:
        row_scaled_model = scale_rows(self._model)
        if (failed_row := find_unrepresentable_row(row_scaled_model)) is not None:
            return SolverResult("unrepresentable", failed_row=failed_row)
        if start is not None:
            self._verify_solution(start)
        while True:
            scaled = scale_objective(row_scaled_model, min(cutoff, self._objective))
            outcome = self._run_back_end(scaled, start if self._values is None else self._values, highs_options)
            is_feasible, failed_row = self._verify_solution(outcome.values)
            if self._report and is_feasible and self._budget.solver not in BUILT_IN_SOLVERS:
                # A restart may be killed before it reports anything.
                self._report(SolverResult(values=self._values, objective=self._objective))
            if self._budget.expired or outcome.status == "unbounded":
                break
            if scaled.is_too_coarse(self._objective):
                continue
            is_strict = self._budget.solver != "highs" or STRICT_HIGHS_OPTIONS.items() <= highs_options.items()
            if outcome.values is None or is_feasible or is_strict:
                break
            highs_options |= STRICT_HIGHS_OPTIONS

        status = outcome.status
        if status == "unbounded" and math.isfinite(scaled.trivial_bound):
            status = "infeasible"  # the variables' bounds limit the objective
        bound = scaled.unscale_bound(outcome.bound)
        if status == "infeasible" and self._values is not None and self._objective <= cutoff:
            status = "stopped"  # the verified solution refutes the claim
        elif status == "infeasible" and math.isfinite(cutoff):
            status = "stopped"  # the claim concerns only the solutions below the cutoff
            bound = cutoff
        elif status == "optimal" and (not is_feasible or scaled.is_too_coarse(self._objective)):
            status = "stopped"
        return SolverResult(status, self._values, None if self._values is None else self._objective, bound, failed_row)

    def _run_back_end(
        self, scaled: ScaledObjective, start: Floats | None, highs_options: dict[str, object]
    ) -> SolverResult:
        def handle_progress(outcome: SolverResult) -> bool:
            is_feasible, _ = self._verify_solution(outcome.values)
            bound = scaled.unscale_bound(outcome.bound)
            if self._report and is_feasible:
                self._report(SolverResult(values=self._values, objective=self._objective))
            if self._report and bound is not None:
                self._report(SolverResult(bound=bound))
            return scaled.is_too_coarse(self._objective)

        if start is not None:
            start = start.clip(scaled.model.lower, scaled.model.upper)
        if self._budget.solver_object or self._budget.solver not in BUILT_IN_SOLVERS:
            from slaplan.formulations.solver.pyomo_solvers import solve_with_pyomo

            gap = float(str(highs_options.get("mip_rel_gap", self._budget.gap or DEFAULT_SOLVER_GAP)))
            return solve_with_pyomo(scaled.model, self._budget, start, gap)
        if self._budget.solver == "cpsat":
            from slaplan.formulations.solver.cpsat import solve_with_cpsat

            return solve_with_cpsat(scaled.model, self._budget, start, handle_progress)
        from slaplan.formulations.solver.highs import solve_with_highs

        return solve_with_highs(scaled.model, self._budget, start, handle_progress, highs_options)

    def _verify_solution(self, values: Floats | None) -> tuple[bool, int | None]:
        """Return whether `values` are feasible, and a row that they violate. Keep them if they are the best."""
        if values is None or (values := round_solution(self._model, values)) is None:
            return False, None
        if (violated_row := find_violated_row(self._model, values)) is not None:
            return False, violated_row
        if (objective := float(self._model.cost @ values + self._model.offset)) <= self._objective:
            self._values = values
            self._objective = objective
        return True, None
