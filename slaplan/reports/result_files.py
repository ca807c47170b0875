"""The files of a saved result."""

import json
import warnings
from pathlib import Path

from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.result import Result
from slaplan.core.types import JsonObject
from slaplan.io.file_names import REPORT_FILE, RESULT_FILE
from slaplan.io.input_files import find_input_paths
from slaplan.io.output import convert_to_json_rows, format_csv, read_json_object
from slaplan.io.output_directory import OutputDirectory
from slaplan.reports import commitments
from slaplan.reports.result_page import describe_result


def build_result_record(result: Result) -> JsonObject:
    """Return the content of `result.json`."""
    spec = load_spec(result.problem.kind)
    possible_saving = None
    if result.valid and result.cost is not None and result.bound is not None:
        possible_saving = result.cost - result.bound
    record = result.summary() | {"answer": describe_result(result), "could_still_save": possible_saving}
    for name in spec.json_table_names:
        table = spec.report_tables[name](result.problem, result.plan) if result.valid else None
        record[name] = None if table is None else convert_to_json_rows(table)
    if result.commitments is not None:
        record["commitments"] = convert_to_json_rows(result.commitments)
    return record | spec.build_record(result) if result.valid else record


def save_result(result: Result, output_directory: Path) -> None:
    """Write the files of `result`, or warn if `output_directory` keeps its stored plan."""
    if reason := find_reason_to_skip_save(result, output_directory):
        warnings.warn(reason, stacklevel=3)
        return
    output = open_result_directory(result.problem, output_directory)
    tables = {} if result.plan is None else dict(result.plan.tables())
    if result.valid:
        for name, build_table in load_spec(result.problem.kind).report_tables.items():
            if (table := build_table(result.problem, result.plan)) is not None:
                tables[name] = table
    files = {f"{name}.csv": format_csv(table) for name, table in tables.items()}
    if result.valid:
        for name, format_file in load_spec(result.problem.kind).report_files.items():
            if (text := format_file(result.problem, result.plan)) is not None:
                files[name] = text
    if result.commitments is not None:
        files[commitments.TABLE_FILE] = format_csv(result.commitments)
    files[REPORT_FILE] = result.html()
    files[RESULT_FILE] = json.dumps(build_result_record(result), indent=2) + "\n"
    output.write(files, obsolete_names=_list_plan_files(result.problem))


def find_reason_to_skip_save(result: Result, output_directory: Path) -> str | None:
    """Return a message if `result` must not replace the plan in `output_directory`."""
    stored = read_json_object(output_directory / RESULT_FILE)
    stored_status = stored.get("status")
    has_plan_file = (output_directory / f"{result.problem.plan_tables[0]}.csv").exists()
    if not has_plan_file or stored_status not in ("optimal", "feasible", "invalid"):
        return None
    if result.plan is None or (not result.valid and stored_status != "invalid"):
        return f"{output_directory} keeps its earlier plan and result: this run's status is {result.status}."
    is_stored_finished = stored_status != "invalid" and not stored.get("cut_off")
    stored_cost = stored.get("cost")
    if (
        result.cut_off
        and is_stored_finished
        and isinstance(stored_cost, int | float)
        and stored_cost <= (result.cost or 0.0)
    ):
        return (
            f"{output_directory} keeps its earlier plan and result: this run was cut off, and its plan is no cheaper."
        )
    return None


def open_result_directory(problem: Problem, path: Path) -> OutputDirectory:
    """Return the output directory at `path`, or raise `InputError` if a result of `problem` cannot be saved there."""
    json_table_names = load_spec(problem.kind).json_table_names
    output = OutputDirectory(path, RESULT_FILE, {"problem": problem.kind}, find_input_paths(problem), json_table_names)
    output.require_replaceable(_list_plan_files(problem))
    return output


def _list_plan_files(problem: Problem) -> list[str]:
    spec = load_spec(problem.kind)
    names = [*(f"{name}.csv" for name in (*problem.plan_tables, *spec.report_tables)), *spec.report_files]
    return [*names, commitments.TABLE_FILE] if spec.commitment_hooks else names
