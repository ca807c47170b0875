"""The notes of many runs, without repetition."""

import re
from collections.abc import Iterable

from slaplan.core.formatting import format_count
from slaplan.studies.grid import format_assignments
from slaplan.studies.records import Record, get_failure_cause, has_valid_plan

MAX_VERBATIM_NOTES = 12


def describe_failures(records: Iterable[Record]) -> list[str]:
    """Return one note for each method, status and cause among the finished runs that have no valid plan."""
    groups: dict[tuple[str, str, str | None], list[Record]] = {}
    for record in records:
        if not has_valid_plan(record) and record["status"] != "pending":
            groups.setdefault((record["method"], record["status"], get_failure_cause(record)), []).append(record)
    notes = []
    for (method, status, cause), group in groups.items():
        note = f"{method}, {format_count(len(group), 'run')} {status}"
        if group[0]["values"]:
            note += f", as with {format_assignments(group[0]['values'])}"
        notes.append(f"{note}: {cause}" if cause else f"{note}.")
    if len(notes) > MAX_VERBATIM_NOTES:
        notes[MAX_VERBATIM_NOTES:] = [f"The runs' records hold {len(notes) - MAX_VERBATIM_NOTES:,} more causes."]
    return notes


def merge_similar_notes(notes: Iterable[str]) -> list[str]:
    """Return the distinct notes. Beyond `MAX_VERBATIM_NOTES`, those that differ only in their numbers are merged.

    No kind of note is dropped, so a note on the input is shown however many notes the methods add.
    """
    distinct = list(dict.fromkeys(notes))
    if len(distinct) <= MAX_VERBATIM_NOTES:
        return distinct
    by_pattern: dict[str, list[str]] = {}
    for note in distinct:
        by_pattern.setdefault(re.sub(r"\d[\d.,]*", "0", note), []).append(note)
    return [
        f"{first} (The runs' records hold {len(rest):,} more like this.)" if rest else first
        for first, *rest in by_pattern.values()
    ]
