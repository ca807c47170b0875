"""The scores of methods over instances. Distances from proven optima and gaps to bounds are never averaged together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.studies.execution.calls import OPTION_PREFIX, is_call_key
from slaplan.studies.grid import format_assignments
from slaplan.studies.ranking import divide_by_reference, has_undefined_share, is_ranked
from slaplan.studies.records import Record, has_valid_plan
from slaplan.studies.statistics import compute_confidence_interval

MAX_DISTINCT_SIZES = 8
SIZE_RANGE_COUNT = 4  # where there are more distinct sizes


def get_method_label(record: Record) -> str:
    """Return the method's name with its varied options and limits. Each label is ranked separately."""
    varied = {key.removeprefix(OPTION_PREFIX): value for key, value in record["values"].items() if is_call_key(key)}
    return f"{record['method']} ({format_assignments(varied)})" if varied else record["method"]


def _get_instance_label(record: Record) -> str:
    """Return the instance's name, followed by the varied values that define its input."""
    values = {key: value for key, value in record["values"].items() if not is_call_key(key)}
    name = str(values.pop("instance", ""))
    return ", ".join(filter(None, [name, format_assignments(values)])) or "scenario"


def _get_base_instance(record: Record) -> str:
    """Return an identifier of the instance before any what-if change. Its variations are not independent samples."""
    values = record["values"]
    return repr([value for key, value in values.items() if key.partition(".")[0] in ("instance", "generate")])


def score_runs(records: Sequence[Record]) -> pd.DataFrame:
    """Return one row for each run, compared with the best cost that any run reached on its input."""
    float_columns = ["cost", "own_bound", "bound", "gap", "seconds", "method_seconds"]
    columns = ["input", "size", "status", "history", "seed", "cut_off", "sees_future", *float_columns]
    runs = pd.DataFrame(records, columns=columns).astype(dict.fromkeys(float_columns, float))
    runs["method"] = [get_method_label(record) for record in records]
    runs["base_instance"] = [_get_base_instance(record) for record in records]
    runs["history_stages"] = [record.get("history_stages", []) for record in records]
    runs["history_method_seconds"] = [record.get("history_method_seconds", []) for record in records]
    runs["instance"] = [_get_instance_label(record) for record in records]
    runs["is_valid"] = [has_valid_plan(record) for record in records]
    runs["is_ranked"] = [is_ranked(record) for record in records]
    has_optimal_status = runs["status"] == "optimal"
    runs["has_proven_optimum"] = has_optimal_status.groupby(runs["input"]).transform("any")
    # The plan of a cut-off run counts towards the best cost, as it is valid, but says nothing about its method.
    runs["best_cost"] = runs["cost"].where(runs["is_valid"]).groupby(runs["input"]).transform("min")
    runs["cost"] = runs["cost"].where(runs["is_ranked"])
    runs["gap"] = runs["gap"].where(runs["is_ranked"])
    runs["is_optimal"] = has_optimal_status & runs["is_ranked"]
    excess_cost = runs["cost"] - runs["best_cost"]
    runs["excess"] = divide_by_reference(excess_cost, runs["best_cost"])
    runs["over_optimum"] = runs["excess"].where(runs["has_proven_optimum"])
    runs["over_optimum_amount"] = excess_cost.where(runs["has_proven_optimum"])
    runs["open_gap"] = runs["gap"].where(~runs["has_proven_optimum"])
    tolerance = OPTIMALITY_GAP * runs[["cost", "own_bound"]].abs().max(axis="columns")
    # The status is not "optimal" where another run's plan refutes this run's bound.
    runs["is_proof"] = has_optimal_status & (runs["cost"] - runs["own_bound"] <= tolerance)
    runs["size_class"] = _classify_sizes(runs["size"])
    return runs


def _classify_sizes(sizes: pd.Series) -> pd.Series:
    """Return an ordered label for each size: the size itself, or its range on a logarithmic scale if there are many."""
    classes = sizes
    if sizes.nunique() > MAX_DISTINCT_SIZES:
        classes = pd.Series(pd.cut(np.log(sizes.clip(lower=1).to_numpy()), SIZE_RANGE_COUNT, labels=False), sizes.index)
    minimums = sizes.groupby(classes).transform("min")
    maximums = sizes.groupby(classes).transform("max")
    labels = pd.Series(
        [f"{low:,}" if low == high else f"{low:,}–{high:,}" for low, high in zip(minimums, maximums, strict=True)],
        sizes.index,
    )
    return labels.astype(pd.CategoricalDtype(list(labels[minimums.sort_values().index].unique()), ordered=True))


def add_savings(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return the runs with their `difference` from the baseline's cost on the same input, and their `saving`."""
    baseline_costs = runs["input"].map(_average_by_input(runs[runs["method"] == baseline], "cost")).astype(float)
    saving = divide_by_reference(baseline_costs - runs["cost"], baseline_costs)
    return runs.assign(saving=saving, difference=runs["cost"] - baseline_costs)


def summarize_methods(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return one row for each method. `runs` has the columns of `score_runs` and `add_savings`."""
    rows = []
    for method, method_runs in runs.groupby("method", sort=False):
        base_instances = method_runs.groupby("input")["base_instance"].first()
        paired_samples = {
            "saving": _average_shares(method_runs, "saving", "difference").groupby(base_instances).mean().dropna(),
            "difference": _average_by_input(method_runs, "difference").groupby(base_instances).mean().dropna(),
        }
        row = {"method": method, **_compute_scores(method_runs), "pairs": len(paired_samples["difference"])}
        for name, samples in paired_samples.items():
            interval = compute_confidence_interval([] if method == baseline else samples)
            row |= {name: interval.mean, f"{name}_low": interval.low, f"{name}_high": interval.high}
        rows.append(row)
    return pd.DataFrame(rows)


def summarize_by_size(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return the rows of `summarize_methods` for each class of instance size."""
    tables = {size: summarize_methods(group, baseline) for size, group in runs.groupby("size_class", observed=True)}
    return pd.concat(tables, names=["size"]).reset_index(level=0).reset_index(drop=True)


def tabulate_costs(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the mean cost over the seeds by instance (index) and method (columns), or NaN if a run is not ranked."""
    groups = runs.groupby(["instance", "method"])
    costs = groups["cost"].mean().where(groups["is_ranked"].all()).unstack("method")
    return costs.reindex(index=runs["instance"].unique(), columns=runs["method"].unique()).rename_axis(columns=None)


def _compute_scores(runs: pd.DataFrame) -> dict[str, object]:
    shares = _average_shares(runs, "over_optimum", "over_optimum_amount")
    amounts = _average_by_input(runs, "over_optimum_amount")
    open_gaps = _average_by_input(runs, "open_gap")
    return {
        "sees_future": bool(runs["sees_future"].any()),
        "runs": int((runs["status"] != "pending").sum()),
        "valid": int(runs["is_valid"].sum()),
        "cut_off": int(runs["cut_off"].sum()),
        # A mean over some of the instances could not be compared with another method's.
        "cost": _average_by_input(runs, "cost").mean() if runs["is_ranked"].all() else np.nan,
        "optimal": int(runs["is_optimal"].sum()),
        "proofs": int(runs["is_proof"].sum()),
        "proven": len(amounts),
        "over_optimum": shares.mean(),
        "worst_over_optimum": shares.max(),
        "over_optimum_amount": amounts.mean(),
        "open": len(open_gaps),
        "gap": open_gaps.mean(),
        "seconds": runs["seconds"].mean(),
        "method_seconds": runs["method_seconds"].mean(),
    }


def _average_by_input(runs: pd.DataFrame, column: str) -> pd.Series:
    """Return the mean of `column` for each input, so that an input counts once however many seeds it has."""
    return runs.groupby("input")[column].mean().dropna()


def _average_shares(runs: pd.DataFrame, share_column: str, amount_column: str) -> pd.Series:
    """Return the mean share for each input, or nothing if one is undefined, since a mean would hide that input."""
    if has_undefined_share(runs, share_column, amount_column):
        return pd.Series(dtype=float)
    return _average_by_input(runs, share_column)
