"""The record of one run of a study: its `result.json`, with its history and any error."""

import json
from typing import TypeAlias

import numpy as np

from slaplan.core.result import Result
from slaplan.core.types import JsonObject

Record: TypeAlias = JsonObject
"""`Result.summary()` with the history, "error", "fixed_policy" and, for a user's method, "dependencies".

Each entry of "history" is `[seconds, cost, bound]`. "history_stages" names the stage that made it, and
"history_method_seconds" has the method's own time up to it. Records of release 0.2.0 have neither list, and no
"method_seconds".
"""

VALID_STATUSES = ("optimal", "feasible")
MAX_HISTORY_LENGTH = 200


def create_record(result: Result) -> Record:
    """Return the record of a finished run. A long history is sampled, most densely at its start."""
    history = result.history
    if len(history) > MAX_HISTORY_LENGTH:
        sampled = set(np.geomspace(1, len(history), MAX_HISTORY_LENGTH).round().astype(int) - 1)
        first_of_stage = {history[index].stage: index for index in reversed(range(len(history)))}
        history = tuple(history[index] for index in sorted(sampled | set(first_of_stage.values())))
    record = result.summary() | {
        "history": history,
        "history_stages": [entry.stage for entry in history],
        "history_method_seconds": [entry.method_seconds for entry in history],
        "error": None,
    }
    return json.loads(json.dumps(record, default=repr))  # an option may be any object


def create_empty_record(status: str, error: str | None = None) -> Record:
    """Return the record of a run that has no result, because it is pending, was skipped or failed."""
    return {
        "status": status,
        "cost": None,
        "bound": None,
        "gap": None,
        "seconds": None,
        "method_seconds": None,
        "breakdown": {},
        "metrics": {},
        "options": {},
        "faults": [],
        "notes": [],
        "history": [],
        "history_stages": [],
        "history_method_seconds": [],
        "cut_off": False,
        "sees_future": False,
        "fixed_policy": False,
        "error": error,
    }


def has_valid_plan(record: Record) -> bool:
    """Return whether the run found a plan that satisfies all rules."""
    return record["status"] in VALID_STATUSES


def get_failure_cause(record: Record) -> str | None:
    """Return the run's error, or else its first rule violation or cause of infeasibility."""
    return record["error"] or next(iter(record["faults"]), None)
