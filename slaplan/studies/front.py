"""The Pareto front of a placement's cost and its number of SLA violations or of moves."""

from __future__ import annotations

import json
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import pandas as pd
from pydantic import Field

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.processes import ProcessDiedError
from slaplan.core.result import FORMAT_VERSION, Result
from slaplan.core.settings import validate_settings
from slaplan.core.types import JsonObject
from slaplan.io.file_names import REPORT_FILE, RESULT_FILE
from slaplan.io.input_files import find_input_paths
from slaplan.io.output import format_csv
from slaplan.io.output_directory import OutputDirectory
from slaplan.methods.placement.epsilon_constraint import EpsilonConstraintSearch, Metric
from slaplan.methods.registry import get_methods
from slaplan.methods.run import Run
from slaplan.methods.solving import SolveLimits
from slaplan.problems.placement import Placement
from slaplan.problems.placement.plan import Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_TIME_LIMIT = 30.0
METHOD_NAME = "front"
SUMMARY_FILE = "front.json"
TABLE_FILE = "front.csv"
POINT_FILES = (*(f"{name}.csv" for name in Placement.plan_tables), RESULT_FILE)
COLUMN_TYPES = {
    "violations": int,
    "cost": float,
    "vm": float,
    "penalty": float,
    "bound": float,
    "gap": float,
    "proven": bool,
    "vms_launched": int,
    "moves": int,
}


class FrontLimits(SolveLimits):
    """The validated arguments of `front`."""

    points: Annotated[int, Field(ge=1, le=10_000)]
    against: Metric


@dataclass(frozen=True, eq=False)
class Front:
    """The nondominated plans of a placement: each has a lower cost, or fewer violations or moves, than any other.

    Attributes
    ----------
    problem : Placement
        The problem that was solved.
    points : tuple of Result
        One result for each plan, in ascending order of violations. A result's bound holds for all plans with at most
        its number of violations.
    fewest_possible : int
        A lower bound on the number of violations of any plan.
    complete : bool
        Whether it is proven that no point is missing and that none can be cheaper.
    causes : tuple of str
        The causes that prove that there is no plan at all.
    notes : tuple of str
        Messages about the input and the run.
    seconds : float
        The wall-clock time of the run.
    against : {"violations", "moves"}
        The metric that is traded against the cost. With "moves", read moves for violations above.
    """

    problem: Placement
    points: tuple[Result[Plan], ...]
    fewest_possible: int
    complete: bool
    causes: tuple[str, ...]
    notes: tuple[str, ...]
    seconds: float
    against: Metric = "violations"

    def __repr__(self) -> str:
        return f"<Front: {len(self.points):,} points, {'complete' if self.complete else 'not proven complete'}>"

    @property
    def plans(self) -> dict[int, Plan]:
        """The plans by their number of violations or moves."""
        return {int(point.metrics[self.against]): point.require_plan() for point in self.points}

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point. Its `cost` is the sum of `vm`, `penalty` and any peak fees, move fees and commitments.

        Against moves, the table starts with `moves` and, if there is a fleet of today, has the `saving` on its cost.
        """
        rows = [
            point.metrics
            | point.breakdown
            | {"cost": point.cost, "bound": point.bound, "gap": point.gap, "proven": point.status == "optimal"}
            for point in self.points
        ]
        column_types: dict[str, type] = {}
        if self.against == "moves":
            column_types = (
                {"moves": int, "saving": float} if len(self.problem.instance.initial_fleet) else {"moves": int}
            )
            column_types["cost"] = float
        column_types |= COLUMN_TYPES
        return pd.DataFrame(rows, columns=list(column_types)).astype(column_types)

    def plot(self) -> Figure:
        """Draw the cost against the number of violations or moves.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        InputError
            If the front has no points.
        """
        from slaplan.reports.placement.front_page import build_front_chart

        if not self.points:
            raise InputError("There is no valid plan to plot.")
        return build_front_chart(self).create_figure()

    def _repr_html_(self) -> str:
        from slaplan.reports.placement.front_page import build_front_page

        return build_front_page(self).render_html(is_document=False)

    def summary(self) -> JsonObject:
        """Return the content of `front.json`, which is everything except the plans.

        Returns
        -------
        dict
        """
        return {
            "format_version": FORMAT_VERSION,
            "problem": self.problem.kind,
            "method": METHOD_NAME,
            "against": self.against,
            "complete": self.complete,
            "fewest_possible": self.fewest_possible,
            "causes": self.causes,
            "notes": self.notes,
            "seconds": self.seconds,
            "points": self.table.to_dict("records"),
        }

    def save(self, folder: str | Path) -> None:
        """Write the table, the report and a directory with each point's plan, replacing those of an earlier front.

        A front without points does not replace one that has some: it writes nothing, and warns.

        Parameters
        ----------
        folder : str or Path
            The output directory. It is created if it does not exist.

        Raises
        ------
        InputError
            If that would replace a file that slaplan did not write, or that has been changed since.
        """
        from slaplan.reports.placement.front_page import build_front_page

        path = Path(folder)
        if reason := self.find_reason_to_skip_save(path):
            warnings.warn(reason, stacklevel=2)
            return
        output = open_front_directory(self.problem, path)
        files = {
            TABLE_FILE: format_csv(self.table),
            REPORT_FILE: build_front_page(self).render_html(),
            SUMMARY_FILE: _format_json(self.summary()),
        }
        obsolete_paths = _find_saved_points(path)
        for point in self.points:
            point_path = path / f"{self.against}-{point.metrics[self.against]}"
            tables = {f"{name}.csv": format_csv(table) for name, table in point.require_plan().tables().items()}
            _get_point_directory(output, point_path).write(tables | {RESULT_FILE: _format_json(point.summary())})
            obsolete_paths.discard(point_path)
        output.write(files)
        for point_path in obsolete_paths:
            _get_point_directory(output, point_path).delete(POINT_FILES)

    def find_reason_to_skip_save(self, output_directory: Path) -> str | None:
        """Return a message if `save` keeps the front in `output_directory` instead of writing this one."""
        if self.points or not _find_saved_points(output_directory):
            return None
        return f"{output_directory} keeps its earlier front: this run has no valid plan."


def front(
    problem: Placement,
    *,
    against: Metric = "violations",
    points: int = 8,
    time_limit: float | None = None,
    iterations: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    progress: Callable[[Run[Plan]], None] | None = None,
) -> Front:
    """Find the least cost for each number of violations or of moves, up to the scenario's limit on them.

    This is the epsilon-constraint method: the stages of `auto` run under one limit after another.

    Parameters
    ----------
    problem : Placement
        The problem to solve.
    against : {"violations", "moves"}
        The metric to limit.
    points : int
        The number of limits among which the time is shared.
    time_limit : float, optional
        The seconds for the whole front. The default is 30 unless `iterations` is given.
    iterations : int, optional
        The iterations of the local search under each limit.
    threads : int, optional
        The number of cores. The default is all that are available.
    seed : int
        The seed of the local search.
    solver : str
        The name of the solver for MILPs, as for `solve`.
    progress : callable, optional
        Called with the current limit's `Run` at each better plan or bound.

    Returns
    -------
    Front
        At the time limit or on Ctrl-C, the points that have been found so far.

    Raises
    ------
    InputError
        If `problem` is not a placement, or an argument is out of range.
    """
    start_time = time.monotonic()
    if not isinstance(problem, Placement):
        kind = problem.kind if isinstance(problem, Problem) else type(problem).__name__
        message = f"Only placement has a cost–violations front, and this is {kind}."
        raise InputError(Fault(message, remedy="Use sweep instead."))
    if time_limit is None and iterations is None:
        time_limit = DEFAULT_TIME_LIMIT
    arguments = {"time_limit": time_limit, "iterations": iterations, "threads": threads, "seed": seed, "solver": solver}
    limits = validate_settings(FrontLimits, arguments | {"points": points, "against": against}, METHOD_NAME)
    budget = limits.create_budget(get_methods(problem)["auto"], start_time)
    search = EpsilonConstraintSearch(problem.instance, budget, against, progress)
    notes = list(problem.notes)
    if against == "violations" and (problem.settings.sla.limits == math.inf).all():
        notes.append("The scenario's [sla] has no limit, so no plan has a violation.")
    try:
        search.explore_front(limits.points)
    except ProcessDiedError as error:
        notes.append(f"{error} This is the front so far.")
    except KeyboardInterrupt:
        notes.append("Interrupted: this is the front so far.")
    seconds = time.monotonic() - start_time
    results = tuple(
        Result(
            problem,
            METHOD_NAME,
            point.plan,
            point.evaluation,
            bound=search.get_bound(count),
            seconds=seconds,
            options={f"max_{against}": count},
            seed=limits.seed,
        )
        for count, point in search.points.items()
    )
    return Front(
        problem,
        results,
        search.min_count,
        search.is_complete,
        search.infeasibility_causes,
        tuple(notes),
        seconds,
        against,
    )


def open_front_directory(problem: Problem, path: Path) -> OutputDirectory:
    """Return the output directory at `path`, or raise `InputError` if a front of `problem` cannot be saved there."""
    output = OutputDirectory(path, SUMMARY_FILE, {"method": METHOD_NAME}, find_input_paths(problem))
    output.require_replaceable([TABLE_FILE])
    for point_path in _list_point_directories(path):
        _get_point_directory(output, point_path).require_replaceable(POINT_FILES)
    return output


def _get_point_directory(front_directory: OutputDirectory, path: Path) -> OutputDirectory:
    return replace(front_directory, path=path, summary_name=RESULT_FILE)


def _list_point_directories(output_directory: Path) -> list[Path]:
    """Return the paths `violations-N` and `moves-N`, but not a user's copy with a longer name."""
    paths = (path for metric in get_args(Metric) for path in output_directory.glob(f"{metric}-*"))
    return [path for path in paths if path.name.partition("-")[2].isdecimal()]


def _find_saved_points(output_directory: Path) -> set[Path]:
    return {path for path in _list_point_directories(output_directory) if (path / RESULT_FILE).exists()}


def _format_json(value: JsonObject) -> str:
    return json.dumps(value, indent=2) + "\n"
