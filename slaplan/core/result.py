"""The result of a method's run."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, Self

from slaplan.core.errors import InputError
from slaplan.core.problem import OPTIMALITY_GAP, Evaluation, PlanT, Problem, compute_gap
from slaplan.core.problem_registry import load_spec
from slaplan.core.types import JsonObject, SettingValues

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from slaplan.reports.commitments import CommitmentReport

Status = Literal["optimal", "feasible", "infeasible", "unknown", "invalid"]
StopReason = Literal["finished", "time_limit", "iteration_limit", "interrupted", "crashed"]

FORMAT_VERSION = 1


class Improvement(tuple[float, float | None, float | None]):
    """The tuple `(seconds, cost, bound)` at one improvement of a run.

    Attributes
    ----------
    stage : str
        The stage of the method that made the improvement, or the method's name if it has no stages.
    method_seconds : float
        The method's own time up to the improvement, as in `Result.method_seconds`.
    """

    stage: str
    method_seconds: float

    def __new__(
        cls, seconds: float, cost: float | None, bound: float | None, stage: str, method_seconds: float
    ) -> Self:
        """Create the tuple, with `stage` and `method_seconds` as attributes."""
        improvement = super().__new__(cls, (seconds, cost, bound))
        improvement.stage = stage
        improvement.method_seconds = method_seconds
        return improvement

    def __getnewargs__(self) -> tuple[object, ...]:
        return (*self, self.stage, self.method_seconds)


@dataclass(frozen=True)
class ObjectiveResult:
    """The outcome of one objective of a model from `build_model`.

    Attributes
    ----------
    name : str
        The name of the Pyomo component, or "objective N" for an expression at position N of the order.
    sense : {"minimize", "maximize"}
        The direction of the optimisation.
    value : float or None
        The objective's value at the solution.
    bound : float or None
        A proven limit on its value in the model: from below when minimising, and from above when maximising. It holds
        for the solutions that are no worse than this one in the earlier objectives.
    status : {"optimal", "feasible", "infeasible", "unknown"}
        It is "optimal" if the bound proves the value, and each earlier objective is optimal too.
    is_cost : bool
        Whether the objective is the unchanged cost.
    """

    name: str
    sense: Literal["minimize", "maximize"]
    value: float | None = None
    bound: float | None = None
    status: Literal["optimal", "feasible", "infeasible", "unknown"] = "unknown"
    is_cost: bool = False

    @property
    def gap(self) -> float | None:
        """The relative gap between the value and the bound."""
        gap = compute_gap(self.value, self.bound)
        return None if gap is None else abs(gap)


@dataclass(frozen=True)
class Result(Generic[PlanT]):
    """A plan with its cost, as the evaluator computes it, and the best known lower bound.

    Attributes
    ----------
    problem : Problem
        The problem that was solved.
    method : str
        The name of the method.
    plan : Plan or None
        The best plan. `plan.tables()` returns its DataFrames.
    evaluation : Evaluation or None
        The evaluation of `plan`.
    bound : float or None
        A proven lower bound on the cost of every valid plan.
    infeasibility_causes : tuple of str
        The causes that prove that no valid plan exists.
    seconds : float
        The wall-clock duration of the run.
    options : dict
        The method's options, including the defaults.
    seed : int or None
        The seed of the run.
    notes : tuple of str
        Messages about the input and the run.
    interrupted : bool
        Whether Ctrl-C stopped the run.
    history : tuple of Improvement
        The seconds, cost and bound at each improvement. Each entry also has `stage` and `method_seconds`.
    cut_off : bool
        Whether the method was stopped before it finished. Studies do not rank such a cost.
    sees_future : bool
        Whether the method used input that an online method does not have yet.
    stop_reason : {"finished", "time_limit", "iteration_limit", "interrupted", "crashed"}
        Why the run ended.
    method_seconds : float or None
        The part of `seconds` that the method itself used. It excludes the infeasibility checks and the lower bound
        that every run gets, the evaluation of `plan`, imports, the start of child processes, and the `progress`
        callback. It includes the evaluation of every other plan that the method offered, because the method selects
        its plan with those. It is None for a result that is not from `solve`.
    objectives : tuple of ObjectiveResult
        The objectives of `solve_model`, in lexicographic order. `cost`, `bound`, `gap` and `status` always concern
        the evaluator's cost, whatever the objectives are.
    """

    problem: Problem[PlanT]
    method: str
    plan: PlanT | None = None
    evaluation: Evaluation | None = None
    bound: float | None = None
    infeasibility_causes: tuple[str, ...] = ()
    seconds: float = 0.0
    options: SettingValues = field(default_factory=dict)
    seed: int | None = None
    notes: tuple[str, ...] = ()
    interrupted: bool = False
    history: tuple[Improvement, ...] = ()
    cut_off: bool = False
    sees_future: bool = False
    stop_reason: StopReason = "finished"
    method_seconds: float | None = None
    objectives: tuple[ObjectiveResult, ...] = ()

    def __repr__(self) -> str:
        objectives = "".join(
            f"; {item.sense} {item.name}: {item.status}, value {item.value}, bound {item.bound}"
            for item in (self.objectives if self.has_custom_objective else ())
        )
        return f"<Result of {self.method}: {self.status}, cost {self.cost}, bound {self.bound}{objectives}>"

    def _repr_html_(self) -> str:
        from slaplan.reports.result_page import build_result_page

        return build_result_page(self).render_html(is_document=False)

    @property
    def status(self) -> Status:
        """One of "optimal", "feasible", "infeasible", "unknown" and "invalid". Optimal and infeasible are proven."""
        if self.evaluation is None:
            return "infeasible" if self.infeasibility_causes else "unknown"
        if not self.evaluation.valid:
            return "invalid"
        return "optimal" if self.gap is not None and self.gap <= OPTIMALITY_GAP else "feasible"

    @property
    def objective(self) -> ObjectiveResult | None:
        """The first of `objectives`, or None for a result that is not from `solve_model`."""
        return self.objectives[0] if self.objectives else None

    @property
    def has_custom_objective(self) -> bool:
        """Whether the plan was optimised for anything other than the cost alone."""
        return not all(objective.is_cost for objective in self.objectives)

    @property
    def valid(self) -> bool:
        """Whether there is a plan that satisfies all rules."""
        return self.evaluation is not None and self.evaluation.valid

    @property
    def cost(self) -> float | None:
        """The cost of the plan."""
        return self.evaluation.cost if self.evaluation else None

    @property
    def gap(self) -> float | None:
        """The relative gap between the cost of a valid plan and the bound."""
        return compute_gap(self.cost, self.bound) if self.valid else None

    @property
    def breakdown(self) -> dict[str, float]:
        """The components of the cost, by name."""
        return self.evaluation.breakdown if self.evaluation else {}

    @property
    def metrics(self) -> JsonObject:
        """Further measurements of the plan, by name. An invalid plan has no `saving`."""
        metrics = self.evaluation.metrics if self.evaluation else {}
        if self.valid:
            return metrics
        return {name: value for name, value in metrics.items() if name != "saving"}

    @property
    def faults(self) -> tuple[str, ...]:
        """The plan's rule violations, or the causes of infeasibility."""
        return self.evaluation.faults if self.evaluation else self.infeasibility_causes

    @property
    def commitments(self) -> pd.DataFrame | None:
        """One row for each commitment, or None if the problem has none or the plan is not valid.

        `level`, `owned` and `to_buy` are list prices per hour; `hourly_fee` is the level after the `discount`. `fee`,
        `list_cost` and `saving` are amounts for the horizon. `use` is the share of the level that is used, and
        `coverage` is the share of `list_cost` that the commitment pays for.
        """
        return None if self.commitment_report is None else self.commitment_report.table.copy()

    @cached_property
    def commitment_report(self) -> CommitmentReport | None:
        """The source of `commitments`, and of their sentences and chart."""
        from slaplan.reports.commitments import CommitmentReport

        return CommitmentReport.from_result(self)

    def require_plan(self) -> PlanT:
        """Return the plan.

        Raises
        ------
        InputError
            If the result has no valid plan.
        """
        if self.plan is None or not self.valid:
            raise InputError(f"There is no valid plan: the status is {self.status}.")
        return self.plan

    def summary(self) -> JsonObject:
        """Return the result without its plan, as a dict that `json` can write."""
        objectives = [asdict(objective) | {"gap": objective.gap} for objective in self.objectives]
        return {
            "format_version": FORMAT_VERSION,
            "problem": self.problem.kind,
            "method": self.method,
            "status": self.status,
            "cost": self.cost,
            "bound": self.bound,
            "gap": self.gap,
            "seconds": self.seconds,
            "method_seconds": self.method_seconds,
            "breakdown": self.breakdown,
            "metrics": self.metrics,
            "options": self.options,
            "seed": self.seed,
            "faults": self.faults,
            "notes": self.notes,
            "cut_off": self.cut_off,
            "sees_future": self.sees_future,
            **({"objectives": objectives} if objectives else {}),
        }

    def record(self) -> JsonObject:
        """Return the content of `result.json`: the summary, the answer in words, and the problem's JSON tables."""
        from slaplan.reports.result_files import build_result_record

        return build_result_record(self)

    def plot(self) -> Figure:
        """Draw the problem's main chart of the plan.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        InputError
            If the result has no valid plan.
        """
        if not self.valid:
            raise InputError(f"There is no valid plan to plot: the status is {self.status}.")
        return load_spec(self.problem.kind).build_charts(self)[0].create_figure()

    def html(self) -> str:
        """Return the report as one HTML page that needs no other file and no network."""
        from slaplan.reports.result_page import build_result_page

        return build_result_page(self).render_html()

    def save(self, folder: str | Path) -> None:
        """Write `result.json`, the plan's tables and `report.html`, replacing those of an earlier result.

        A result without a valid plan does not replace a stored plan: it writes nothing, and warns. Neither does a
        result that was cut off replace the plan of a finished run, unless it is cheaper.

        Parameters
        ----------
        folder : str or Path
            The output directory. It is created if it does not exist.

        Raises
        ------
        InputError
            If that would replace a file that slaplan did not write, that was modified, or that a scenario reads.
        """
        from slaplan.reports.result_files import save_result

        save_result(self, Path(folder))

    def find_reason_to_skip_save(self, output_directory: Path) -> str | None:
        """Return a message if `save` keeps the plan in `output_directory` instead of writing this result."""
        from slaplan.reports.result_files import find_reason_to_skip_save

        return find_reason_to_skip_save(self, output_directory)
