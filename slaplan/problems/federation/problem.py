"""The public class of the federation problem."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from slaplan.core.clock import SECONDS_PER_UNIT
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.problem import Evaluation
from slaplan.core.settings import validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.plan_input import PlanSource, coerce_plan
from slaplan.io.scenario import Scenario, merge_values
from slaplan.io.tables import TableSource
from slaplan.problems.federation.accounts import AccountTotals, compute_accounts
from slaplan.problems.federation.bounds import compute_pooled_bound
from slaplan.problems.federation.evaluator import evaluate_plan
from slaplan.problems.federation.generators import FAMILIES
from slaplan.problems.federation.instance import Instance
from slaplan.problems.federation.plan import PLAN_TABLES, Plan, read_plan
from slaplan.problems.federation.readers.columns import TABLE_COLUMNS
from slaplan.problems.federation.readers.scenario import build_instance, read_scenario_tables
from slaplan.problems.federation.readers.sources import LoadedUsage, load_usage, select_period
from slaplan.problems.federation.settings import Settings
from slaplan.problems.federation.stays import build_stays
from slaplan.problems.federation.usage import Usage

TABLE_NAMES = tuple(TABLE_COLUMNS)


class Federation(Instance):
    """A validated, immutable federation problem.

    Amounts are integer thousandths of a GHz or GB, and prices are per tick.

    Parameters
    ----------
    **values
        The keys of a scenario file. `providers`, `hosts`, `categories`, `terms`, `vms` and `usage` are DataFrames or
        paths, and `usage` may also be a `Usage`.

    Attributes
    ----------
    settings : Settings
        The scenario's keys other than its tables.
    providers : Providers
        The providers with their strategies and bids.
    centres : Centres
        The data centres.
    hosts : Hosts
        The hosts with their capacities and prices.
    vms : Vms
        The VMs with the terms of their SLA categories.
    terms : Terms
        The outsourcing terms between providers.
    usage : Usage
        The use of each VM in each planned tick.
    notes : tuple of str
        Messages about how the input was read.

    Raises
    ------
    InputError
        If a key or a table is invalid.
    """

    kind: ClassVar[str] = "federation"
    plan_tables: ClassVar[tuple[str, ...]] = PLAN_TABLES
    summary_columns: ClassVar[tuple[str, ...]] = ("profit", "penalties", "outsourcing_paid", "migrations")

    def __init__(
        self, _source_name: str = "Federation", _previous: LoadedUsage | None = None, /, **values: object
    ) -> None:
        previous = _previous or LoadedUsage()
        sources: SettingValues = {name: value for name in TABLE_NAMES if (value := values.pop(name, None)) is not None}
        settings = validate_settings(Settings, values, _source_name, extra_known_keys=TABLE_NAMES)
        usage_source = sources.get("usage")
        usage_arrays = usage_source if isinstance(usage_source, Usage) else None
        if usage_arrays or previous.usage:
            sources.pop("usage", None)
        tables = read_scenario_tables(sources, settings, previous.usage is not None, _source_name)
        table_notes = [note for table in tables.values() for note in table.notes]
        try:
            loaded, tables["vms"] = load_usage(tables, usage_arrays, previous, settings, _source_name)
            assert loaded.usage is not None
            usage = select_period(loaded.usage, settings, _source_name)
        except MemoryError:
            fault = Fault("the usage does not fit in memory.", _source_name, remedy="Give fewer VMs or ticks.")
            raise InputError(fault) from None
        instance = build_instance(tables, usage, settings, _source_name)
        super().__init__(
            settings, instance.providers, instance.centres, instance.hosts, instance.vms, instance.terms, usage
        )
        if usage_arrays and not settings.traces:
            # The edited arrays replace the original ones, which halves the memory use.
            usage_source = loaded.usage
            loaded = dataclasses.replace(loaded, usage_changes=())
        self.notes: tuple[str, ...] = (*table_notes, *usage.notes)
        self._tables = {name: table.frame for name, table in tables.items() if name != "usage"}
        self._loaded = loaded
        # `replace` reads this source again if a key changes the resampling.
        self._usage_source = usage_source.copy(deep=False) if isinstance(usage_source, pd.DataFrame) else usage_source

    def __repr__(self) -> str:
        sizes = f"{len(self.hosts.name):,} hosts, {len(self.usage.names):,} VMs, {self.ticks:,} ticks"
        return f"<Federation: {len(self.providers.name)} providers, {sizes}>"

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the scenario's tables.

        Parameters
        ----------
        name : str
            "providers", "hosts", "categories", "terms", "vms" or "usage".

        Returns
        -------
        DataFrame
            The table with its edits applied, under the standard column names.

        Raises
        ------
        InputError
            If the scenario has no such table.
        """
        if name == "usage" and (usage := self._loaded.usage):
            return usage.to_frame(self.settings.tick_seconds / SECONDS_PER_UNIT[self.settings.time_unit])
        if name not in self._tables:
            remedy = suggest_name(name, [*self._tables, "usage"])
            raise InputError(Fault(f"This scenario has no table {name!r}.", remedy=remedy))
        return self._tables[name].reset_index(drop=True)

    def replace(self, **changes: object) -> "Federation":
        """Return a copy with other tables or values.

        Parameters
        ----------
        **changes
            Scenario keys, such as `triggers={"urgent": 0.95}`. New `edits` apply after the previous ones, which
            remain in effect for each table or trace that is not replaced.

        Returns
        -------
        Federation
            The copy, in which all other keys are unchanged.

        Raises
        ------
        InputError
            If a key or a table is invalid.
        """
        values = self.settings.dump_for_replace(changes)
        if "usage" in self.settings.columns and "usage" not in changes:
            values["columns"]["usage"] = self.settings.columns["usage"]
        elif isinstance(changes.get("usage"), Usage):
            values["columns"].pop("usage", None)
        vms = self._tables["vms"]
        assert self._loaded.generated_rows is not None
        listed_vms = vms[~vms["vm"].isin(self._loaded.generated_rows["vm"])]
        tables = self._tables | {"vms": listed_vms if len(listed_vms) else None, "usage": self._usage_source}
        previous = self._loaded.invalidate_keys(changes.keys())
        return Federation("Federation", previous, **merge_values(values | tables, changes))

    def read_plan(self, tables: Mapping[str, TableSource]) -> Plan:
        """Read a plan.

        Parameters
        ----------
        tables : mapping of str to path or DataFrame
            The tables "placement" and "migrations".

        Returns
        -------
        Plan
            The plan, whose constraints have not been checked yet.

        Raises
        ------
        InputError
            If a table cannot be read.
        """
        return read_plan(self, tables)

    def evaluate(self, plan: Plan) -> Evaluation:
        """Validate a plan and price it for the scenario's `account`.

        Parameters
        ----------
        plan : Plan
            A plan for this problem, or for one with the same names of VMs and hosts.

        Returns
        -------
        Evaluation
            The cost, breakdown and metrics, or the violated constraints.
        """
        return evaluate_plan(self._rebind_plan(plan))

    def accounts(self, plan: PlanSource) -> pd.DataFrame:
        """Return the line items of a plan as a table.

        Parameters
        ----------
        plan : Plan, path or dict of DataFrame
            A valid plan.

        Returns
        -------
        DataFrame
            A row for each data centre, each provider and the federation, distinguished by the column `level`.

        Raises
        ------
        InputError
            If the plan is invalid.
        """
        return self.compute_account_totals(plan).to_frame()

    def compute_account_totals(self, plan: PlanSource) -> AccountTotals:
        """Return the line items and host loads of a plan as arrays.

        Parameters
        ----------
        plan : Plan, path or dict of DataFrame
            A valid plan.

        Returns
        -------
        AccountTotals
            The result of replaying the plan.

        Raises
        ------
        InputError
            If the plan is invalid.
        """
        stays, violations = build_stays(self._rebind_plan(coerce_plan(self, plan)))
        if stays is None:
            raise InputError(*(f"The plan is not valid: {violation}." for violation in violations))
        return compute_accounts(self, stays)

    def _rebind_plan(self, plan: Plan) -> Plan:
        """Return `plan` with indices that refer to this problem."""
        return plan if plan.problem is self else self.read_plan(plan.tables())

    def compute_lower_bound(self) -> float:
        """Return a lower bound on the cost of every valid plan.

        Returns
        -------
        float
            The optimum of the relaxation in which migrations are free and hosts pool their capacity.
        """
        return self._lower_bound

    @cached_property
    def _lower_bound(self) -> float:
        return compute_pooled_bound(self)

    def find_infeasibility_causes(self) -> tuple[str, ...]:
        """Find the providers whose VMs cannot run on any host.

        Returns
        -------
        tuple of str
            A message for each such provider. It is empty if a valid plan exists.
        """
        owners = np.unique(self.vms.owner[self.lives.vm])
        return tuple(
            f"provider {name!r} has VMs, but no hosts and no terms with a seller that has any"
            for name in self.providers.name[owners[~self.may_host[owners].any(axis=1)]]
        )


def read_scenario(scenario: Scenario) -> Federation:
    """Build the problem from a parsed scenario file, resolving trace directories relative to that file."""

    def resolve_directory(trace: object) -> object:
        if isinstance(trace, dict) and isinstance(trace.get("folder"), str):
            return trace | {"folder": scenario.path.parent / trace["folder"]}
        return trace

    values = scenario.build_arguments(TABLE_NAMES, FAMILIES)
    if isinstance(values.get("traces"), list):
        values["traces"] = [resolve_directory(trace) for trace in values["traces"]]
    return Federation(str(scenario.path), **values)
