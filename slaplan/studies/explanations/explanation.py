"""The function `explain` and its result."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.result import FORMAT_VERSION, Result
from slaplan.core.settings import Count, validate_settings
from slaplan.core.types import JsonObject
from slaplan.io.file_names import REPORT_FILE
from slaplan.io.input_files import find_input_paths
from slaplan.io.output import convert_to_json_rows, format_csv
from slaplan.io.output_directory import OutputDirectory
from slaplan.io.restrictions import UnusedType
from slaplan.methods.registry import MethodLike
from slaplan.methods.solving import SolveLimits
from slaplan.studies.explanations.conflicts import Conflict, find_conflict
from slaplan.studies.explanations.entry_prices import EntryPrice, compute_entry_price
from slaplan.studies.explanations.resolver import Resolver
from slaplan.studies.explanations.rule_costs import RuleCost, compute_rule_costs, select_ranked_restrictions

DEFAULT_TIME_LIMIT = 60.0
DEFAULT_CANDIDATE_COUNT = 5
BASE_RUN_FRACTION = 1 / 6
BASE_RETRY_FRACTION = 0.7
CONFLICT_FRACTION = 0.8
RUNS_PER_TYPE = 2  # the weight of a type against a rule, when the time is shared
SUMMARY_FILE = "explanation.json"
RULES_FILE = "rules.csv"
ENTRY_PRICES_FILE = "entry_prices.csv"


class ExplainLimits(SolveLimits):
    """The validated arguments of `explain`."""

    candidates: Count


@dataclass(frozen=True, eq=False)
class Explanation:
    """What a scenario's rules cost, when its unused types would enter the plan, and which of its rules conflict.

    Attributes
    ----------
    result : Result
        The result for the scenario as it is.
    rules : pandas.DataFrame
        A row for each rule, by descending `saving`, which is the plan's cost less that of the best plan found without
        the rule. The saving between the two optima lies from `min_saving` to `max_saving`, and is `proven` if both
        runs are optimal. `status`, `cost` and `bound` are those of the run without the rule, and `override` repeats it.
    entry_prices : pandas.DataFrame
        A row for each examined type that the plan does not use, with its `price`. Below `entry_price`, a plan that
        uses it costs less than `result`; it is NaN if none was found at any price. Above `max_entry_price`, no plan
        does. `discount_share` is the discount that gives `entry_price`, and `proven` says that the two prices agree.
    conflict : tuple of str
        For an infeasible scenario, rules that are proven to have no plan together. It is empty if the scenario has
        no plan even without all of its rules, or if the search was interrupted; `is_conflict_minimal` is then false
        only in the latter case.
    is_conflict_minimal : bool
        Whether it is proven that lifting any one rule of `conflict` ends that conflict.
    notes : tuple of str
        Messages about the input and the runs.
    seconds : float
        The wall-clock time of all runs.
    """

    result: Result
    rules: pd.DataFrame
    entry_prices: pd.DataFrame
    conflict: tuple[str, ...]
    is_conflict_minimal: bool
    notes: tuple[str, ...]
    seconds: float

    def __repr__(self) -> str:
        from slaplan.reports.explanation_report import describe_explanation

        return f"<Explanation: {' '.join(describe_explanation(self))}>"

    def _repr_html_(self) -> str:
        from slaplan.reports.explanation_report import build_explanation_page

        return build_explanation_page(self).render_html(is_document=False)

    def summary(self) -> JsonObject:
        """Return the content of `explanation.json`.

        Returns
        -------
        dict
        """
        return {
            "format_version": FORMAT_VERSION,
            "problem": self.result.problem.kind,
            "method": "explain",
            "status": self.result.status,
            "cost": self.result.cost,
            "bound": self.result.bound,
            "rules": convert_to_json_rows(self.rules),
            "entry_prices": convert_to_json_rows(self.entry_prices),
            "conflict": self.conflict,
            "is_conflict_minimal": self.is_conflict_minimal,
            "causes": self.result.infeasibility_causes,
            "notes": self.notes,
            "seconds": self.seconds,
        }

    def save(self, output_directory: str | Path) -> None:
        """Write `explanation.json`, `rules.csv`, `entry_prices.csv` and `report.html`.

        Parameters
        ----------
        output_directory : str or Path
            The directory, which is created if it does not exist.

        Raises
        ------
        InputError
            If that would replace a file that slaplan did not write, or that has been changed since.
        """
        from slaplan.reports.explanation_report import build_explanation_page

        files = {
            RULES_FILE: format_csv(self.rules),
            ENTRY_PRICES_FILE: format_csv(self.entry_prices),
            REPORT_FILE: build_explanation_page(self).render_html(),
            SUMMARY_FILE: json.dumps(self.summary(), indent=2) + "\n",
        }
        open_explanation_directory(self.result.problem, Path(output_directory)).write(files)


def open_explanation_directory(problem: Problem, path: Path) -> OutputDirectory:
    """Return the output directory at `path`, or raise `InputError` if an explanation cannot be saved there."""
    output = OutputDirectory(path, SUMMARY_FILE, {"method": "explain"}, find_input_paths(problem))
    output.require_replaceable([RULES_FILE, ENTRY_PRICES_FILE])
    return output


def explain(
    problem: Problem,
    method: MethodLike = "auto",
    *,
    types: Sequence[str] = (),
    candidates: int = DEFAULT_CANDIDATE_COUNT,
    time_limit: float | None = None,
    iterations: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    progress: Callable[[str], None] | None = None,
) -> Explanation:
    """Rank a scenario's rules by their cost, price its unused types, or find the rules that make it infeasible.

    Parameters
    ----------
    problem : Problem
        The problem, for example from `load`.
    method : str, Method or callable
        The method of every run, as for `solve`.
    types : sequence of str
        The unused VM types whose entry prices are computed. The default is the most promising ones.
    candidates : int
        The number of those types, if `types` is empty.
    time_limit : float, optional
        The seconds for all runs together. The default is 60 unless `iterations` is given.
    iterations, threads, seed, solver
        These apply to each run, as for `solve`.
    progress : callable, optional
        Called with a description of each run.

    Returns
    -------
    Explanation
        On Ctrl-C after the first run, the rows that are complete.

    Raises
    ------
    InputError
        If an argument is invalid, or a name in `types` is not an unused type.
    """
    start_time = time.monotonic()
    keywords = {"iterations": iterations, "threads": threads, "seed": seed, "solver": solver}
    limits = validate_settings(
        ExplainLimits, keywords | {"time_limit": time_limit, "candidates": candidates}, "explain"
    )
    seconds = limits.time_limit or (DEFAULT_TIME_LIMIT if iterations is None else math.inf)
    resolver = Resolver(problem, method, keywords, Budget(start_time + seconds), progress or (lambda _: None))
    restrictions = load_spec(problem.kind).list_restrictions(problem)
    resolver.on_step("the scenario as it is")
    base = resolver.allocate_fraction(BASE_RUN_FRACTION).solve_variant(problem)
    if base.status == "unknown" and base.stop_reason == "time_limit":  # Nothing can be explained without a plan.
        base = resolver.allocate_fraction(BASE_RETRY_FRACTION).solve_variant(problem)
    notes = list(base.notes)
    unused_types = _select_types(base, [types] if isinstance(types, str) else types, limits.candidates, notes.append)
    ranked = select_ranked_restrictions(restrictions)
    conflict = Conflict((), is_minimal=False)
    rule_costs: list[RuleCost] = []
    entry_prices: list[EntryPrice] = []
    try:
        if base.status == "infeasible":
            conflict = find_conflict(resolver.allocate_fraction(CONFLICT_FRACTION), restrictions)
            ranked = list(conflict.restrictions)
        rule_share = resolver.allocate_fraction(
            len(ranked) / (len(ranked) + RUNS_PER_TYPE * len(unused_types) or 1) or 1
        )
        rule_costs += compute_rule_costs(rule_share, base, ranked)
        for index, vm_type in enumerate(unused_types):
            resolver.on_step(f"the entry price of {vm_type.name}")
            type_share = resolver.allocate_fraction(1 / (len(unused_types) - index))
            entry_prices.append(compute_entry_price(type_share, base, vm_type))
    except KeyboardInterrupt:
        notes.append("Interrupted: the tables have the rows that were complete.")
    rules = pd.DataFrame(rule_costs, columns=list(RuleCost._fields))
    prices = pd.DataFrame(entry_prices, columns=list(EntryPrice._fields))
    return Explanation(
        base,
        rules.sort_values(["saving", "cost"], ascending=[False, True], ignore_index=True),
        prices.sort_values("discount_share", kind="stable", ignore_index=True),
        tuple(restriction.description for restriction in conflict.restrictions),
        conflict.is_minimal,
        tuple(notes),
        time.monotonic() - start_time,
    )


def _select_types(
    base: Result, names: Sequence[str], candidate_count: int, add_note: Callable[[str], None]
) -> list[UnusedType]:
    if not base.valid:
        return []
    unused_types = load_spec(base.problem.kind).list_unused_types(base.problem, base.require_plan())
    if not names:
        if len(unused_types) > candidate_count > 0:
            add_note(
                f"Entry prices are computed for the {candidate_count:,} most promising of {len(unused_types):,} "
                "unused types. Name others with --type."
            )
        return unused_types[:candidate_count]
    by_name = {vm_type.name: vm_type for vm_type in unused_types}
    for name in names:
        if name not in by_name:
            message = f"{name!r} is not a priced type that the plan could use and does not."
            raise InputError(Fault(message, key="types", remedy=suggest_name(name, by_name)))
    return [by_name[name] for name in names]
