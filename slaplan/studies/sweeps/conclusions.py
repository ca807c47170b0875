"""The conclusions of a sweep, as sentences."""

from collections.abc import Iterable

import pandas as pd

from slaplan.core.formatting import format_value
from slaplan.core.problem import TOLERANCE
from slaplan.core.types import JsonObject
from slaplan.io.output import convert_to_json_rows
from slaplan.studies import ranking
from slaplan.studies.grid import format_assignments
from slaplan.studies.ranking import NOT_COMPARABLE
from slaplan.studies.records import Record

MAX_DESCRIBED_SETTINGS = 6  # the verdicts of a larger sweep are only counted
UNDECIDED_LEGEND = (
    "A difference is undecided where better plans might still undo it (it is smaller than the proven gaps), "
    "where its interval over the seeds includes zero, or where some runs did not finish with a valid plan."
)
FIXED_POLICY_LEGEND = (
    "The costs of a fixed policy ({methods}) are compared as exact, whatever its gaps. "
    "The best possible plans may rank the settings differently."
)
_CAVEATS = {"undecided": ", but that is undecided", NOT_COMPARABLE: ", but the two are not comparable"}


def has_mixed_foresight(summary: pd.DataFrame) -> bool:
    """Return whether both online methods and methods that see the future have valid plans."""
    return summary["sees_future"][summary["valid"] > 0].nunique() > 1


def describe_sweep(summary: pd.DataFrame, settings: pd.DataFrame, ranked_counts: list[int]) -> list[str]:
    """Return the range of the costs, the differences between the settings, and the legends.

    `settings` and `ranked_counts` hold the varied values and the number of ranked runs for each row of `summary`.
    """
    legends = [ranking.CUT_OFF_LEGEND] if summary["cut_off"].any() else []
    if summary["cost"].isna().all():
        return ["No run finished with a valid plan." if legends else "No run gave a valid plan.", *legends]
    marks_foresight = has_mixed_foresight(summary)
    if marks_foresight:
        legends.append(ranking.FUTURE_LEGEND)
    if (summary["verdict"] == "undecided").any():
        legends.insert(0, UNDECIDED_LEGEND)
    rows = convert_to_json_rows(summary)
    names = [
        _format_setting(values, row, ranked_count, marks_foresight)
        for values, row, ranked_count in zip(convert_to_json_rows(settings), rows, ranked_counts, strict=True)
    ]
    sentences = [_describe_cost_range(summary, names)]
    if len(rows) - 1 <= MAX_DESCRIBED_SETTINGS:
        for row, name in zip(rows[1:], names[1:], strict=True):
            sentences.append(_describe_difference(row, name, names[row["against"]]))
    else:
        verdict_counts = summary["verdict"].iloc[1:].value_counts()
        tally = ", ".join(f"{verdict}: {count:,}" for verdict, count in verdict_counts.items())
        sentences.append(f"The differences from the first setting: {tally}.")
    return sentences + legends


def describe_fixed_policies(records: Iterable[Record]) -> list[str]:
    """Return the legend on the fixed policies that ran on several inputs, unless their plans are all optimal."""
    runs_by_method: dict[str, list[Record]] = {}
    for record in records:
        if record["fixed_policy"] and ranking.is_ranked(record):
            runs_by_method.setdefault(record["method"], []).append(record)
    methods = [
        method
        for method, runs in runs_by_method.items()
        if len({run["input"] for run in runs}) > 1 and any(run["status"] != "optimal" for run in runs)
    ]
    return [FIXED_POLICY_LEGEND.format(methods=", ".join(methods))] if methods else []


def _format_setting(values: JsonObject, row: JsonObject, ranked_count: int, marks_foresight: bool) -> str:
    text = format_assignments({key: value for key, value in values.items() if value is not None})
    if marks_foresight and row["sees_future"]:
        text += f" {ranking.FUTURE_MARK}"
    if 0 < ranked_count < row["runs"]:
        state = "finished" if row["cut_off"] else "valid"
        text += f" ({state} in {ranked_count:,} of {row['runs']:,} runs)"
    return text


def _describe_cost_range(summary: pd.DataFrame, names: list[str]) -> str:
    # A mean over the runs that happened to succeed is not comparable with a mean over all runs.
    is_complete = (summary["valid"] == summary["runs"]) & (summary["cut_off"] == 0)
    costs = summary["cost"].where(is_complete) if is_complete.any() else summary["cost"]
    lowest = f"{format_value(costs.min())} with {names[costs.argmin()]}"
    highest = f"{format_value(costs.max())} with {names[costs.argmax()]}"
    subject = "The mean cost" if (summary["runs"] > 1).any() else "The cost"
    if costs.argmin() == costs.argmax():
        return f"{subject} is {lowest}."
    return f"{subject} runs from {lowest} to {highest}."


def _describe_difference(row: JsonObject, name: str, reference_name: str) -> str:
    if row["verdict"] == ranking.CUT_OFF:
        return f"With {name} the method was cut off before it finished."
    if row["cost"] is None:
        return f"With {name} there is no valid plan ({row['verdict']})."
    difference = row["difference"]
    if difference is None:
        cost = format_value(row["cost"])
        return f"With {name} it costs {cost}; {reference_name} has no finished, valid run to compare it with."
    caveat = _CAVEATS.get(row["verdict"], "")
    if row["verdict"] == "same" or abs(difference) <= TOLERANCE * abs(row["cost"]):
        return f"With {name} it costs the same as with {reference_name}{caveat}."
    share = "" if row["change_share"] is None else f" ({abs(row['change_share']):.1%})"
    direction = "more" if difference > 0 else "less"
    return (
        f"With {name} it costs {format_value(abs(difference))}{share} {direction} than with {reference_name}{caveat}."
    )
