"""Several methods on one problem, compared against their best common bound."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from slaplan.core.errors import InputError, UnsupportedProblemError
from slaplan.core.problem import Problem
from slaplan.core.result import Result
from slaplan.core.types import JsonObject, SettingValues
from slaplan.io.output import convert_to_json_rows
from slaplan.io.scenario import load
from slaplan.methods.registry import MethodLike, Methods, get_method_name, get_methods, label_methods, resolve_method
from slaplan.methods.run import select_best_bound
from slaplan.methods.solving import solve
from slaplan.studies.benchmarks.suite_files import is_suite
from slaplan.studies.ranking import describe_missing_baseline, divide_by_reference, is_ranked

if TYPE_CHECKING:
    from slaplan.studies.benchmarks.suites import Suite

_BENCHMARK_KEYWORDS = {"seeds", "vary", "overrides", "reference", "out", "jobs", "scheduler", "test", "pairs"}


def compare(
    problem: Problem | Suite, methods: Methods | None = None, baseline: MethodLike | None = None, **keywords: Any
) -> pd.DataFrame:
    """Run several methods on one problem, and tabulate their costs, gaps and savings.

    For a suite, or with a keyword of `benchmark` such as `seeds` or `out`, this returns the benchmark's `summary`.

    Parameters
    ----------
    problem : Problem, str, Path, list or dict
        A problem, a scenario's file or name, or a suite as `benchmark` takes it.
    methods : list or dict, optional
        The methods, as `solve` takes them. A dict gives them names. The default is all built-in methods.
    baseline : str, Method or callable, optional
        The method that savings are measured against. The default is the first that finishes with a valid plan.
    **keywords
        The keywords of `solve`, which apply to each method, or those of `benchmark`.

    Returns
    -------
    pandas.DataFrame
        One row for each method. `saving` is the share of the baseline's cost that the method saves, and `difference`
        is its cost minus the baseline's. Both are missing for a run that is invalid or `cut_off`, and `saving` is
        also missing where the baseline costs 0. `sees_future` marks the methods that are not online. A method that
        does not support the problem is skipped, with a note in `attrs["notes"]`.

    Raises
    ------
    InputError
        If a method or keyword is unknown, or no method supports the problem.
    """
    has_benchmark_keyword = bool(keywords.keys() & _BENCHMARK_KEYWORDS)
    if isinstance(problem, str | Path) and not has_benchmark_keyword and not is_suite(problem):
        problem = load(problem)
    if isinstance(problem, Problem) and not has_benchmark_keyword:
        comparison = run_comparison(problem, methods, baseline, keywords)
        table = comparison.build_table()
        table.attrs["notes"] = comparison.notes
        return table

    from slaplan.studies.benchmarks.benchmark import benchmark  # imports joblib, which one problem does not need

    study = benchmark(problem, methods, baseline, **keywords)
    study.summary.attrs["notes"] = study.notes
    return study.summary


@dataclass(frozen=True)
class Comparison:
    """The results of several methods on one problem."""

    results: list[Result]  # each has the best bound that any of them proved
    baseline: Result | None
    notes: list[str]

    def build_table(self) -> pd.DataFrame:
        """Return one row for each result, with its cost components and metrics."""
        columns = ["method", "status", "cost", "bound", "gap", "seconds", "method_seconds", "cut_off", "sees_future"]
        table = pd.DataFrame([result.summary() for result in self.results], columns=columns)
        table = table.astype(dict.fromkeys(["cost", "bound", "gap"], float)).join(self._compute_savings())
        table.insert(columns.index("bound"), "saving", table.pop("saving"))
        details = pd.json_normalize([result.breakdown | result.metrics for result in self.results])
        return pd.concat([table, details.rename(columns={name: f"{name}_amount" for name in table})], axis="columns")

    def list_json_records(self) -> list[JsonObject]:
        """Return each result's summary with its `saving` and `difference`."""
        savings = convert_to_json_rows(self._compute_savings())
        return [result.summary() | row for result, row in zip(self.results, savings, strict=True)]

    def _compute_savings(self) -> pd.DataFrame:
        costs = pd.Series(
            [result.cost if is_ranked(result.summary()) else None for result in self.results], dtype=float
        )
        baseline_costs = pd.Series([self.baseline.cost if self.baseline else None] * len(costs), dtype=float)
        saving = divide_by_reference(baseline_costs - costs, baseline_costs)
        return pd.DataFrame({"saving": saving, "difference": costs - baseline_costs})


def run_comparison(
    problem: Problem, methods: Methods | None, baseline: MethodLike | None, solve_keywords: SettingValues
) -> Comparison:
    """Run the methods one after another in this process."""
    methods_by_label = label_methods(methods or list(get_methods(problem)), first=baseline)
    results, run_notes = _run_methods(problem, methods_by_label, solve_keywords)
    if not results:
        raise InputError(*run_notes)
    notes = [*problem.notes, *run_notes]
    candidates = (result for result in results if baseline in (None, result.method, methods_by_label[result.method]))
    baseline_result = next((result for result in candidates if is_ranked(result.summary())), None)
    if baseline_result is None and baseline is not None:
        notes.append(describe_missing_baseline(get_method_name(baseline)))

    costs = [result.cost for result in results if result.valid and result.cost is not None]
    bound, bound_notes = select_best_bound(costs, [result.bound for result in results])
    results = [result if result.infeasibility_causes else replace(result, bound=bound) for result in results]
    return Comparison(results, baseline_result, list(dict.fromkeys(notes + bound_notes)))


def _run_methods(
    problem: Problem, methods_by_label: Mapping[str, MethodLike], solve_keywords: SettingValues
) -> tuple[list[Result], list[str]]:
    """Return the results of the methods that support the problem, and the notes on all methods."""
    # All methods are resolved first, so that a misspelt name fails before any run.
    definitions = {label: resolve_method(problem, method, {})[0] for label, method in methods_by_label.items()}
    results = []
    notes = []
    for index, (label, definition) in enumerate(definitions.items()):
        if (reason := definition.get_unsupported_reason(problem)) and not problem.find_infeasibility_causes():
            notes.append(f"Passed over {definition.name}: {reason}")
            continue
        try:
            result = replace(solve(problem, methods_by_label[label], **solve_keywords), method=label)
        except UnsupportedProblemError as error:
            notes.append(f"Passed over {label}: {error}")
            continue
        results.append(result)
        notes += result.notes
        if result.interrupted:
            if remaining_labels := list(definitions)[index + 1 :]:
                notes.append(f"Not run, because of the interruption: {', '.join(remaining_labels)}.")
            break
    return results, notes
