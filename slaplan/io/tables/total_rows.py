"""Finds a spreadsheet's total and subtotal rows, which would otherwise count as records."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slaplan.core.arrays import Bools, Floats
from slaplan.core.settings import MAX_MAGNITUDE
from slaplan.io.tables.numbers import match_cells
from slaplan.io.tables.table import Column, Table

TOTAL_WORD = (
    "(?:sub-?|grand-?)?totals?|sum|sums|overall|all|combined|(?:gesamt|zwischen|end)?summe|gesamt|insgesamt"
    "|(?:gesamt|teil)?ergebnis|(?:sous-)?total|totaux|somme|suma|soma|somma|totale|(?:sub|eind)?totaal|totalt|summa"
    "|i alt|razem|celkem|yhteensä|összesen|toplam|итого?|всего|合计|合計|总计|總計|総計|小计|小計|합계|σ|∑"
)
MEAN_WORD = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
QUANTILE_BY_LABEL = {"max": 1.0, "maximum": 1.0, "min": 0.0, "minimum": 0.0, "median": 0.5}
# A hyphen or an underscore joins words into a name, as in sum-service, unless the word is "total".
POSSIBLE_LABEL = (
    rf"(?:^|.*[\s(\[*=])(?:{TOTAL_WORD}|{MEAN_WORD})(?:$|[\s:.()\]*].*)"
    rf"|.*[_-]totals?|totals?[_-].*|{'|'.join(QUANTILE_BY_LABEL)}"
)
SECONDARY_COLUMN_LABEL = "(?:grand |sub)?totals?:?|sum"  # in other columns, "all" may name a site
EXPLICIT_LABEL = re.compile(rf"\W*(?:{TOTAL_WORD})\W*(?:\(.*\))?|.* (?:sub)?total")
UNMISTAKABLE_LABEL = re.compile(
    r"\W*(?:sub[ -]?total|grand[ _-]?total|zwischensumme|gesamtsumme|gesamtergebnis)\W*|totals? ?(?::|\(\d.*\))"
)
SCANNED_ROWS = 1000  # at each end of a table; one that has subtotals has one near an end too
MAX_CANDIDATE_ROWS = 200
MAX_LEAVE_ONE_OUT_LABELS = 10
MAX_DECIMALS = 6
MIN_SUM_STEPS = 15  # an unlabelled total of one column, in multiples of the records' greatest common divisor
MAX_ROUNDING_ERROR = 0.25  # relative to the total


def find_total_rows(table: Table, columns: Sequence[Column]) -> list[int]:
    """Return the indices of the rows that aggregate other rows.

    A row that is labelled as a total needs to match the sum only up to rounding. Every other row must match so well
    that a coincidence, such as the sizes 1, 1 and 2, is ruled out.
    """
    present_columns = [column for column in columns if column.name in table]
    text_columns = [table.frame[column.name] for column in present_columns if column.kind == "text"]
    amount_names = [column.name for column in present_columns if column.kind in ("number", "whole")]
    if len(table) < 2 or not text_columns or not amount_names:
        return []
    labels = _find_total_labels(text_columns)
    has_times = any(column.kind == "time" for column in present_columns)
    if has_times and not labels:
        return []
    amounts = np.column_stack([table.frame[name].to_numpy(dtype=float) for name in amount_names])
    amounts = np.fmin(np.fmax(amounts, 0), MAX_MAGNITUDE)  # empty cells become 0
    totals = _find_labelled_totals(amounts, labels)
    if totals or has_times:
        return totals
    end_rows = [index for index in (0, len(table) - 1) if _is_unlabelled_total(amounts, text_columns, index)]
    return end_rows or _find_unlabelled_subtotals(amounts)


def _find_total_labels(text_columns: Sequence[pd.Series]) -> dict[int, str]:
    """Return the cells that may label a total, in lower case, by row index."""
    labels: dict[int, str] = {}
    rows = np.arange(len(text_columns[0]))
    if len(rows) > 2 * SCANNED_ROWS:
        rows = np.concatenate([rows[:SCANNED_ROWS], rows[-SCANNED_ROWS:]])
    for column_index, cells in enumerate(text_columns):
        pattern = POSSIBLE_LABEL if column_index == 0 else SECONDARY_COLUMN_LABEL
        names = pc.utf8_lower(pa.array(cells).take(rows))
        for index in np.flatnonzero(match_cells(names, pattern))[-MAX_CANDIDATE_ROWS:]:
            labels[int(rows[index])] = names[index].as_py()
    return dict(sorted(labels.items()))


def _find_labelled_totals(amounts: Floats, labels: dict[int, str]) -> list[int]:
    if not labels:
        return []
    boundaries = [-1, *labels, len(amounts)]
    records = np.delete(amounts, list(labels), axis=0)
    totals = []
    for previous, (index, label), following in zip(boundaries, labels.items(), boundaries[2:], strict=False):
        groups = [records, amounts[previous + 1 : index], amounts[index + 1 : following]]
        if len(labels) <= MAX_LEAVE_ONE_OUT_LABELS:  # a record's name may contain one of the words too
            groups.append(np.delete(amounts, index, axis=0))
        is_at_end = index == 0 or all(later in labels for later in range(index, len(amounts)))
        if _is_labelled_total(label, amounts[index], records, groups, is_at_end):
            totals.append(index)
    return totals


def _is_labelled_total(label: str, row: Floats, records: Floats, groups: list[Floats], is_at_end: bool) -> bool:
    """Return whether `row` aggregates one of `groups`. The less explicit its `label`, the closer the match must be."""
    if UNMISTAKABLE_LABEL.fullmatch(label):
        return True
    is_filled = row > 0
    if not is_filled.any():
        return False
    if label in QUANTILE_BY_LABEL:
        has_spread = len(records) > 2 and np.ptp(records, axis=0).any()
        return bool(
            is_at_end and has_spread and np.allclose(np.quantile(records, QUANTILE_BY_LABEL[label], axis=0), row)
        )
    if EXPLICIT_LABEL.fullmatch(label):
        for group in groups:
            is_sum = _match_sums(group, row)
            # One equal cell in an adjacent row is no evidence, unless that row is the only record.
            if is_sum.any() and (len(group) > 1 or len(records) == 1 or is_sum[is_filled].all()):
                return True
        # The total is stale after rows were filtered, added or removed, but it still exceeds every record.
        return is_at_end and len(records) > 1 and bool((row > records.max(axis=0))[is_filled].all())
    is_mean = re.search(MEAN_WORD, label) is not None
    divisor = max(len(records), 1) if is_mean else 1
    # A total has no sum in a column that is not additive, such as a clock speed.
    min_match_count = is_filled.sum() if is_mean else min(is_filled.sum(), 2)
    return any(len(group) > 1 and _match_sums(group / divisor, row).sum() >= min_match_count for group in groups)


def _match_sums(group: Floats, totals: Floats) -> Bools:
    """Return for each column whether `totals` is the sum of `group`, given that the cells may have been rounded."""
    rounding_error = (len(group) * _get_resolution(group) + _get_resolution(totals[None])) / 2
    difference = np.abs(group.sum(axis=0) - totals)
    exceeds_records = (totals > group.max(axis=0, initial=0)) & (len(group) > 1)
    is_rounded_sum = exceeds_records & (difference <= np.minimum(rounding_error, MAX_ROUNDING_ERROR * totals))
    return (totals > 0) & (is_rounded_sum | (difference <= 1e-9 * totals))


def _get_resolution(amounts: Floats) -> Floats:
    """Return for each column the unit of the last decimal that any cell uses."""
    resolution = np.full(amounts.shape[1], 10.0**-MAX_DECIMALS)
    for decimals in reversed(range(MAX_DECIMALS)):
        resolution[(amounts.round(decimals) == amounts).all(axis=0)] = 10.0**-decimals
    return resolution


def _is_unlabelled_total(amounts: Floats, text_columns: Sequence[pd.Series], index: int) -> bool:
    """Return whether the first or last row, `index`, is the sum of all others beyond coincidence."""
    is_filled = amounts[index] > 0
    if len(amounts) < 4 or not is_filled.any():
        return False
    totals = amounts[index, is_filled]
    all_records = amounts[1:] if index == 0 else amounts[:-1]
    if (np.abs(all_records.sum(axis=0)[is_filled] - totals) > 0.01 * totals).any():
        return False
    records = all_records[:, is_filled]
    has_attributes = sum(pd.notna(cells.iloc[index]) for cells in text_columns) > 1
    if not _match_sums(records, totals).all() or (has_attributes and index == 0):
        return False
    name_stems = text_columns[0].str.replace(r"\d+", "", regex=True)
    if (name_stems == name_stems.iloc[index]).sum() > 1:  # named like the records, as web-2 is like web-1
        return False
    return _is_improbable_sum(records[:, 0], totals[0]) or _rules_out_coincidence(amounts[:, is_filled])


def _is_improbable_sum(values: Floats, total: float) -> bool:
    """Return whether one column alone rules out coincidence, which round numbers such as 5, 10, 15 and 20 do not."""
    if len(np.unique(values)) < 4 or total <= 2 * values.max():
        return False
    is_integral = total < 2**53 and not (values % 1).any()
    return not (is_integral and total < MIN_SUM_STEPS * np.gcd.reduce(values.astype(np.int64)))


def _find_unlabelled_subtotals(amounts: Floats) -> list[int]:
    """Return the subtotal rows of a table that consists of several groups, each followed by its exact sum."""
    subtotals: list[int] = []
    stop = len(amounts)
    while stop > 0:
        row = amounts[stop - 1]
        suffix_sums = np.cumsum(amounts[max(stop - 1 - SCANNED_ROWS, 0) : stop - 1][::-1], axis=0)
        is_sum = (np.abs(suffix_sums - row) <= 1e-9 * row).all(axis=1)
        if not is_sum[1:].any() or len(subtotals) == MAX_CANDIDATE_ROWS:
            return []
        subtotals.append(stop - 1)
        stop -= int(is_sum[1:].argmax()) + 3
    return sorted(subtotals) if len(subtotals) > 1 and _rules_out_coincidence(amounts) else []


def _rules_out_coincidence(amounts: Floats) -> bool:
    """Return whether sums in all columns are improbable: the columns are not proportional or all powers of two."""
    mantissas = np.frexp(amounts[amounts > 0])[0]
    return bool(np.linalg.matrix_rank(amounts) > 1 and (mantissas != 0.5).any())
