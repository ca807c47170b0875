"""A study's directory: `study.json` lists its runs, and `runs/KEY` holds each finished run as a result.

A stored plan is never replaced. A run that must be repeated gets the next key of a sequence.
"""

import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from slaplan.core.errors import Fault, InputError
from slaplan.core.types import JsonObject
from slaplan.io.file_names import MANIFEST_FILE, RESULT_FILE, STUDY_FILE
from slaplan.io.manifest import Manifest
from slaplan.io.output import encode_files, read_json_object, require_writable, write_files
from slaplan.io.output_directory import BACKUP_DIRECTORY, OutputDirectory
from slaplan.methods.dependencies import are_unchanged
from slaplan.studies.execution.identity import find_study_difference
from slaplan.studies.records import Record, has_valid_plan

FORMAT_VERSION = 1
RUNS_DIRECTORY = "runs"
KEY_LENGTH = 24
_RUN_IDENTITY = {"study": "run"}


@dataclass(frozen=True)
class StudyStore:
    """The stored index and runs of a study."""

    path: Path

    @cached_property
    def runs_directory(self) -> Path:
        """The directory of the runs. The backup of an index refers to the runs of the study that it lies in."""
        directory = self.path / RUNS_DIRECTORY
        absolute_path = self.path.resolve()
        is_backup = absolute_path.match(BACKUP_DIRECTORY.format("*")) and (absolute_path.parent / STUDY_FILE).exists()
        return absolute_path.parent / RUNS_DIRECTORY if is_backup and not directory.exists() else directory

    def get_output_directory(self, study_kind: str) -> OutputDirectory:
        """Return the directory of the study's index, tables and charts."""
        return OutputDirectory(self.path, STUDY_FILE, {"study": study_kind})

    def require_replaceable(self, study_kind: str, file_names: list[str]) -> None:
        """Raise `InputError` unless a study of this kind can write `file_names` and its runs."""
        output = self.get_output_directory(study_kind)
        output.require_replaceable(file_names if output.read_summary() else [*file_names, RUNS_DIRECTORY])
        require_writable(self.runs_directory)

    def require_same_study(self, index: JsonObject) -> None:
        """Raise `InputError` if the directory holds the results of a study that `index` does not continue."""
        if not (self.path / STUDY_FILE).exists():
            return
        stored_index = self.read_index()
        difference = find_study_difference(stored_index, index)
        records = (self.read_record(run["key"]) for run in stored_index["runs"])
        if difference and any(record and record["status"] != "failed" for record in records):
            message = f"the directory holds another study: {difference}."
            raise InputError(Fault(message, source=str(self.path), remedy="Choose another output directory."))

    def read_index(self) -> JsonObject:
        """Return the content of `study.json`, or raise `InputError` if this release cannot read it."""
        path = self.path / STUDY_FILE
        index = read_json_object(path)
        if "format_version" not in index:
            remedy = "Give the --out directory of a sweep or compare."
            raise InputError(Fault("there is no study here.", source=str(path), remedy=remedy))
        if index["format_version"] != FORMAT_VERSION:
            message = f"format_version is {index['format_version']!r}, and this release reads {FORMAT_VERSION}."
            raise InputError(Fault(message, source=str(path), key="format_version", remedy="Upgrade slaplan."))
        return index

    def write_index(self, index: JsonObject) -> Path | None:
        """Write `study.json`, and return the directory of the backup, if one was needed.

        If the new index no longer lists a run that has a valid plan, the earlier index, tables and report are backed up
        first, so that `open_study` can still reach that run.
        """
        output = self.get_output_directory(index["study"])
        backup_directory = output.adopt_legacy_files(index.get("files", ()))
        dropped_keys = {run["key"] for run in output.read_summary().get("runs", ())}
        dropped_keys -= {run["key"] for run in index["runs"]}
        dropped_records = filter(None, map(self.read_record, dropped_keys))
        if backup_directory is None and any(map(has_valid_plan, dropped_records)):
            backup_directory = output.back_up_written_files()
        output.write({STUDY_FILE: json.dumps({"format_version": FORMAT_VERSION, **index}, indent=1) + "\n"})
        return backup_directory

    def read_record(self, key: str) -> Record | None:
        """Return the record of a finished run. One that a power failure has damaged counts as not run."""
        record = read_json_object(self.runs_directory / key / RESULT_FILE)
        return record if "status" in record else None

    def iterate_unmodified_runs(self) -> Iterator[tuple[Record, list[Path]]]:
        """Yield the record and the files of each stored run that is as it was written."""
        for directory in sorted(self.runs_directory.glob("[!.]*")):
            if (file_names := self._list_unmodified_files(directory.name)) and (
                record := self.read_record(directory.name)
            ):
                yield record, [directory / name for name in file_names]

    def write_run(self, key: str, record: Record, files: Mapping[str, str]) -> None:
        """Store a run under a key from one of the `find_` methods. Its directory appears atomically, by a rename."""
        run_directory = self.runs_directory / key
        draft_directory = self.runs_directory / f".{key}.{os.getpid()}"
        contents = encode_files({**files, RESULT_FILE: json.dumps(record) + "\n"})
        manifest = Manifest.from_contents(_RUN_IDENTITY, contents)
        write_files(draft_directory, {**contents, MANIFEST_FILE: manifest.format_json()})
        if self._is_disposable(key):
            shutil.rmtree(run_directory)
        if run_directory.exists():  # a concurrent process has stored the same run
            shutil.rmtree(draft_directory)
        else:
            draft_directory.rename(run_directory)

    def find_reusable_run(
        self, key: str, input_notes: tuple[str, ...], needs_plan: bool, retry_failed: bool
    ) -> tuple[str, Record | None]:
        """Return the key and record of a run that is still valid, or else a key for a new run and None."""

        def is_reusable(candidate_key: str, record: Record) -> bool:
            if retry_failed and (record["status"] == "failed" or record.get("cut_off")):
                return False
            if record.get("input_notes") != list(input_notes):  # such as on a column that the problem does not hold
                return False
            file_names = self._list_unmodified_files(candidate_key)
            if file_names is None or (needs_plan and has_valid_plan(record) and file_names == [RESULT_FILE]):
                return False
            return are_unchanged(record.get("dependencies", {}))

        return self._find_run(key, is_reusable)

    def find_key_for_record(self, key: str, record: Record) -> str:
        """Return the key under which `record` is stored, or else a key to write it to."""
        return self._find_run(key, lambda _, stored_record: stored_record == record)[0]

    def _find_run(self, key: str, is_match: Callable[[str, Record], bool]) -> tuple[str, Record | None]:
        """Return the first match in the sequence of keys that starts at `key`, or else a key to write to and None."""
        disposable_keys = []
        for attempt in itertools.count():
            candidate_key = hashlib.sha256(f"{key}/{attempt}".encode()).hexdigest()[:KEY_LENGTH] if attempt else key
            if not os.path.lexists(self.runs_directory / candidate_key):
                break
            record = self.read_record(candidate_key)
            if record and is_match(candidate_key, record):
                return candidate_key, record
            if record and self._is_disposable(candidate_key):
                disposable_keys.append(candidate_key)
        return (disposable_keys[0] if disposable_keys else candidate_key), None

    def _is_disposable(self, key: str) -> bool:
        """Return whether the run's directory holds nothing but the unmodified record of a failure."""
        record = self.read_record(key)
        if not record or record["status"] != "failed" or self._list_unmodified_files(key) is None:
            return False
        return set(os.listdir(self.runs_directory / key)) == {RESULT_FILE, MANIFEST_FILE}

    def _list_unmodified_files(self, key: str) -> list[str] | None:
        """Return the names of a run's files, or None if any is missing or modified."""
        directory = self.runs_directory / key
        manifest = Manifest.from_directory(directory)
        file_names = list(manifest.checksums)
        if file_names and all(manifest.is_unmodified(directory / name) for name in file_names):
            return file_names
        return None
