"""Methods over a suite of instances, compared with the proven optima where there are any."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from slaplan.core.problem import Problem
from slaplan.core.types import JsonObject
from slaplan.io.output import convert_to_json_rows
from slaplan.methods.registry import MethodLike, Methods, get_method_name, get_methods, label_methods
from slaplan.studies.benchmarks import scoring
from slaplan.studies.benchmarks.conclusions import describe_benchmark
from slaplan.studies.benchmarks.paired_tests import CostSamples, PairSelection, tabulate_tests, validate_test_options
from slaplan.studies.benchmarks.suites import Suite, expand_members, label_members
from slaplan.studies.execution.calls import SolveCall, build_calls, split_axes
from slaplan.studies.execution.engine import execute_study
from slaplan.studies.execution.keywords import StudyKeywords, extract_limits, resolve_keywords
from slaplan.studies.ranking import is_ranked
from slaplan.studies.statistics import TestName
from slaplan.studies.study import Study

if TYPE_CHECKING:
    from slaplan.reports.study_report import StudyReport

EXACT_METHODS = ("auto", "exact")  # a benchmark that includes one of them needs no default reference


class Benchmark(Study):
    """The result of `benchmark`: several methods on several instances."""

    kind = "benchmark"
    table_names = ("summary", "by_size", "costs", "tests")
    chart_names = ("profiles", "convergence", "savings")

    @cached_property
    def baseline(self) -> str:
        """The method that savings are measured against: the requested one, or else the first with a ranked run."""
        candidates = [record for record in self.records if not record["reference"]]
        candidates = [record for record in candidates if record["method"] == self.index["baseline"]] or candidates
        return scoring.get_method_label(next(filter(is_ranked, candidates), candidates[0]))

    @cached_property
    def scored_runs(self) -> pd.DataFrame:
        """One row for each run, with its distance from the best cost and its saving.

        The reference's runs count towards the best costs and bounds, and have no rows.
        """
        runs = scoring.score_runs(self.records)
        return scoring.add_savings(runs[[not record["reference"] for record in self.records]], self.baseline)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each method, over all instances."""
        return scoring.summarize_methods(self.scored_runs, self.baseline)

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """The rows of `summary` for each instance size. More than eight sizes are grouped into four ranges."""
        return scoring.summarize_by_size(self.scored_runs, self.baseline)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """The mean cost over the seeds, by instance (index) and method (columns). It is NaN unless all are ranked."""
        return scoring.tabulate_costs(self.scored_runs)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The table of `compute_tests`, with the `test` and `pairs` that `benchmark` was given."""
        return self.compute_tests()

    def compute_tests(self, test: TestName | None = None, pairs: PairSelection | None = None) -> pd.DataFrame:
        """Test the differences in cost between the methods that finished every run with a valid plan.

        Each instance is one sample: its seeds and its what-if variations are averaged first. The costs are divided by
        the baseline's where that is defined on all instances.

        Parameters
        ----------
        test : {"t", "wilcoxon"}, optional
            The two-sided paired t-test or Wilcoxon signed-rank test. The default is that of the benchmark.
        pairs : {"all", "baseline"}, optional
            Every pair of comparable methods, or each method against the baseline. The default is that of the benchmark.

        Returns
        -------
        pandas.DataFrame
            One row for each `method` and `rival`. `p_holm` is `p_value` after the Holm correction over all rows, and
            `verdict` is "cheaper" or "dearer" where it is below 0.05. One instance gives no p-value.

        Raises
        ------
        InputError
            If `test` or `pairs` is unknown.
        """
        test = test or self._test_name
        pairs = pairs or self.index.get("pairs", "all")
        validate_test_options(test, pairs)
        samples = CostSamples.from_runs(self.scored_runs)
        method_pairs = samples.list_comparable_pairs() if pairs == "all" else samples.list_baseline_pairs(self.baseline)
        return tabulate_tests(samples, method_pairs, test)

    @property
    def _test_name(self) -> TestName:
        test: TestName = self.index.get("test", "t")  # release 0.2.0 stored none
        return test

    def answer(self) -> list[str]:
        """Return the benchmark's conclusions as sentences. The first is the headline."""
        return describe_benchmark(self.scored_runs, self.summary, self.baseline, self.complete, self._test_name)

    def list_json_records(self) -> list[JsonObject]:
        """Return the records of the methods' runs, each with its saving and its cost over a proven optimum."""
        records = [record for record in super().list_json_records() if not record["reference"]]
        scores = convert_to_json_rows(self.scored_runs[["saving", "difference", "over_optimum", "over_optimum_amount"]])
        return [record | row for record, row in zip(records, scores, strict=True)]

    def _create_report(self) -> StudyReport:
        from slaplan.reports.benchmark_report import BenchmarkReport

        return BenchmarkReport(self)


def benchmark(
    suite: Suite,
    methods: Methods | None = None,
    baseline: MethodLike | None = None,
    *,
    reference: MethodLike | None = "auto",
    seeds: Iterable[int] | str | int | None = None,
    vary: Mapping[str, object] | None = None,
    overrides: Mapping[str, object] | None = None,
    test: TestName = "t",
    pairs: PairSelection = "all",
    **keywords: Unpack[StudyKeywords],
) -> Benchmark:
    """Run each method with each seed on each instance of a suite.

    Parameters
    ----------
    suite : str, Path, list or dict
        A directory of scenarios, a suite's file or name, or a list or dict of scenarios and problems.
    methods : list or dict, optional
        The methods, as `solve` takes them. A dict gives them names. The default is all built-in methods.
    baseline : str, Method or callable, optional
        The method that savings are measured against. The default is the first that finishes with a valid plan.
    reference : str, Method, callable or None, default "auto"
        A method that runs once on each instance to prove its optimum, and is not ranked. The default is omitted if
        "auto" or "exact" is among the methods.
    seeds, vary, overrides
        As in `sweep`.
    test : {"t", "wilcoxon"}, default "t"
        The paired test that `Benchmark.tests` and the winner are based on.
    pairs : {"all", "baseline"}, default "all"
        Whether `Benchmark.tests` has every pair of comparable methods, or each method against the baseline.
    **keywords
        `out`, `jobs`, `scheduler`, `plans`, `retry_failed`, `progress` and the limits of each run, as in `sweep`.

    Returns
    -------
    Benchmark
        The runs and their summary. After Ctrl-C it has the runs that had finished.

    Raises
    ------
    InputError
        If a scenario, method or keyword is invalid, or `out` holds another study. This is raised before any run.
    ExecutionError
        If the Dask cluster fails, or a worker process exits while it reads a scenario.
    """
    keywords = resolve_keywords(keywords)
    validate_test_options(test, pairs)
    Benchmark.validate_output_directory(keywords["out"])
    axes = split_axes(vary, methods, seeds)
    limits = extract_limits(keywords)
    members = label_members(suite)
    input_specs = expand_members(members, axes.scenario_axes, dict(overrides or {}))
    index_header = Benchmark.build_index_header(members, overrides or {}) | {"test": test, "pairs": pairs}

    def build_benchmark_calls(problem: Problem) -> list[SolveCall]:
        methods_by_label = label_methods(axes.methods or list(get_methods(problem)), first=baseline)
        baseline_labels = (label for label, method in methods_by_label.items() if baseline in (label, method))
        index_header["baseline"] = next(baseline_labels, None)
        calls = build_calls(problem, methods_by_label, axes.call_axes, limits)
        has_exact_method = any(method in EXACT_METHODS for method in methods_by_label.values())
        if reference is None or (reference == "auto" and has_exact_method):
            return calls
        (reference_call,) = build_calls(problem, {f"{get_method_name(reference)} (reference)": reference}, {}, limits)
        return [*calls, replace(reference_call, is_reference=True)]

    study = Benchmark(execute_study(index_header, input_specs, build_benchmark_calls, keywords))
    if keywords["out"] is not None:
        study.save(keywords["out"])
    return study
