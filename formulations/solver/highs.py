"""The HiGHS back end."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

import highspy
import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.formulations.solver.linear import DEFAULT_SOLVER_GAP, LinearModel, SolverResult

BOUND_REPORT_INTERVAL_SECONDS = 0.2


def create_highs_instance(model: LinearModel, options: Mapping[str, object]) -> highspy.Highs:
    """Return a HiGHS instance with `model` and `options` loaded and its output turned off."""
    highs = highspy.Highs()
    for name, value in {"output_flag": False, **options}.items():
        if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise ValueError(f"HiGHS has no option {name} = {value!r}")
    status = highs.passModel(
        len(model.cost),
        len(model.row_lower),
        len(model.value),
        highspy.MatrixFormat.kRowwise.value,
        highspy.ObjSense.kMinimize.value,
        model.offset,
        model.cost,
        model.lower,
        model.upper,
        model.row_lower,
        model.row_upper,
        model.row_start.astype(np.int32),
        model.column.astype(np.int32),
        model.value,
        model.integer.astype(np.int32),
    )
    if status == highspy.HighsStatus.kError:
        raise ValueError("HiGHS rejected the model in passModel.")
    return highs


def solve_with_highs(
    model: LinearModel,
    budget: Budget,
    start: Floats | None,
    report: Callable[[SolverResult], bool],
    options: Mapping[str, object],
) -> SolverResult:
    """Solve `model` from the optional solution `start`. `report` receives solutions and bounds; True stops it."""
    highspy.Highs.resetGlobalScheduler(True)  # the thread pool is global, and keeps its first size
    defaults = {
        "time_limit": budget.remaining,
        "threads": budget.threads,
        "random_seed": budget.seed % 2**31,
        "mip_rel_gap": budget.gap or DEFAULT_SOLVER_GAP,
        "mip_abs_gap": 0.0,
    }
    highs = create_highs_instance(model, defaults | dict(options))
    for name, value in budget.solver_options.items():
        if highs.setOptionValue(name, str(value)) != highspy.HighsStatus.kOk:
            remedy = "Use a name and a value from the list of options in the documentation of HiGHS."
            raise InputError(Fault(f"HiGHS has no option {name} = {value!r}.", key="solver_options", remedy=remedy))
    if start is not None:
        highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
    last_report_time = time.monotonic()
    should_stop = False

    def report_solution(event: highspy.highs.HighsCallbackEvent) -> None:
        nonlocal should_stop
        should_stop = report(SolverResult(values=np.array(event.data_out.mip_solution)))

    def handle_interrupt_check(event: highspy.highs.HighsCallbackEvent) -> None:
        nonlocal last_report_time
        if should_stop:
            event.interrupt()
        elif time.monotonic() - last_report_time > BOUND_REPORT_INTERVAL_SECONDS:
            last_report_time = time.monotonic()
            report(SolverResult(bound=event.data_out.mip_dual_bound))

    highs.cbMipInterrupt.subscribe(handle_interrupt_check)
    highs.cbMipImprovingSolution.subscribe(report_solution)
    highs.run()

    status = highs.getModelStatus()
    info = highs.getInfo()
    if status == highspy.HighsModelStatus.kInfeasible:
        return SolverResult("infeasible")
    if status in (highspy.HighsModelStatus.kUnbounded, highspy.HighsModelStatus.kUnboundedOrInfeasible):
        return SolverResult("unbounded")
    is_optimal = status == highspy.HighsModelStatus.kOptimal
    is_feasible = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    if model.integer.any():
        bound = info.mip_dual_bound if is_optimal or status.name.endswith("Limit") else None
    else:
        bound = info.objective_function_value if is_optimal else None
    values = np.array(highs.getSolution().col_value) if is_feasible else None
    return SolverResult("optimal" if is_optimal else "stopped", values, bound=bound)
