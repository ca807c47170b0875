"""Results and comparisons on the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from slaplan.cli.terminal import print_bullets, print_json, print_lines, print_notes, print_pairs, print_table
from slaplan.core.errors import InputError
from slaplan.core.formatting import format_value
from slaplan.core.result import Result
from slaplan.reports.result_page import build_listings, describe_infeasibility, describe_result
from slaplan.reports.run_tables import drop_unused_flags, mask_cut_off_rows, select_saving_column
from slaplan.studies.ranking import CUT_OFF_LEGEND, FUTURE_LEGEND

if TYPE_CHECKING:
    from slaplan.studies.comparison import Comparison

MAX_LISTED_ROWS = 20


class _Savable(Protocol):
    def save(self, output_directory: Path, /) -> None: ...

    def find_reason_to_skip_save(self, output_directory: Path, /) -> str | None: ...


@contextmanager
def save_before_printing(output: _Savable, output_directory: Path | None) -> Iterator[None]:
    """Save `output`, then run the block that prints it. An error of the save is raised after the block."""
    try:
        if output_directory is not None:
            if reason := output.find_reason_to_skip_save(output_directory):
                print_notes([reason])
            else:
                output.save(output_directory)
    except (InputError, OSError):
        yield
        raise
    yield


def print_result(result: Result, as_json: bool) -> None:
    """Print a result's notes, and its recommendation and figures or else its JSON record."""
    print_notes(result.notes)
    if as_json:
        print_json(result.record())
        return
    print_lines(describe_result(result))
    print_bullets(result.faults)
    print_lines([""])
    for section in build_listings(result):
        assert section.table is not None
        rows = section.table.head(min(section.max_rows, MAX_LISTED_ROWS))
        print_lines([section.title])
        print_table(rows)
        if omitted_count := len(section.table) - len(rows):
            print_lines([f"and {omitted_count:,} more: --json gives them all"])
        print_lines([""])
    print_pairs(_iterate_figures(result))


def _iterate_figures(result: Result) -> Iterator[tuple[str, str]]:
    yield "method", result.method
    if result.sees_future:
        yield "sees future", "yes"
    yield "status", result.status
    if result.cut_off:
        yield "cut off", "yes"
    yield "cost", format_value(result.cost)
    for component, amount in result.breakdown.items():
        if amount:
            yield f"  {component}", format_value(amount)
    yield "bound", format_value(result.bound)
    yield "gap", format_value(result.gap, "gap")
    for name, value in result.metrics.items():
        # The metric "saving" is an amount of money, unlike the column of that name in a comparison.
        yield name, format_value(value, "" if name == "saving" else name)
    yield "seconds", f"{result.seconds:.2f}"
    if result.method_seconds is not None:
        yield "  in the method", format_value(result.method_seconds, "method_seconds")


def print_comparison(comparison: Comparison, as_json: bool) -> None:
    """Print a comparison's notes, and its table or else its JSON records."""
    print_notes(comparison.notes)
    if as_json:
        print_json(comparison.list_json_records())
        return
    table = comparison.build_table()
    saving_column = select_saving_column(table)
    key_figures = [name for name in comparison.results[0].problem.summary_columns if name in table]
    columns = [
        "method",
        "sees_future",
        "status",
        "cost",
        saving_column,
        "gap",
        *key_figures,
        "seconds",
        "method_seconds",
    ]
    print_table(mask_cut_off_rows(drop_unused_flags(table.reindex(columns=columns)), table["cut_off"]))
    sentences = [f"No plan costs less than {format_value(bound)}." for bound in table["bound"].dropna().head(1)]
    if comparison.baseline:
        sentences.append(f"{saving_column.capitalize()}s are against {comparison.baseline.method}.")
    if sentences:
        print_lines([" ".join(sentences)])
    if table["cut_off"].any():
        print_lines([CUT_OFF_LEGEND])
    if table["sees_future"].nunique() > 1:
        print_lines([FUTURE_LEGEND])
    _print_failure_causes(comparison.results)


def _print_failure_causes(results: list[Result]) -> None:
    if causes := list(dict.fromkeys(cause for result in results for cause in result.infeasibility_causes)):
        print_lines(describe_infeasibility(causes))
        print_bullets(causes)
    else:
        for result in results:
            if result.status == "unknown" and not result.cut_off:
                print_lines([f"{result.method}: {' '.join(describe_result(result))}"])
    for result in results:
        if result.status == "invalid":
            print_bullets(f"{result.method}: {fault}" for fault in result.faults)
