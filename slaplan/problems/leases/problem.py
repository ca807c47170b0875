"""The public `Leases` class."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Evaluation
from slaplan.core.settings import validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.scenario import Scenario, merge_values
from slaplan.io.swf import is_swf_path
from slaplan.io.tables import TableSource
from slaplan.problems.leases.bounds import compute_standalone_bound
from slaplan.problems.leases.evaluator import compute_costs, evaluate_plan
from slaplan.problems.leases.generators import FAMILIES
from slaplan.problems.leases.instance import Instance
from slaplan.problems.leases.offers import Configurations, Offers, build_offers
from slaplan.problems.leases.plan import UNPROFITABLE_REASON, Plan, Sla
from slaplan.problems.leases.readers.columns import TABLES
from slaplan.problems.leases.readers.plan import read_plan
from slaplan.problems.leases.readers.scenario import InferredSizes, read_instance
from slaplan.problems.leases.refusals import find_unservable_leases
from slaplan.problems.leases.settings import Settings

TABLE_NAMES = tuple(TABLES)
_REQUIRED_TABLES = ("nodes", "leases")
_REPLACE_SOURCE = "replace"
_UNUSED_SWF_MESSAGE = "the keys of swf have no effect, as leases is not a file named .swf or .swf.gz."


class Leases(Instance):
    """A validated, immutable leases problem.

    Parameters
    ----------
    **values
        The keys of a scenario file, with a DataFrame or a path for each table, as in
        `Leases(nodes=..., leases=..., monitoring={"policy": "actc"})`.

    Attributes
    ----------
    settings
        The validated scenario keys other than the tables.
    notes
        Messages about how the input was read.
    unservable
        The reason why no site can serve a lease, by its zero-based row.

    Raises
    ------
    InputError
        If a key, a table or a cell is missing or invalid.
    """

    kind: ClassVar[str] = "leases"
    plan_tables: ClassVar[tuple[str, ...]] = ("slas", "grants")
    summary_columns: ClassVar[tuple[str, ...]] = ("penalty", "refused", "conceded", "success_share", "forwarded")

    def __init__(
        self, _source: str = "Leases", _inferred_sizes: InferredSizes | None = None, /, **values: object
    ) -> None:
        arguments: SettingValues = dict(values)
        sources = {name: source for name in TABLES if (source := arguments.pop(name, None)) is not None}
        settings = validate_settings(Settings, arguments, _source, extra_known_keys=TABLES)
        for name in _REQUIRED_TABLES:
            if name not in sources:
                raise InputError(Fault(f"the key {name!r} is missing.", _source, key=name, remedy="Add it."))
        parsed = read_instance(sources, settings, _inferred_sizes or {})
        super().__init__(rules=settings.rules, monitoring=settings.monitoring, **parsed.fields)
        self.settings = settings
        self.unservable = find_unservable_leases(self)
        self._tables = parsed.tables
        self._inferred_sizes = parsed.inferred_sizes
        self._offers: Offers | None = None

        notes = parsed.notes
        if "swf" in arguments and not is_swf_path(sources["leases"]) and _source != _REPLACE_SOURCE:
            notes.append(f"{_source}: {_UNUSED_SWF_MESSAGE}")
        if self.unservable:
            first_lease = min(self.unservable)
            notes.append(
                f"No site can ever serve {len(self.unservable):,} of the leases, so every plan refuses them. "
                f"The first is {self.requests.name[first_lease]!r}: {self.unservable[first_lease]}."
            )
        self.notes = tuple(notes)

    def __repr__(self) -> str:
        return f"<Leases: {len(self.requests):,} leases, {len(self.fleet):,} nodes, {len(self.site_names):,} sites>"

    @property
    def leases(self) -> pd.DataFrame:
        """The leases table as read, with the standard column names."""
        return self._tables["leases"].frame.reset_index(drop=True)

    @property
    def nodes(self) -> pd.DataFrame:
        """The nodes table as read, with the standard column names."""
        return self._tables["nodes"].frame.reset_index(drop=True)

    @cached_property
    def configurations(self) -> Configurations:
        """The combinations of a node speed, a memory size and a machine count that can serve each lease."""
        return Configurations(self, self.unservable)

    @property
    def offers(self) -> Offers:
        """The offers of all leases, built without a time limit."""
        return self.get_offers(Budget())

    def get_offers(self, budget: Budget) -> Offers:
        """Return the offers of all leases. The first call builds them within `budget`, in seconds for 1e6 leases."""
        if self._offers is None:
            self._offers = build_offers(self, self.configurations, np.arange(len(self.requests)), budget)
        return self._offers

    def replace(self, **changes: object) -> "Leases":
        """Return a copy with other tables or values.

        Parameters
        ----------
        **changes
            Scenario keys. Sections are merged, so `rules={"max_hops": 0}` keeps the other rules. `edits` and
            `arrival_rate` apply to the current tables, so repeated changes multiply.

        Returns
        -------
        Leases
            The new problem.

        Raises
        ------
        InputError
            If a change is invalid, or if `swf` is given without a job log in `leases`.
        """
        if "swf" in changes and not is_swf_path(changes.get("leases")):
            message = "The keys of swf apply while a log is read."
            raise InputError(Fault(message, key="swf", remedy="Give the log again, as leases=..."))
        tables = {name: table.frame for name, table in self._tables.items()}
        values = self.settings.dump_for_replace(changes)
        values.pop("arrival_rate", None)  # like an edit, it has already been applied to the table
        inferred_sizes = None if "leases" in changes else self._inferred_sizes
        return Leases(_REPLACE_SOURCE, inferred_sizes, **merge_values(values | tables, changes))

    def read_plan(self, tables: Mapping[str, TableSource]) -> Plan:
        """Build a plan from its tables.

        Parameters
        ----------
        tables
            A path or a DataFrame for each of `slas` and `grants`.

        Returns
        -------
        Plan
            The plan, which has not been validated.

        Raises
        ------
        InputError
            If a table or a cell is malformed.
        """
        return read_plan(self, tables, self.settings.format)

    def build_plan(
        self,
        slas: Mapping[int, Sla],
        default_reason: str = UNPROFITABLE_REASON,
        reasons: Mapping[int, str] | None = None,
    ) -> Plan:
        """Build the plan that serves `slas` and refuses each other lease for its `reasons` or `default_reason`."""
        return Plan.from_slas(self, slas, dict(reasons or {}) | self.unservable, default_reason)

    def evaluate(self, plan: Plan) -> Evaluation:
        """Validate and price a plan.

        Parameters
        ----------
        plan
            A plan of this problem, or of another with the same names.

        Returns
        -------
        Evaluation
            The cost, its components, the metrics and the violated rules.
        """
        return evaluate_plan(self.rebind_plan(plan), self.unservable)

    def statement(self, plan: Plan) -> pd.DataFrame:
        """List the SLA and the cost of each lease.

        Parameters
        ----------
        plan
            A plan of this problem, or of another with the same names.

        Returns
        -------
        pandas.DataFrame
            The columns of `plan.slas`, a column such as `cost_wait` for each cost component, and their sum `cost`.
        """
        plan = self.rebind_plan(plan)
        costs = pd.DataFrame(compute_costs(plan)).add_prefix("cost_")
        return plan.slas.join(costs).assign(cost=costs.sum(axis=1))

    def compute_lower_bound(self) -> float:
        """Return the sum of the costs that the leases would have if each were the only lease."""
        return compute_standalone_bound(self, self.configurations)

    def find_infeasibility_causes(self) -> tuple[str, ...]:
        """Return no causes, since refusing every lease is always a valid plan."""
        return ()

    def rebind_plan(self, plan: Plan) -> Plan:
        """Return `plan`, which may belong to another problem with the same names, with this problem's indices."""
        return plan if plan.problem is self else self.read_plan(plan.tables())


def read_scenario(scenario: Scenario) -> Leases:
    """Build the problem that a scenario file and its overrides describe."""
    values = scenario.build_arguments(TABLE_NAMES, FAMILIES)
    if "swf" in scenario.overridden_keys and not is_swf_path(values.get("leases")):
        remedy = "Change the table's columns instead, as in leases.payment=+10%."
        raise InputError(Fault(_UNUSED_SWF_MESSAGE, str(scenario.path), key="swf", remedy=remedy))
    return Leases(str(scenario.path), **values)
