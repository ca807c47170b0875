"""The stored runs of a decision, from which a later call resumes. They lie in `runs/`, as those of a sweep do."""

import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from slaplan.io.file_names import RESULT_FILE
from slaplan.io.output import format_csv
from slaplan.methods.two_stage.stage import Outcome, Terms, UsageT
from slaplan.problems.commitments.terms import LevelCut
from slaplan.studies.decisions.decision import Decision
from slaplan.studies.decisions.directory import open_decision_directory, read_decision, read_written_table
from slaplan.studies.execution.store import FORMAT_VERSION, KEY_LENGTH, StudyStore
from slaplan.studies.records import Record


class RunStore:
    """Runs by the checksum of their future. Each also has the checksum of the call that made it."""

    def __init__(self, path: Path, future_checksums: Sequence[str], call_checksum: str) -> None:
        self._store = StudyStore(path)
        self._future_checksums = future_checksums
        self.call_checksum = call_checksum
        self._records: dict[str, list[tuple[Record, dict[str, Path]]]] = defaultdict(list)
        for record, paths in self._store.iterate_unmodified_runs():
            tables = {path.stem: path for path in paths if path.name != RESULT_FILE}
            self._records[record.get("future", "")].append((record, tables))
        call_records = [
            record for runs in self._records.values() for record, _ in runs if self._is_from_this_call(record)
        ]
        self._run_count = len(call_records)
        self.used_seconds: float = max((record["elapsed_seconds"] for record in call_records), default=0.0)

    def find_finished_decision(self, input_paths: tuple[Path, ...]) -> Decision | None:
        """Return the stored decision if this same call made it, was not interrupted, and its plans still exist."""
        path = self._store.path
        record = open_decision_directory(path, input_paths).read_summary()
        if record.get("call") != self.call_checksum or record["interrupted"]:
            return None
        stored = read_decision(path)
        return replace(stored, reused=self._run_count, input_paths=input_paths) if all(stored.plans.values()) else None

    def iterate_outcomes(self, index: int, terms: Terms[UsageT] | None) -> Iterator[tuple[Outcome[UsageT], bool]]:
        """Yield a future's stored outcomes, each with whether this same call made it. Their plans need `terms`."""
        for record, tables in sorted(
            self._records[self._future_checksums[index]], key=lambda run: run[0]["elapsed_seconds"]
        ):
            outcome = Outcome(
                record["amounts"],
                terms.decode_usage(record["usage"]) if terms and record["usage"] and tables else None,
                math.inf if record["cost"] is None else record["cost"],
                math.inf if record["bound"] is None else record["bound"],
                {name: read_written_table(path) for name, path in tables.items()},
                [LevelCut(intercept, np.array(slope)) for intercept, slope in record["cuts"]],
                tuple(record["faults"]),
            )
            yield outcome, self._is_from_this_call(record)

    def write_outcome(
        self, index: int, outcome: Outcome[UsageT], terms: Terms[UsageT] | None, elapsed_seconds: float
    ) -> None:
        """Store an outcome that this call has reached after `elapsed_seconds`."""
        record = {
            "format_version": FORMAT_VERSION,
            "status": "feasible" if outcome.usage is not None else "infeasible" if outcome.causes else "unknown",
            "future": self._future_checksums[index],
            "call": self.call_checksum,
            "elapsed_seconds": elapsed_seconds,
            "amounts": outcome.amounts,
            "cost": outcome.cost if math.isfinite(outcome.cost) else None,
            "bound": outcome.bound if math.isfinite(outcome.bound) else None,
            "usage": terms.encode_usage(outcome.usage) if terms and outcome.usage is not None else None,
            "cuts": [[float(cut.intercept), cut.slope.tolist()] for cut in outcome.cuts],
            "faults": outcome.causes,
        }
        files = {f"{name}.csv": format_csv(table) for name, table in outcome.tables.items()}
        self._store.write_run(secrets.token_hex(KEY_LENGTH // 2), record, files)

    def _is_from_this_call(self, record: Record) -> bool:
        return record.get("call") == self.call_checksum
