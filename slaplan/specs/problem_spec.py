"""The declaration of everything that a problem supplies to the general code."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Concatenate, Generic, TypeVar

from slaplan.core.problem import Evaluation, PlanT, Problem

if TYPE_CHECKING:
    import pandas as pd

    from slaplan.core.result import Result
    from slaplan.core.types import JsonObject, SettingValues
    from slaplan.formulations.pyomo_bridge import Formulation
    from slaplan.io.restrictions import Restriction, UnusedType
    from slaplan.io.scenario import Scenario
    from slaplan.methods.commitment_hooks import CommitmentHooks
    from slaplan.methods.registry import Method
    from slaplan.methods.run import Run
    from slaplan.reports.charts import Chart
    from slaplan.reports.pages import Page, Section
    from slaplan.reproductions.claims import Findings
    from slaplan.reproductions.setup import Setup

ProblemT = TypeVar("ProblemT", bound=Problem)


@dataclass(frozen=True, kw_only=True)
class ProblemSpec(Generic[ProblemT, PlanT]):
    """The functions and names through which scenarios, methods, studies and reports use one problem.

    Every solve imports its problem's spec, so the hooks import matplotlib, Pyomo and the reproductions only when they
    are called. The hooks that take a result or a plan are called only for a valid plan.

    Attributes
    ----------
    read_scenario : callable
        Builds the problem from a parsed scenario.
    table_names : tuple of str
        The input tables, whose cells an override can edit.
    generators : mapping of str to callable
        The instance generators by family name. The first is the default.
    get_size : callable
        Returns the size of an instance, by which benchmarks group their results.
    size_unit : str
        The unit of that size, in the plural.
    methods : sequence of Method
        The built-in methods. One of them is named "auto".
    build_formulation : callable
        Builds the MILP for `build_model` and `export`.
    estimate_model_size : callable
        Returns the approximate number of coefficients of that MILP, for a problem that has `commitment_hooks`.
    run_user_policy : callable
        Simulates a user's online policy. It receives the problem, the run, the policy and the policy's options.
    has_future : callable
        Returns whether the input arrives over time, so that an offline method knows more than an online one.
    list_restrictions : callable
        Returns the rules, quotas and limits that `explain` lifts.
    list_unused_types : callable
        Returns the types of `vm_types` that a plan does not use, the most promising first.
    commitment_hooks : CommitmentHooks or None
        The functions of a problem that has commitments.
    list_warnings : callable
        Returns warnings about a plan from its evaluation, which `solve` appends to the result's notes.
    describe_result : callable
        Returns the recommendation as sentences with units. The first is the headline.
    list_assumptions : callable
        Returns the assumptions that the report lists, by name.
    build_charts : callable
        Returns the report's charts. `Result.plot` draws the first.
    build_details : callable
        Returns the report's further sections, such as tables of the plan.
    revise_page : callable
        Returns the page of a valid result, given the page that the other components make.
    report_files : mapping
        By file name, a function that returns the text of a further file for a valid plan, or None.
    build_listings : callable
        Returns the sections that are part of the recommendation, which the terminal shows too.
    report_tables : mapping of str to callable
        The derived tables that `Result.save` writes beside the plan, by file name without `.csv`. A function
        returns None if its table does not apply.
    json_table_names : tuple of str
        The keys of `report_tables` that `result.json` includes too.
    build_record : callable
        Returns further entries of `result.json`.
    reproduce_paper : callable
        Runs the experiments of the problem's paper.
    """

    read_scenario: Callable[[Scenario], ProblemT]
    table_names: tuple[str, ...]
    generators: Mapping[str, Callable[..., SettingValues]]
    get_size: Callable[[ProblemT], int]
    size_unit: str

    methods: Sequence[Method]
    build_formulation: Callable[[ProblemT], Formulation]
    estimate_model_size: Callable[[ProblemT], float] = lambda problem: math.inf
    run_user_policy: Callable[Concatenate[ProblemT, Run[PlanT], Callable[..., object], ...], None]
    has_future: Callable[[ProblemT], bool]
    list_restrictions: Callable[[ProblemT], list[Restriction]]
    list_unused_types: Callable[[ProblemT, PlanT], list[UnusedType]] = lambda problem, plan: []
    commitment_hooks: CommitmentHooks[ProblemT, PlanT] | None = None

    list_warnings: Callable[[ProblemT, Evaluation], list[str]] = lambda problem, evaluation: []
    describe_result: Callable[[Result[PlanT]], list[str]]
    list_assumptions: Callable[[ProblemT], dict[str, str]]
    build_charts: Callable[[Result[PlanT]], list[Chart]]
    build_details: Callable[[Result[PlanT]], list[Section]]
    build_listings: Callable[[Result[PlanT]], list[Section]] = lambda result: []
    revise_page: Callable[[Result[PlanT], Page], Page] = lambda result, page: page
    report_files: Mapping[str, Callable[[ProblemT, PlanT], str | None]] = field(default_factory=dict)
    report_tables: Mapping[str, Callable[[ProblemT, PlanT], pd.DataFrame | None]] = field(default_factory=dict)
    json_table_names: tuple[str, ...] = ()
    build_record: Callable[[Result[PlanT]], JsonObject] = lambda result: {}

    reproduce_paper: Callable[[Setup], Findings]
