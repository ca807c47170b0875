"""Saves a decision."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from slaplan.io.file_names import REPORT_FILE, RESULT_FILE
from slaplan.io.output import format_csv
from slaplan.studies.decisions import directory

if TYPE_CHECKING:
    from slaplan.studies.decisions.decision import Decision


def save_decision(decision: Decision, path: Path) -> None:
    """Write the decision's files, and delete the plans of futures that an earlier decision had."""
    output = directory.open_decision_directory(path, decision.input_paths)
    earlier = output.read_summary()
    if not decision.valid and earlier.get("cost") is not None:
        warnings.warn(f"There is no decision, so the one in {path} is kept.", stacklevel=3)
        return
    futures = decision.record.get("futures", [])
    plan_files = {
        future["future"]: {f"{name}.csv": format_csv(table) for name, table in decision.plans[future["future"]].items()}
        | {
            RESULT_FILE: json.dumps(
                {"format_version": directory.FORMAT_VERSION, **directory.FUTURE_IDENTITY, **future}, indent=2
            )
            + "\n"
        }
        for future in futures
    }
    names = dict.fromkeys(future["future"] for future in [*futures, *earlier.get("futures", [])])
    future_outputs = {name: directory.open_future_directory(path, name, decision.input_paths) for name in names}
    for name, future_output in future_outputs.items():
        future_output.require_replaceable([*plan_files.get(name, ()), *future_output.list_written_files()])
    for name, future_output in future_outputs.items():
        if name in plan_files:
            future_output.write(plan_files[name], future_output.list_written_files())
        elif future_output.list_written_files():
            future_output.delete(future_output.list_written_files())
    tables = {"futures": decision.futures, "alternatives": decision.alternatives, "curve": decision.curve}
    files = {f"{name}.csv": format_csv(table) for name, table in tables.items() if len(table)}
    if decision.valid:
        files["fleet.csv" if decision.fixed == "fleet" else "levels.csv"] = format_csv(decision.choice)
    files[REPORT_FILE] = decision.html()
    files[RESULT_FILE] = json.dumps(decision.summary(), indent=2) + "\n"
    output.write(files, directory.TABLE_FILES)
