"""The methods of `Placement` that describe a plan: what to buy, move and stop, and where the money goes."""

from abc import ABC, abstractmethod

import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.io.tables import Table
from slaplan.problems.placement import cost_attribution, node_pools, shopping
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.migration.steps import BlockedMigration, Migration, plan_migration
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.readers.catalogue import FilteredCatalogue

NAMESPACE = "namespace"


class PlanReports(ABC):
    """The base class that gives `Placement` its reporting methods."""

    instance: Instance
    _tables: dict[str, Table]
    _catalogue: FilteredCatalogue | None
    _last_migration: tuple[Plan, Migration | BlockedMigration] | None = None  # several reports show it
    _last_cost: tuple[Plan, float] | None = None  # several tables of one result need it

    @abstractmethod
    def read_tenant_column(self, header: str) -> pd.Series:
        """Return the first non-empty cell of each tenant in a column of the requests."""

    @abstractmethod
    def _adopt_plan(self, plan: Plan) -> Plan:
        """Return `plan` with the indices and ticks of this problem."""

    def shopping_list(self, plan: Plan) -> pd.DataFrame:
        """Count the VMs to keep, launch and stop.

        Parameters
        ----------
        plan : Plan
            A valid plan.

        Returns
        -------
        pandas.DataFrame
            A row for each type in the plan or in today's fleet, the most expensive first, with `type`, its capacities,
            `price`, `today`, `keep`, `launch`, `stop`, `hours` and `cost`. The cost excludes moves and penalties.
        """
        return shopping.build_shopping_list(self._adopt_plan(plan))

    def moves(self, plan: Plan) -> pd.DataFrame:
        """List the moves.

        Parameters
        ----------
        plan : Plan
            A valid plan.

        Returns
        -------
        pandas.DataFrame
            A row for each move in order of time, with `tenant`, `time`, `from_vm`, `from_type`, `to_vm` and `to_type`.
        """
        return shopping.build_move_table(self._adopt_plan(plan))

    def stops(self, plan: Plan) -> pd.DataFrame:
        """List the VMs of today's fleet that a plan does not keep.

        Parameters
        ----------
        plan : Plan
            A valid plan.

        Returns
        -------
        pandas.DataFrame
            A row for each such VM, with `vm`, `type`, `price` and the number of `tenants` that leave it.
        """
        return shopping.build_stop_table(self._adopt_plan(plan))

    def plan_migration(self, plan: Plan) -> Migration:
        """Order the launches, moves and stops that lead from today's fleet to a snapshot's plan into waves.

        Parameters
        ----------
        plan : Plan
            A valid plan.

        Returns
        -------
        Migration

        Raises
        ------
        InputError
            If the scenario is not a snapshot, the plan is invalid, or no order is found that keeps the quotas and
            `max_skew`. The remedy then gives overrides under which there is one.
        """
        migration = self.find_migration(plan)
        if isinstance(migration, BlockedMigration):
            raise InputError(migration.build_fault())
        return migration

    def find_migration(self, plan: Plan) -> Migration | BlockedMigration:
        """Return what `plan_migration` returns or, if no order is found, the overrides under which there is one.

        Parameters
        ----------
        plan : Plan
            A valid plan of a snapshot.

        Returns
        -------
        Migration or BlockedMigration
        """
        if not self.instance.is_snapshot:
            message = "Only a snapshot has a migration, and this scenario's requests start or end at several times."
            raise InputError(Fault(message, remedy="Use moves(plan), which lists each move with its time."))
        plan = self._adopt_plan(plan)
        if self._last_migration is None or self._last_migration[0] is not plan:
            if faults := self.instance.evaluate(plan).faults:
                raise InputError(Fault(f"The plan is invalid: {faults[0]}.", remedy="Give a valid plan."))
            self._last_migration = (plan, plan_migration(plan))
        return self._last_migration[1]

    def node_pools(self, plan: Plan) -> pd.DataFrame:
        """Count the VMs of a snapshot's plan, as in `node_pools.csv`.

        Parameters
        ----------
        plan : Plan
            A valid plan.

        Returns
        -------
        pandas.DataFrame
            A row for each offering in the plan, with `type`, `zone`, `market` and `count`.

        Raises
        ------
        InputError
            If the scenario is not a snapshot, or the plan is invalid.
        """
        return node_pools.build_node_pool_table(self._price_snapshot_plan(plan)[0])

    def format_karpenter_manifest(self, plan: Plan) -> str:
        """Write a snapshot's plan as Karpenter `NodePool` objects, as in `karpenter.yaml`.

        Parameters
        ----------
        plan : Plan
            A valid plan.

        Returns
        -------
        str
            A YAML stream with a document for each row of `node_pools` that takes new pods.

        Raises
        ------
        InputError
            If the scenario is not a snapshot, or the plan is invalid.
        """
        speed = self._catalogue.keys.speed if self._catalogue else {}
        return node_pools.format_karpenter_manifest(self._price_snapshot_plan(plan)[0], speed)

    def decompose_saving(self, plan: Plan) -> pd.Series:
        """Split the saving of a snapshot's plan against today's fleet by cause.

        Parameters
        ----------
        plan : Plan
            A valid plan.

        Returns
        -------
        pandas.Series
            The amounts `packing`, `family`, `spot` and `one-time costs`, whose sum is the metric `saving`.

        Raises
        ------
        InputError
            If the scenario is not a snapshot with `today`, or the plan is invalid.
        """
        if not len(self.instance.initial_fleet):
            raise InputError(Fault("A saving requires today's fleet.", key="today", remedy="Add that table."))
        return cost_attribution.decompose_saving(*self._price_snapshot_plan(plan))

    def allocate_cost(self, plan: Plan, by: str) -> pd.DataFrame:
        """Split the cost of a snapshot's plan by a column of the requests.

        Parameters
        ----------
        plan : Plan
            A valid plan.
        by : str
            A header such as "team". Without such a column, "namespace" is the prefix of names like `NAMESPACE/POD`.

        Returns
        -------
        pandas.DataFrame
            Indexed by the column's values, with `tenants`, `used`, `idle` and their sum `cost`, which adds up to the
            plan's cost. With today's fleet it also has `today` and `saved`.

        Raises
        ------
        InputError
            If the scenario is not a snapshot, the column is missing, or the plan is invalid.
        """
        return cost_attribution.allocate_cost(*self._price_snapshot_plan(plan), self._read_cost_column(by).rename(by))

    def list_cost_columns(self) -> list[str]:
        """List the columns by which the report splits the cost.

        Returns
        -------
        list of str
            The unused columns of the requests, and "namespace", that have 2 to 1,000 distinct values. A column is
            omitted if it holds fractions, or more than 40 values of which none repeats.
        """
        headers = list(self._tables["requests"].unused_columns)
        if NAMESPACE not in map(str.lower, headers) and self.instance.tenants.str.contains("/", regex=False).any():
            headers.append(NAMESPACE)
        return [header for header in headers if cost_attribution.is_categorical(self._read_cost_column(header))]

    def _read_cost_column(self, header: str) -> pd.Series:
        try:
            return self.read_tenant_column(header)
        except InputError:
            if header.lower() != NAMESPACE:
                raise
        return self.instance.tenants.to_series().str.extract("^([^/]*)/", expand=False).fillna("")

    def _price_snapshot_plan(self, plan: Plan) -> tuple[Plan, float]:
        """Return the adopted `plan` and its cost, or raise `InputError` unless it is a valid plan of a snapshot."""
        if not self.instance.is_snapshot:
            message = "This requires a snapshot, and the scenario's requests start or end at several times."
            raise InputError(Fault(message, remedy="Use shopping_list(plan), which has the hours and cost by type."))
        plan = self._adopt_plan(plan)
        if self._last_cost is None or self._last_cost[0] is not plan:
            evaluation = self.instance.evaluate(plan)
            if evaluation.faults:
                raise InputError(Fault(f"The plan is invalid: {evaluation.faults[0]}.", remedy="Give a valid plan."))
            self._last_cost = (plan, evaluation.cost or 0.0)
        return self._last_cost
