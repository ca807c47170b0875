"""Paired significance tests between the methods of a benchmark, with the Holm correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, Self, get_args

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.studies.ranking import NOT_COMPARABLE, divide_by_reference
from slaplan.studies.statistics import SIGNIFICANCE_LEVEL, TestName, adjust_p_values, run_paired_test

PairSelection = Literal["all", "baseline"]

_COLUMN_TYPES = {
    "method": "str",
    "rival": "str",
    "test": "str",
    "pairs": "int64",
    "wins": "int64",
    "ties": "int64",
    "losses": "int64",
    "saving": "float64",
    "difference": "float64",
    "statistic": "float64",
    "p_value": "float64",
    "p_holm": "float64",
    "verdict": "str",
}


def validate_test_options(test: str, pairs: str) -> None:
    """Raise `InputError` unless `test` is a `TestName` and `pairs` is a `PairSelection`."""
    for key, value, choices in (("test", test, get_args(TestName)), ("pairs", pairs, get_args(PairSelection))):
        if value not in choices:
            raise InputError(Fault(f"{key} is {value!r}.", key=key, remedy=f"Use one of: {', '.join(choices)}."))


@dataclass(frozen=True)
class CostSamples:
    """The mean costs of the competing methods, which are those whose runs are all ranked."""

    costs: pd.DataFrame  # (samples, methods), in money
    scores: pd.DataFrame  # (samples, methods); the costs as shares of the baseline's if `is_relative`, else `costs`
    is_relative: bool
    sees_future: pd.Series  # (methods,)

    @classmethod
    def from_runs(cls, runs: pd.DataFrame, sample_column: str = "base_instance") -> Self:
        """Average `Benchmark.scored_runs` over the runs that share a method and a value of `sample_column`.

        The scores are relative wherever that is defined, so that the tests agree with the summary's savings.
        """
        runs = runs[runs.groupby("method")["is_ranked"].transform("all")]
        relative_costs = divide_by_reference(runs["cost"], runs["cost"] - runs["difference"])
        is_relative = bool(relative_costs.notna().all() and runs["difference"].notna().all())

        def average_by_sample(values: pd.Series) -> pd.DataFrame:
            means = values.groupby([runs[sample_column], runs["method"]]).mean()
            return means.unstack("method").reindex(columns=runs["method"].unique())

        costs = average_by_sample(runs["cost"])
        scores = average_by_sample(relative_costs) if is_relative else costs
        return cls(costs, scores, is_relative, runs.groupby("method", sort=False)["sees_future"].any())

    @property
    def methods(self) -> list[str]:
        """The competing methods, in the order of the benchmark."""
        return list(self.costs.columns)

    def compute_leads(self, method: str, rival: str) -> pd.Series:
        """Return the score of `rival` minus that of `method` on each sample. It is 0 where their costs are tied."""
        costs = self.costs[[method, rival]]
        is_tied = (costs[rival] - costs[method]).abs() <= 2 * OPTIMALITY_GAP * costs.abs().max(axis="columns")
        return (self.scores[rival] - self.scores[method]).mask(is_tied, 0.0)

    def list_comparable_pairs(self) -> list[tuple[str, str]]:
        """Return the pairs of methods of one kind. A sole online method is paired with those that see the future."""
        has_sole_online_method = (~self.sees_future).sum() == 1
        return [
            (method, rival)
            for rival, method in combinations(self.methods, 2)
            if has_sole_online_method or self.sees_future[method] == self.sees_future[rival]
        ]

    def list_baseline_pairs(self, baseline: str) -> list[tuple[str, str]]:
        """Return the pair of each other method with `baseline`, or nothing if `baseline` does not compete."""
        return [(method, baseline) for method in self.methods if method != baseline and baseline in self.methods]


def tabulate_tests(samples: CostSamples, pairs: Sequence[tuple[str, str]], test: TestName) -> pd.DataFrame:
    """Return one row for each `(method, rival)` in `pairs`. All rows are one family for the Holm correction."""
    all_leads = [samples.compute_leads(method, rival) for method, rival in pairs]
    outcomes = [run_paired_test(leads, test) for leads in all_leads]
    adjusted_p_values = adjust_p_values([outcome.p_value for outcome in outcomes])
    rows = []
    for (method, rival), leads, outcome, p_holm in zip(pairs, all_leads, outcomes, adjusted_p_values, strict=True):
        if not leads.any():
            verdict = "same"
        elif not p_holm < SIGNIFICANCE_LEVEL:  # also NaN, which a single sample gives
            verdict = "undecided"
        else:
            verdict = _select_verdict(samples, method, rival, is_cheaper=outcome.is_positive)
        rows.append(
            {
                "method": method,
                "rival": rival,
                "test": test,
                "pairs": len(leads),
                "wins": (leads > 0).sum(),
                "ties": (leads == 0).sum(),
                "losses": (leads < 0).sum(),
                "saving": leads.mean() if samples.is_relative else np.nan,
                "difference": (samples.costs[method] - samples.costs[rival]).mean(),
                "statistic": outcome.statistic,
                "p_value": outcome.p_value,
                "p_holm": p_holm,
                "verdict": verdict,
            }
        )
    return pd.DataFrame(rows, columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)


def _select_verdict(samples: CostSamples, method: str, rival: str, is_cheaper: bool) -> str:
    winner, loser = (method, rival) if is_cheaper else (rival, method)
    if samples.sees_future[winner] and not samples.sees_future[loser]:
        return NOT_COMPARABLE
    return "cheaper" if is_cheaper else "dearer"
