"""The conclusions of a benchmark, as sentences."""

import pandas as pd

from slaplan.core.formatting import format_count, format_value
from slaplan.core.types import JsonObject
from slaplan.io.output import convert_to_json_rows
from slaplan.studies import ranking
from slaplan.studies.benchmarks.winners import describe_winners
from slaplan.studies.statistics import TestName


def describe_benchmark(
    runs: pd.DataFrame, summary: pd.DataFrame, baseline: str, is_complete: bool, test: TestName
) -> list[str]:
    """Return the headline, a sentence for each method, and the legends. An incomplete benchmark has no winner."""
    is_proven = runs.groupby("input")["has_proven_optimum"].any()
    winners = describe_winners(runs, test) if is_complete else []
    proofs = f"The optimum is proven on {is_proven.sum():,} of {format_count(len(is_proven), 'instance')}."
    sentences = [" ".join([*winners[:1], proofs]), *winners[1:], *map(_describe_method, convert_to_json_rows(summary))]
    if runs["difference"].notna().any():
        sentences.append(f"Savings are against {baseline}.")
    else:
        sentences.append(ranking.describe_missing_baseline(baseline))
    if runs["cut_off"].any():
        sentences.append(ranking.CUT_OFF_LEGEND)
    if summary["sees_future"].nunique() > 1:
        sentences.append(ranking.FUTURE_LEGEND)
    return sentences


def _describe_method(row: JsonObject) -> str:
    all_runs = format_count(row["runs"], "run")
    clauses = []
    if row["proven"]:
        share = row["over_optimum"]
        excess = format_value(row["over_optimum_amount"]) if share is None else f"{share:.2%}"
        clauses.append(f"costs {excess} more than the optimum on {format_count(row['proven'], 'proven instance')}")
    if row["open"]:
        clauses.append(f"leaves a gap of {row['gap']:.2%} to the bound on {format_count(row['open'], 'open one')}")
    if not row["runs"]:
        clauses.append("has not run yet")
    if row["valid"] < row["runs"]:
        clauses.append(f"has no valid plan in {row['runs'] - row['valid']:,} of {all_runs}")
    if row["cut_off"]:
        clauses.append(f"was cut off in {row['cut_off']:,} of {all_runs}, so it is not ranked")
    name = f"{row['method']} {ranking.FUTURE_MARK}" if row["sees_future"] else row["method"]
    return f"{name} {'; it '.join(clauses) or 'has plans, but no bound is known'}."
