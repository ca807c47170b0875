"""The placement problem as users see it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import ClassVar

import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Floats
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Evaluation
from slaplan.core.settings import validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.scenario import Scenario, merge_values
from slaplan.io.tables import TableSource
from slaplan.io.uncertainty import UncertainProblem
from slaplan.problems.placement import evaluator
from slaplan.problems.placement.baseline import get_baseline_notes
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.generators import FAMILIES
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.plan_reports import PlanReports
from slaplan.problems.placement.readers.attributes import read_any_column
from slaplan.problems.placement.readers.catalogue import FilteredCatalogue, suggest_excluded_types
from slaplan.problems.placement.readers.columns import TABLE_COLUMNS
from slaplan.problems.placement.readers.commitments import add_commitments
from slaplan.problems.placement.readers.overhead import add_pod_resource
from slaplan.problems.placement.readers.previous_plan import find_plan_files
from slaplan.problems.placement.readers.public_formats import PublicInstance
from slaplan.problems.placement.readers.scenario import build_instance, read_scenario_tables
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.settings import Settings

TABLE_NAMES = tuple(TABLE_COLUMNS)


class Placement(PlanReports, UncertainProblem):
    """A validated placement problem. Use `replace` to change it.

    Parameters
    ----------
    **values
        The keys of a scenario file, with a DataFrame or a path for each table, as in
        `Placement(requests=..., vm_types=..., resources=["cpu"], rules={"moves": "any"})`.
        `catalogue={"file": ..., "region": ...}` may take the place of `vm_types`.

    Attributes
    ----------
    settings : Settings
        The validated keys, such as `settings.rules` and `settings.sla`.
    notes : tuple of str
        Messages about how the input was read.
    instance : Instance
        The compiled form that the built-in methods and bounds work on.

    Raises
    ------
    InputError
        With every fault that was found in the keys and tables.
    """

    kind: ClassVar[str] = "placement"
    plan_tables: ClassVar[tuple[str, ...]] = ("vms", "stays")
    summary_columns: ClassVar[tuple[str, ...]] = ("vm", "commitments", "penalty", "violations", "vms_launched", "moves")

    def __init__(self, _source_name: str = "Placement", /, **values: object) -> None:
        keys: SettingValues = values
        sources = {name: source for name in TABLE_NAMES if (source := keys.pop(name, None)) is not None}
        settings = validate_settings(Settings, keys, _source_name, extra_known_keys=TABLE_NAMES)
        _check_table_keys(sources, settings, _source_name)
        self._tables, self._catalogue = read_scenario_tables(sources, add_pod_resource(settings))
        instance, self._has_length, notes = build_instance(self._tables, add_pod_resource(settings))
        self.instance = add_commitments(instance, self._tables.get("commitments"), self._catalogue)
        self._plan_files = find_plan_files(sources.get("today"))  # Saving a result must not overwrite these inputs.
        self.notes = (*notes, *get_baseline_notes(self.instance))
        self.settings = settings.model_copy(update={"catalogue": self._catalogue.keys}) if self._catalogue else settings

    def __repr__(self) -> str:
        """Return the numbers of tenants, requests and VM types."""
        request_count = len(self.instance.request_arrays)
        type_count = len(self.instance.types)
        return f"<Placement: {len(self.tenants):,} tenants, {request_count:,} requests, {type_count} VM types>"

    @property
    def tenants(self) -> pd.Index:
        """The names of the tenants, in order of their first row."""
        return self.instance.tenants

    @property
    def requests(self) -> pd.DataFrame:
        """The requests as read, under the standard column names and without rows of zero length.

        A row with `replicas` is one row here, and that many consecutive requests in `price_assignments`.
        """
        return self._tables["requests"].frame[self._has_length].reset_index(drop=True)

    def read_tenant_column(self, header: str) -> pd.Series:
        """Read a column of the requests by tenant, such as `team`, whether or not a rule uses it.

        Parameters
        ----------
        header : str
            The column's header, in any letter case.

        Returns
        -------
        pandas.Series
            The first non-empty cell of each of `tenants`, as text, or "" if it has none.

        Raises
        ------
        InputError
            If the requests have no such column.
        """
        texts = read_any_column(self._tables["requests"], header)[self._has_length].replace("", None)
        requests = self.instance.request_arrays
        table_row = self.instance.source.table_row
        row = requests.source_index if table_row is None else table_row[requests.source_index]
        return texts.iloc[row].groupby(requests.tenant).first().fillna("").set_axis(self.tenants)

    @property
    def vm_types(self) -> pd.DataFrame:
        """The VM types as read, or as selected from the catalogue, under the standard column names."""
        return self._tables["vm_types"].frame.reset_index(drop=True)

    @property
    def offer(self) -> FilteredCatalogue | None:
        """The catalogue, or None without one. Its `types` table has the `reason` for each type's exclusion."""
        return self._catalogue

    def replace(self, **changes: object) -> "Placement":
        """Return a copy with other tables or keys.

        Parameters
        ----------
        **changes
            Scenario keys. A nested value such as `rules={"moves": "any"}` leaves the other rules as they are.

        Returns
        -------
        Placement
            The new problem.

        Raises
        ------
        InputError
            If the changed scenario is not valid.
        """
        values = self.settings.dump_for_replace(changes)
        values.update({name: table.frame for name, table in self._tables.items()})
        if changes.get("vm_types") is not None:
            values.pop("catalogue", None)
        elif changes.get("catalogue", self.offer) is not None:
            del values["vm_types"]  # The types are selected from the catalogue again.
            if self.offer:
                values["catalogue"]["file"] = self.offer.price_list
                if "catalogue" in self.settings.columns:
                    values["columns"]["catalogue"] = self.settings.columns["catalogue"]
        problem = Placement(**merge_values(values, changes))
        if "requests" not in changes:  # The new table has the same rows, so the unused columns stay readable.
            old_table = self._tables["requests"]
            new_table = problem._tables["requests"]
            problem._tables["requests"] = replace(
                new_table,
                frame=new_table.frame.set_axis(old_table.frame.index),
                unused_columns=tuple(header for header in old_table.unused_columns if header not in new_table),
                column_loader=old_table.column_loader,
            )
        return problem

    def read_plan(self, tables: Mapping[str, TableSource]) -> Plan:
        """Read a plan from its tables.

        Parameters
        ----------
        tables : mapping
            A path or a DataFrame for each of "vms" and "stays".

        Returns
        -------
        Plan
            The plan, which is not checked against the rules.

        Raises
        ------
        InputError
            If a table cannot be parsed.
        """
        return Plan.read(self.instance, tables, self.settings.format)

    def plan_of(self, assignment: ArrayLike, vm_types: ArrayLike) -> Plan:
        """Build the plan for one candidate of `price_assignments`.

        Parameters
        ----------
        assignment : array_like
            (requests,) A VM number for each row of `requests`.
        vm_types : array_like
            (vms,) The type of each VM number, by name or position.

        Returns
        -------
        Plan
            The plan, which is not checked against the rules.

        Raises
        ------
        InputError
            If the shapes do not match, or a type is unknown.
        """
        vm, vm_type = evaluator.validate_assignments(self.instance, assignment, vm_types)
        segments = Segments.from_requests(self.instance.request_arrays)
        return Plan.from_segments(self.instance, segments, vm[0], vm_type[0])

    def price_assignments(self, assignments: ArrayLike, vm_types: ArrayLike) -> Floats:
        """Price many candidate plans in one call. Each VM runs from its first request to its last.

        Parameters
        ----------
        assignments : array_like
            (candidates, requests) A VM number for each row of `requests`. Today's VMs have the first numbers.
        vm_types : array_like
            (vms,) or (candidates, vms) The type of each VM number, by name or position.

        Returns
        -------
        numpy.ndarray
            (candidates,) The costs, with infinity for a candidate that violates a rule.

        Raises
        ------
        InputError
            If the shapes do not match, or a type is unknown.
        """
        return evaluator.price_assignments(self.instance, assignments, vm_types)

    def evaluate(self, plan: Plan) -> Evaluation:
        """Check and price a plan.

        Parameters
        ----------
        plan : Plan
            A plan for this problem, or for another with the same names.

        Returns
        -------
        Evaluation
            The cost, metrics and rule violations.
        """
        return evaluator.evaluate(self._adopt_plan(plan))

    def compute_lower_bound(self) -> float:
        """Return a lower bound on the cost of every valid plan, without a solver."""
        return self.instance.compute_lower_bound()

    def find_infeasibility_causes(self) -> tuple[str, ...]:
        """Return the causes, found without a solver, that prove that no valid plan exists."""
        causes = self.instance.find_infeasibility_causes()
        if causes and self.offer:
            return (*causes, *suggest_excluded_types(self.instance, self.offer))
        return causes

    def _adopt_plan(self, plan: Plan) -> Plan:
        """Return `plan` with the indices and ticks of this problem."""
        if plan.instance is self.instance:
            return plan
        if plan.instance.source is self.instance.source:  # Only the commitment levels differ.
            return plan.with_instance(self.instance)
        return self.read_plan(plan.tables())

    def _with_levels(self, levels: Floats) -> "Placement":
        """Return a copy whose (commitments,) levels are fixed."""
        problem = copy(self)
        problem.instance = replace(self.instance, commitments=get_commitments(self.instance).with_levels(levels))
        return problem


def _check_table_keys(sources: Mapping[str, TableSource], settings: Settings, source_name: str) -> None:
    if settings.catalogue and "vm_types" in sources:
        message = "vm_types and [catalogue] both give the types."
        raise InputError(Fault(message, source_name, key="vm_types", remedy="Remove one."))
    required_names = ("requests",) if settings.catalogue else ("requests", "vm_types")
    faults = [
        Fault(f"the key {name!r} is missing.", source_name, key=name, remedy="Add it.")
        for name in required_names
        if name not in sources
    ]
    if faults:
        raise InputError(*faults)


def read_scenario(scenario: Scenario) -> Placement:
    """Return the problem that a scenario file describes."""
    source_name = str(scenario.path)
    if {"instance", "generate"} <= scenario.values.keys():
        message = "[instance] and [generate] both give the tables."
        raise InputError(Fault(message, source_name, key="instance", remedy="Remove one."))
    arguments = scenario.build_arguments(TABLE_NAMES, FAMILIES)
    if "instance" in arguments:
        benchmark = validate_settings(PublicInstance, arguments.pop("instance"), source_name, "instance.")
        arguments = merge_values(benchmark.build_arguments(scenario.path.parent), arguments)
    if isinstance(catalogue := arguments.get("catalogue"), dict):
        if isinstance(catalogue.get("file"), str):
            arguments["catalogue"] = catalogue | {"file": scenario.path.parent / catalogue["file"]}
        if "vm_types" not in scenario.values:
            arguments.pop("vm_types", None)  # The catalogue replaces the generated types.
    return Placement(source_name, **arguments)
