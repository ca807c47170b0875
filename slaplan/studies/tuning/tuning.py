"""Tunes `threshold` and `rhc` on the earlier part of a workload, and compares them on its held-out end."""

import json
import math
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.formatting import format_duration, format_value
from slaplan.core.problem import Problem, compute_gap
from slaplan.core.result import Result
from slaplan.core.types import JsonObject
from slaplan.io.file_names import REPORT_FILE
from slaplan.io.output import format_csv
from slaplan.io.output_directory import OutputDirectory
from slaplan.io.scenario import load
from slaplan.methods.run import Run
from slaplan.methods.solving import solve
from slaplan.problems.scaling import Scaling
from slaplan.studies.tuning.hpa_manifest import format_hpa_manifest, select_deployment_name
from slaplan.studies.tuning.search import format_method, simulate_controller, tune_rhc, tune_threshold

SUMMARY_FILE = "tuning.json"
TABLE_FILE = "holdout.csv"
MANIFEST_FILE = "hpa.yaml"
FORMAT_VERSION = 1
MIN_PERIOD_INTERVALS = 2
HINDSIGHT_GAP = 1e-4  # Under an SLO, closing a smaller gap can take the whole time limit.


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The outcome of `slaplan.tune`.

    Attributes
    ----------
    options
        The tuned options of "threshold" and "rhc".
    results
        The results on the held-out period of "threshold", "rhc", "hindsight" and, if there is one, "observed".
    holdout
        The problem of the held-out period.
    hpa_yaml
        The HorizontalPodAutoscaler with the tuned options of "threshold".
    """

    options: dict[str, dict[str, float]]
    results: dict[str, Result]
    holdout: Scaling
    hpa_yaml: str

    def __repr__(self) -> str:
        return f"<Tuning: {', '.join(self.results)}>"

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method on the held-out period, with its cost and its failed requests."""
        rows = [
            {
                "method": name,
                "cost": result.cost,
                "failed_requests": result.metrics.get("violations"),
                "violation_share": result.metrics.get("violation_share"),
                "within_limits": result.status in ("optimal", "feasible"),
                "changes": result.metrics.get("changes"),
            }
            for name, result in self.results.items()
        ]
        return pd.DataFrame(rows).astype({"changes": "Int64"})

    def describe_outcome(self) -> list[str]:
        """Return sentences on the cost, the failed requests and the tuned options of each method."""
        clauses = [
            f"{name} costs {format_value(result.cost)} and fails {result.metrics['violations']:,.0f} requests "
            f"({format_value(result.metrics['violation_share'], '_share')})"
            for name, result in self.results.items()
            if result.metrics
        ]
        sentences = [f"Over the held-out {format_duration(self.holdout.timeline.end)}, {'; '.join(clauses)}."]
        table = self.table
        if outside := table["method"][~table["within_limits"]].tolist():
            sentences.append(f"Not within the scenario's rules and limits: {', '.join(outside)}.")
        if causes := self.results["hindsight"].infeasibility_causes:
            sentences.append(f"No plan meets the limits in that period: {'; '.join(causes)}.")
        methods = " and ".join(format_method(name, options) for name, options in self.options.items())
        sentences.append(f"The options were tuned on the earlier data alone: {methods}.")
        if not self.holdout.cluster.transition.overlap:
            sentences.append("Without transition.overlap, threshold makes one change at a time, unlike a real HPA.")
        return sentences

    def build_summary(self) -> JsonObject:
        """Return the content of `tuning.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "kind": "tuning",
            "options": self.options,
            "holdout_seconds": self.holdout.timeline.end,
            "holdout": json.loads(self.table.to_json(orient="records")),
        }

    def save(self, directory: str | Path) -> None:
        """Write `hpa.yaml`, `tuning.json`, `holdout.csv` and `report.html`.

        Parameters
        ----------
        directory
            The output directory. Files that an earlier tuning wrote there are replaced, unless they were modified.
        """
        from slaplan.reports.scaling.tuning import build_tuning_page

        files = {
            SUMMARY_FILE: json.dumps(self.build_summary(), indent=2) + "\n",
            TABLE_FILE: format_csv(self.table),
            MANIFEST_FILE: self.hpa_yaml,
            REPORT_FILE: build_tuning_page(self).render_html(),
        }
        _open_output_directory(directory).write(files)


def tune(
    problem: Problem | str | Path,
    holdout: str | timedelta = "7d",
    out: str | Path | None = None,
    *,
    deployment: str | None = None,
) -> Tuning:
    """Tune the scaling controllers on the earlier data, and compare them on the held-out end.

    Parameters
    ----------
    problem
        A scaling problem, or its scenario.
    holdout
        The length of the held-out end, such as "7d" or "36h".
    out
        If given, the directory to which `Tuning.save` writes.
    deployment
        The name of the Deployment in `hpa.yaml`. The default is derived from the first VM type's name.

    Returns
    -------
    Tuning
        The options with the least cost within the limits, and their results on the held-out period.

    Raises
    ------
    InputError
        If the problem is not a scaling problem, or `holdout` leaves too little data on either side.
    """
    if isinstance(problem, str | Path):
        problem = load(problem)
    if not isinstance(problem, Scaling):
        raise InputError(Fault(f"problem is {problem.kind!r}.", key="problem", remedy="Pass a scaling scenario."))
    deployment = select_deployment_name(problem.cluster, deployment)
    parts = problem.split_workload(problem.timeline.end - _parse_holdout(holdout, problem))
    training, held_out = (_prorate_limits(part, part.timeline.end / problem.timeline.end) for part in parts)
    if out is not None:
        _open_output_directory(out).require_replaceable([TABLE_FILE, MANIFEST_FILE])
    # An HPA on a resource metric cannot scale to zero, so the manifest's minimum applies to `threshold`.
    hpa_training, hpa_held_out = (
        part if part.cluster.transition.min_nodes else part.replace(transition={"min_nodes": 1})
        for part in (training, held_out)
    )
    options = {"threshold": tune_threshold(hpa_training), "rhc": tune_rhc(training)}
    results = {
        "rhc": simulate_controller(held_out, "rhc", options["rhc"]),
        "threshold": simulate_controller(hpa_held_out, "threshold", options["threshold"]),
    }
    if held_out.observed is not None:
        results["observed"] = solve(held_out, "observed")
    results["hindsight"] = solve(held_out, progress=_stop_at_small_gap)
    tuning = Tuning(options, results, held_out, format_hpa_manifest(problem.cluster, options["threshold"], deployment))
    if out is not None:
        tuning.save(out)
    return tuning


def _stop_at_small_gap(run: Run) -> None:
    gap = compute_gap(run.cost, run.bound)
    if gap is not None and gap <= HINDSIGHT_GAP and not run.is_solved:
        run.end_early()


def _prorate_limits(problem: Scaling, share: float) -> Scaling:
    """Return `problem` with `share` of the limits that are totals over the whole workload."""
    limits: dict[str, float] = {}
    if problem.limits.budget is not None:
        limits["budget"] = problem.limits.budget * share
    if problem.limits.max_changes is not None:
        limits["max_changes"] = math.ceil(problem.limits.max_changes * share)
    return problem.replace(limits=limits) if limits else problem


def _open_output_directory(directory: str | Path) -> OutputDirectory:
    return OutputDirectory(Path(directory), SUMMARY_FILE, {"kind": "tuning"})


def _parse_holdout(holdout: str | timedelta, problem: Scaling) -> float:
    """Return the length of the held-out period in seconds."""
    try:
        duration = pd.Timedelta(
            holdout.replace("d", "D").replace("Day", "day") if isinstance(holdout, str) else holdout
        )
    except (ValueError, OverflowError):
        raise InputError(
            Fault(f"holdout is {holdout!r}.", key="holdout", remedy="Write a duration such as 7d, 36h or 90min.")
        ) from None
    shortest = MIN_PERIOD_INTERVALS * problem.interval
    if not shortest <= duration.total_seconds() <= problem.timeline.end - shortest:
        message = f"holdout is {holdout}, and the workload lasts {format_duration(problem.timeline.end)}."
        remedy = f"Write a duration with a unit that leaves at least {format_duration(shortest)} on each side."
        raise InputError(Fault(message, key="holdout", remedy=remedy))
    return duration.total_seconds()
