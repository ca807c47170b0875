"""A sweep's means, and whether each differs from its reference by more than the gaps and chance can explain."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.core.types import JsonObject
from slaplan.studies.ranking import CUT_OFF, NOT_COMPARABLE, divide_by_reference, is_ranked
from slaplan.studies.records import Record, has_valid_plan
from slaplan.studies.statistics import Interval, compute_confidence_interval

Group: TypeAlias = list[Record]
"""The runs that differ only in their seeds."""


def is_seed_key(key: str) -> bool:
    """Return whether a varied key only draws another sample of the same setting."""
    return key.endswith(".seed")


def get_factor_values(record: Record) -> JsonObject:
    """Return the run's varied values, except the seeds."""
    return {key: value for key, value in record["values"].items() if not is_seed_key(key)}


def group_by_setting(records: Iterable[Record]) -> list[Group]:
    """Return the records grouped by their method and factor values, in the order of their first runs."""
    groups: dict[str, Group] = {}
    for record in records:
        groups.setdefault(repr((get_factor_values(record), record["method"])), []).append(record)
    return list(groups.values())


def summarize_groups(groups: Sequence[Group], factors: Sequence[str]) -> pd.DataFrame:
    """Return one row for each group.

    A row is compared with its method's first row, and that one with the first of all.
    """
    first_index_by_method: dict[str, int] = {}
    rows = []
    for index, group in enumerate(groups):
        reference_index = first_index_by_method.setdefault(group[0]["method"], index)
        if reference_index == index:
            reference_index = 0
        is_first = index == 0
        row = _compute_means(group) | {"against": None if is_first else reference_index}
        row |= compare_groups(group, [] if is_first else groups[reference_index])
        if not any(map(is_ranked, group)):
            statuses = {CUT_OFF if record["cut_off"] else record["status"] for record in group}
            row["verdict"] = statuses.pop() if len(statuses) == 1 else "no plan"
        elif is_first:
            row["verdict"] = "reference"
        rows.append(row)
    values = pd.DataFrame([get_factor_values(group[0]) for group in groups], columns=list(factors), dtype=object)
    return pd.concat([values.infer_objects(), pd.DataFrame(rows).astype({"against": "Int64"})], axis="columns")


def _compute_means(group: Group) -> JsonObject:
    ranked = list(filter(is_ranked, group))
    means = {
        name: _estimate_mean(ranked, [record[name] for record in ranked])
        for name in ("cost", "bound", "gap", "seconds", "method_seconds")
    }
    return {
        "method": group[0]["method"],
        "sees_future": has_foresight(group),
        "runs": len(group),
        "valid": sum(map(has_valid_plan, group)),
        "cut_off": sum(record["cut_off"] for record in group),
        "cost": means["cost"].mean,
        "cost_low": means["cost"].low,
        "cost_high": means["cost"].high,
        "bound": means["bound"].mean,
        "gap": means["gap"].mean,
        "seconds": means["seconds"].mean,
        "method_seconds": means["method_seconds"].mean,
    }


def has_foresight(group: Group) -> bool:
    """Return whether the group's method sees the future."""
    return any(record["sees_future"] for record in group)


def estimate_mean_cost(group: Group) -> float:
    """Return the mean cost of a group whose runs are all ranked."""
    return _estimate_mean(group, [record["cost"] for record in group]).mean


def compute_tolerance(*costs: float) -> float:
    """Return the largest difference between `costs` that the tolerances of two proofs of optimality can explain."""
    return 2 * OPTIMALITY_GAP * max(map(abs, costs))


def _get_instance_seeds(record: Record) -> str:
    return repr([value for key, value in record["values"].items() if is_seed_key(key)])


def _estimate_mean(records: Sequence[Record], values: Sequence[float | None]) -> Interval:
    """Return the mean of the records' `values`. Where there are several instances, each counts as one sample."""
    samples = pd.Series(list(values), dtype=float)
    instances = [_get_instance_seeds(record) for record in records]
    if len(set(instances)) > 1:
        samples = samples.groupby(instances).mean()
    return compute_confidence_interval(samples)


def _pair_by_seeds(group: Group, reference: Group) -> list[tuple[Record, Record]]:
    """Return the pairs of ranked runs, one from each group, that have the same seeds."""
    partners = {(_get_instance_seeds(record), record["seed"]): record for record in filter(is_ranked, reference)}
    return [
        (record, partners[seeds])
        for record in filter(is_ranked, group)
        if (seeds := (_get_instance_seeds(record), record["seed"])) in partners
    ]


def compare_groups(group: Group, reference: Group) -> JsonObject:
    """Return the paired difference in cost between `group` and `reference`, its proven limits, and the verdict."""
    pairs = _pair_by_seeds(group, reference)
    records = [record for record, _ in pairs]
    lower_limits = [_compute_min_difference(record, partner) for record, partner in pairs]
    upper_limits = [-_compute_min_difference(partner, record) for record, partner in pairs]
    difference = _estimate_mean(records, [record["cost"] - partner["cost"] for record, partner in pairs])
    reference_cost = _estimate_mean(records, [partner["cost"] for _, partner in pairs]).mean
    lower = _estimate_mean(records, lower_limits)
    upper = _estimate_mean(records, upper_limits)
    tolerance = compute_tolerance(reference_cost, reference_cost + difference.mean)
    # If some runs have no partner, the failures have selected the remaining pairs, so those are not a random sample.
    has_all_pairs = len(pairs) == max(len(group), len(reference))
    if not has_all_pairs or np.isinf([*lower_limits, *upper_limits]).any():
        verdict = "undecided"
    elif (np.abs([*lower_limits, *upper_limits]) <= tolerance).all():
        verdict = "same"
    # A single pair has NaN for its interval, which passes these tests: there is no sampling error to allow for.
    elif lower.mean > tolerance and not (difference.low <= 0 or lower.low <= 0):
        verdict = NOT_COMPARABLE if _has_foresight_advantage(reference, group) else "dearer"
    elif upper.mean < -tolerance and not (difference.high >= 0 or upper.high >= 0):
        verdict = NOT_COMPARABLE if _has_foresight_advantage(group, reference) else "cheaper"
    else:
        verdict = "undecided"
    return {
        "difference": difference.mean,
        "difference_low": difference.low,
        "difference_high": difference.high,
        "change_share": divide_by_reference(pd.Series([difference.mean]), pd.Series([reference_cost])).item(),
        "proven_low": lower.mean,
        "proven_high": upper.mean,
        "verdict": verdict,
    }


def _has_foresight_advantage(group: Group, other: Group) -> bool:
    """Return whether `group` sees the future, and `other` is an online method on the same inputs."""
    has_same_inputs = {record["input"] for record in group} == {record["input"] for record in other}
    return has_same_inputs and has_foresight(group) and not has_foresight(other)


def _compute_min_difference(record: Record, other: Record) -> float:
    """Return a proven lower limit on the cost of `record` minus the cost of `other`.

    On the same input, the two plans' costs are compared directly, and the cost of a fixed policy is exact on any input.
    Otherwise a run stands for the optimal plan, whose cost lies between the run's bound and the run's cost.
    """
    is_exact = record["fixed_policy"] or record["input"] == other["input"]
    min_cost = record["cost"] if is_exact else record["bound"]
    return -np.inf if min_cost is None else min_cost - other["cost"]
