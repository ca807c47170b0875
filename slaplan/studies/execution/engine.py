"""The main loop of a study: every call on every problem, except the runs that are stored already."""

from __future__ import annotations

import logging
import os
import pickle
import platform
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from slaplan.core.problem import Problem
from slaplan.core.types import JsonObject
from slaplan.studies.execution.calls import SolveCall
from slaplan.studies.execution.checksums import compute_checksum, compute_package_checksum
from slaplan.studies.execution.cluster import connect_to_cluster, map_on_cluster
from slaplan.studies.execution.inputs import InputSpec, LoadedInput, load_inputs
from slaplan.studies.execution.keywords import StudyKeywords
from slaplan.studies.execution.single_run import RunOutput, execute_run
from slaplan.studies.execution.store import KEY_LENGTH, StudyStore
from slaplan.studies.execution.workers import WorkerCrash, map_on_cores
from slaplan.studies.grid import format_assignments, validate_run_count
from slaplan.studies.records import Record, create_empty_record

if TYPE_CHECKING:
    from distributed import Client

LIBRARIES = ("slaplan", "numpy", "scipy", "pandas", "highspy", "ortools", "pyomo")
CRASH_MESSAGE = "its worker process exited without a result, possibly out of memory"

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyRecords:
    """The index of a study and the records of its finished runs."""

    index: JsonObject  # the content of study.json
    records: dict[str, Record]  # by run key; an interrupted study lacks some
    reused_count: int = 0  # the number of records that were taken from the store
    backup_directory: Path | None = None  # where the files of the index that this one replaced were copied to

    def write_to(self, store: StudyStore, file_names: list[str]) -> StudyRecords:
        """Store the index and the records, and return them as stored.

        A run gets a new key if the store has a different record under its key. If none does, the result is `self`.
        """
        keys = {key: store.find_key_for_record(key, record) for key, record in self.records.items()}
        stored = self
        if any(key != new_key for key, new_key in keys.items()):
            entries = [entry | {"key": keys.get(entry["key"], entry["key"])} for entry in self.index["runs"]]
            records = {keys[key]: record for key, record in self.records.items()}
            stored = replace(self, index=self.index | {"runs": entries}, records=records)
        store.write_index(stored.index | {"files": file_names})
        for key, record in stored.records.items():
            if store.read_record(key) != record:
                store.write_run(key, record, {})
        return stored


class _Task(NamedTuple):
    """One run: a call on an input."""

    loaded_input: LoadedInput
    call: SolveCall


def execute_study(
    index_header: JsonObject,
    input_specs: Sequence[InputSpec],
    build_calls: Callable[[Problem], list[SolveCall]],
    keywords: StudyKeywords,
) -> StudyRecords:
    """Run every call on every input. After Ctrl-C, the result has the runs that had finished.

    `build_calls` receives the first problem, and `keywords` comes from `resolve_keywords`.
    """
    store = None if keywords["out"] is None else StudyStore(Path(keywords["out"]))
    report_progress = keywords["progress"] or (lambda finished_count, total_count: None)
    with ExitStack() as stack:
        client = stack.enter_context(connect_to_cluster(keywords["scheduler"])) if keywords["scheduler"] else None
        inputs = stack.enter_context(load_inputs(input_specs, keywords["jobs"]))
        first_problem = pickle.loads(inputs[0].read_pickle())
        calls = build_calls(first_problem)
        validate_run_count(len(inputs) * len(calls))
        tasks = [_Task(loaded_input, call) for loaded_input in inputs for call in calls]
        index = _build_index(index_header, first_problem, tasks)
        records: dict[str, Record] = {}
        backup_directory = None
        if store:
            store.require_same_study(index)
            records = _assign_stored_runs(store, index["runs"], tasks, keywords)
            backup_directory = store.write_index(index)
        reused_count = len(records)
        tasks_by_key = {entry["key"]: task for entry, task in zip(index["runs"], tasks, strict=True)}
        pending_tasks = {key: task for key, task in tasks_by_key.items() if key not in records}
        outputs = stack.enter_context(closing(_execute_tasks(pending_tasks, keywords, client)))
        with suppress(KeyboardInterrupt):
            report_progress(reused_count, len(tasks_by_key))
            for key, (record, files) in outputs:
                if store:
                    store.write_run(key, record, files)
                records[key] = record
                _log_finished_run(tasks_by_key[key], record)
                report_progress(len(records), len(tasks_by_key))
    return StudyRecords(index, records, reused_count, backup_directory)


@cache
def _get_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES} | {"python": platform.python_version()}


@cache
def compute_software_checksum() -> str:
    """Return the checksum of slaplan's code and of the versions of Python and the libraries."""
    return compute_checksum([_get_versions(), compute_package_checksum()])


def _build_index(header: JsonObject, problem: Problem, tasks: Sequence[_Task]) -> JsonObject:
    return header | {
        "problem": problem.kind,
        "headline": list(problem.summary_columns),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "versions": _get_versions(),
        "runs": [_build_index_entry(*task) for task in tasks],
    }


def _build_index_entry(loaded_input: LoadedInput, call: SolveCall) -> JsonObject:
    checksum = compute_checksum([compute_software_checksum(), loaded_input.properties.checksum, call.checksum])
    return {
        "values": loaded_input.labels | call.varied_values,
        "method": call.method_label,
        "limits": dict(call.limits),
        "size": loaded_input.properties.size,
        "input": loaded_input.properties.checksum,
        "key": checksum[:KEY_LENGTH],
        "reference": call.is_reference,
    }


def _assign_stored_runs(
    store: StudyStore, entries: list[JsonObject], tasks: Sequence[_Task], keywords: StudyKeywords
) -> dict[str, Record]:
    """Set each entry's key to that of a reusable run or to an unused one, and return the reusable records."""
    notes_by_key = {
        entry["key"]: task.loaded_input.properties.notes for entry, task in zip(entries, tasks, strict=True)
    }
    lookups = {
        key: store.find_reusable_run(key, notes, keywords["plans"], keywords["retry_failed"])
        for key, notes in notes_by_key.items()
    }
    for entry in entries:
        entry["key"] = lookups[entry["key"]][0]
    return {key: record for key, record in lookups.values() if record}


def _execute_tasks(
    tasks: Mapping[str, _Task], keywords: StudyKeywords, client: Client | None
) -> Generator[tuple[str, RunOutput]]:
    """Yield the key and the output of each task, in the order in which they finish."""
    includes_plan = keywords["plans"] and keywords["out"] is not None

    def get_arguments(key: str) -> tuple[bytes, bytes, bool]:
        return tasks[key].loaded_input.read_pickle(), tasks[key].call.payload, includes_plan

    if client:
        outputs = map_on_cluster(execute_run, tasks, get_arguments, client)
    else:
        outputs = map_on_cores(execute_run, tasks, get_arguments, keywords["jobs"])
    with closing(outputs):
        for key, output in outputs:
            if isinstance(output, WorkerCrash):
                output = RunOutput(create_empty_record("failed", CRASH_MESSAGE), {})
            input_notes = list(tasks[key].loaded_input.properties.notes)
            notes = list(dict.fromkeys(input_notes + output.record["notes"]))  # a failed or skipped run lacks them
            yield key, RunOutput(output.record | {"notes": notes, "input_notes": input_notes}, output.files)


def _log_finished_run(task: _Task, record: Record) -> None:
    values = task.loaded_input.labels | task.call.varied_values | {"seed": task.call.limits["seed"]}
    label = task.call.method_label
    _logger.info("%s with %s: %s, cost %s", label, format_assignments(values), record["status"], record["cost"])
