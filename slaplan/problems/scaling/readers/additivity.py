"""Refuses a sum of series that measure different things, or the same requests twice."""

import re
from collections.abc import Sequence

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import normalize_header
from slaplan.io.series import Labels, format_labels
from slaplan.io.tables.total_rows import TOTAL_WORD

SELECT_KEY = "series.workload.select"
NON_ADDITIVE_LABELS = ("__name__", "prometheus_replica", "statistic", "stat", "agg", "aggregation")
REPLICA_LABELS = ("replica", "rule_replica", "__replica__")  # of Prometheus servers that scrape the same targets
EMBEDDED_LABEL = re.compile(r'\b(le|quantile|__name__)="([^"]*)"')  # in a Grafana legend
ONLY_TOTAL_WORD = re.compile(TOTAL_WORD, re.IGNORECASE)
CONTAINS_TOTAL_WORD = re.compile(rf"(?<![\w-])(?:{TOTAL_WORD})(?![\w-])", re.IGNORECASE)
STATISTIC_VALUE = re.compile(r"avg|average|mean|median|min(imum)?|max(imum)?|p(50|75|90|95|99|999)", re.IGNORECASE)
METRIC_LABEL = re.compile(r"(metric|measure(ment)?|field|variable)(_?name)?")
OTHER_MEASUREMENT = re.compile(
    r"(?<![a-z])(latency|duration|response.?time|ms|seconds|errors?|cpu|memory|bytes|utili[sz]ation)(?![a-z])",
    re.IGNORECASE,
)
TOTAL_TOLERANCE = 0.01  # relative; exports round their values


def get_metric_labels(labels: Labels) -> dict[str, str]:
    """Return the non-empty labels under normalized names, with those that a Grafana legend embeds."""
    embedded = {name: value for text in labels.values() for name, value in EMBEDDED_LABEL.findall(text)}
    return embedded | {normalize_header(name): value for name, value in labels.items() if value}


def check_additive_labels(
    label_sets: Sequence[Labels], source: str, is_sum_requested: bool, is_prometheus: bool
) -> None:
    """Raise InputError if no sum of several series was requested, or if their labels show that it would be wrong."""
    varying = _find_varying_labels(label_sets)
    example = format_labels({name: label_sets[0].get(name, "") for name in varying})
    select = f"Select one with [series.workload] select = {example}"
    metric_labels = [get_metric_labels(labels) for labels in label_sets]
    non_additive = set(map(normalize_header, NON_ADDITIVE_LABELS + (REPLICA_LABELS if is_prometheus else ())))
    for name in _find_varying_labels(metric_labels):
        values = list(dict.fromkeys(labels.get(name, "") for labels in metric_labels))
        are_statistics = sum(bool(STATISTIC_VALUE.fullmatch(value)) for value in values) > 1
        are_measurements = METRIC_LABEL.fullmatch(name) and any(map(OTHER_MEASUREMENT.search, values))
        if normalize_header(name) in non_additive or are_statistics or are_measurements:
            message = f"series that differ in {name}, such as {values[0]!r} and {values[1]!r}, cannot be summed."
            remedy = f"Select one with [series.workload] select = {format_labels({name: values[0]})}."
            if name not in map(normalize_header, varying):  # the label is part of a legend
                remedy = f"{select}."
            raise InputError(Fault(message, source, key=SELECT_KEY, remedy=remedy))
    for labels in label_sets:
        if not labels or all(ONLY_TOTAL_WORD.fullmatch(labels.get(name, "")) for name in varying):
            raise _build_total_error(labels, varying, source)
    if not is_sum_requested:
        message = f"there are {len(label_sets):,} series, which differ in {', '.join(map(repr, varying))}."
        remedy = f'{select}, or sum them with [series.workload] combine = "sum".'
        raise InputError(Fault(message, source, key="series.workload", remedy=remedy))


def check_total_series(
    labels: Labels, label_sets: Sequence[Labels], rate: Floats, other_rate: Floats, source: str
) -> None:
    """Raise InputError if the largest series, which has `labels` and `rate`, is the total of the others.

    `other_rate` is the sum of the others at the same times. Equal values suffice only if they vary enough to rule out
    a coincidence; otherwise the series must also be labelled as a total, or lack the label of the others.
    """
    is_known = ~np.isnan(rate + other_rate)
    if not is_known.any() or (np.abs(rate - other_rate) > TOTAL_TOLERANCE * rate).any():
        return
    varying = _find_varying_labels(label_sets)
    values = [labels.get(name, "") for name in varying if name != "file"]
    has_total_label = any(not value or CONTAINS_TOTAL_WORD.search(value) for value in values)
    if has_total_label or (len(label_sets) > 2 and len(np.unique(rate[is_known])) >= 5):
        raise _build_total_error(labels, varying, source)


def _find_varying_labels(label_sets: Sequence[Labels]) -> list[str]:
    names = dict.fromkeys(name for labels in label_sets for name in labels)
    return [name for name in names if len({labels.get(name, "") for labels in label_sets}) > 1]


def _build_total_error(labels: Labels, varying: Sequence[str], source: str) -> InputError:
    message = f"the series {format_labels(labels)} is a total of the others, so a sum would count them twice."
    selector = format_labels({name: labels.get(name, "") for name in varying})
    remedy = f"Select it with [series.workload] select = {selector}."
    return InputError(Fault(message, source, key=SELECT_KEY, remedy=remedy))
