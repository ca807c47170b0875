"""The public `Reservation` class."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Evaluation
from slaplan.io.scenario import Scenario, merge_values
from slaplan.io.tables import TableSource
from slaplan.problems.reservation import arguments, bounds
from slaplan.problems.reservation.conflicts import analyze_conflict
from slaplan.problems.reservation.evaluator import evaluate_limits
from slaplan.problems.reservation.generators import FAMILIES
from slaplan.problems.reservation.instance import POISSON_NOTE, Instance
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.poisson_estimate import compute_poisson_limits
from slaplan.problems.reservation.pool_evaluator import evaluate_queue, evaluate_replay
from slaplan.problems.reservation.readers.scenario import read_instance

TABLE_NAMES = ("classes", "log")
CONFLICT_TIMEOUT_SECONDS = 1.0


class Reservation(Instance):
    """A validated, immutable reservation problem.

    Parameters
    ----------
    classes
        The table of classes, as a DataFrame or a path.
    log
        The jobs to replay, as a DataFrame, or the path of a table or an SWF file. Without it, arrivals are Poisson.
    **values
        The other keys of a scenario file, as in `Reservation(classes=..., service_time=2, servers=400)`.

    Attributes
    ----------
    names
        The names of the classes, in table order.
    arrival_rate, service_time, max_rejection, rejection_cost
        Read-only (classes,) arrays of the table's columns. A class without a target has a `max_rejection` of 1.
    max_wait_seconds
        The (classes,) wait targets, with NaN for a class without one.
    server_price, servers, buffer, exclusive
        The values of the scenario keys.
    settings
        The validated scenario keys other than the table.
    notes
        Messages about how the input was read, and about the model's assumptions.

    Raises
    ------
    InputError
        If a key or a cell is missing or invalid, or the problem exceeds a size limit.
    """

    kind: ClassVar[str] = "reservation"
    plan_tables: ClassVar[tuple[str, ...]] = ("limits",)
    summary_columns: ClassVar[tuple[str, ...]] = ("servers", "rejections", "utilisation", "servers_if_partitioned")

    def __init__(
        self,
        _source: str = "Reservation",
        /,
        classes: TableSource | None = None,
        log: TableSource | None = None,
        **values: object,
    ) -> None:
        settings, tables, instance = read_instance(_source, classes, log, values)
        super().__init__(**{field.name: vars(instance)[field.name] for field in fields(instance)})
        self.settings = settings
        self.names: tuple[str, ...] = tuple(tables["classes"].frame["class"])
        self.notes: tuple[str, ...] = tuple(note for table in tables.values() for note in table.notes)
        if log is None:
            self.notes += (POISSON_NOTE.format("rejections" if self.waits is None else "long waits"),)
        self._table = tables["classes"]
        self._frames = {name: table.frame for name, table in tables.items()}

    def __repr__(self) -> str:
        return f"<Reservation: {len(self.names)} classes, {self.load.sum():,.6g} erlangs>"

    @property
    def classes(self) -> pd.DataFrame:
        """The classes table as read, with the standard column names."""
        return self._table.frame.reset_index(drop=True)

    def replace(self, **changes: object) -> "Reservation":
        """Return a copy with other tables or other values.

        Parameters
        ----------
        **changes
            Scenario keys, such as `servers=400` or `edits={"classes.arrival_rate": "+30%"}`.

        Returns
        -------
        Reservation
            The new problem.

        Raises
        ------
        InputError
            If a change is invalid or has no effect.
        """
        values = self.settings.dump_for_replace(changes)
        if "class_by" in changes and "log" not in changes:
            raise InputError(Fault("class_by applies when the log is read.", key="class_by", remedy="Pass log too."))
        copy = Reservation(**merge_values(values | self._frames, changes))
        if "service_time" in changes:
            copy._check_service_time_is_used("Reservation")
        return copy

    def _check_service_time_is_used(self, source: str) -> None:
        """Refuse a change of the key `service_time` that reaches no class."""
        has_edits = any(key.partition(".")[0] == "classes" for key in self.settings.edits)  # these may fill the column
        if not has_edits and not np.isnan(self._table.get_values("service_time")).any():
            message = f"the key service_time has no effect, as each class has its own in {self._table.source_name}."
            remedy = "Set classes.service_time instead, as in classes.service_time=+20%."
            raise InputError(Fault(message, source, key="service_time", remedy=remedy))

    def read_plan(self, tables: Mapping[str, TableSource]) -> Plan:
        """Build a plan from its table.

        Parameters
        ----------
        tables
            A path or a DataFrame under the key `limits`.

        Returns
        -------
        Plan
            The plan, which has not been validated.

        Raises
        ------
        InputError
            If the table or a cell is malformed.
        """
        return Plan.from_tables(tables, self.settings.format)

    def plan_of(self, limits: ArrayLike) -> Plan:
        """Build a plan from an array of limits.

        Parameters
        ----------
        limits
            One limit for each class, in table order.

        Returns
        -------
        Plan
            The plan, whose targets have not been checked.

        Raises
        ------
        InputError
            If `limits` is not one non-negative integer for each class.
        """
        validated = self._validate_limits(limits)
        if validated.size != len(self.names):
            message = f"limits has the shape {validated.shape}."
            raise InputError(Fault(message, key="limits", remedy="A plan has one limit for each class."))
        return Plan(dict(zip(self.names, validated.reshape(-1).tolist(), strict=True)))

    def get_limits(self, plan: Plan) -> tuple[int, ...]:
        """Return the limits of a valid `plan` in table order, whatever the order in the plan."""
        return tuple(int(plan.limits[name]) for name in self.names)

    def price_limits(self, limits: ArrayLike) -> Floats:
        """Compute the costs of many candidate plans in one call.

        Parameters
        ----------
        limits
            An array of shape (..., classes).

        Returns
        -------
        numpy.ndarray
            The costs, of shape (...). An invalid candidate costs infinity.

        Raises
        ------
        InputError
            If a limit is not a non-negative integer, or the last axis is not the class.
        """
        validated = self._validate_limits(limits)
        rows = validated.reshape(-1, len(self.names))
        if not self.is_poisson_loss:
            evaluations = (self.evaluate(self.plan_of(row)) for row in rows)
            costs = [evaluation.cost if evaluation.valid else np.inf for evaluation in evaluations]
            return np.array(costs, dtype=float).reshape(validated.shape[:-1])
        cost = self.compute_cost(rows, self.compute_rejection(rows))
        if self.servers is not None:
            cost[rows.max(axis=1) != self.servers] = np.inf
        return cost.reshape(validated.shape[:-1])

    def _validate_limits(self, limits: ArrayLike) -> np.ndarray:
        validated = arguments.validate_arguments(limits=limits)["limits"]
        if validated.shape[-1:] != (len(self.names),):
            remedy = f"Give one for each of the {len(self.names)} classes."
            raise InputError(Fault(f"limits has the shape {validated.shape}.", key="limits", remedy=remedy))
        return validated

    def evaluate(self, plan: Plan) -> Evaluation:
        """Validate and price a plan.

        Parameters
        ----------
        plan
            A limit for each class.

        Returns
        -------
        Evaluation
            The cost, its components, the metrics and the missed targets.

        Raises
        ------
        InputError
            If `plan` is not a reservation plan, or exceeds the size limit of the problem's variant.
        """
        if not isinstance(plan, Plan):
            raise InputError(Fault("That is not a reservation plan.", remedy="Make one with problem.plan_of(limits)."))
        if faults := plan.find_faults(self.names):
            return Evaluation(None, faults=tuple(faults))
        limits = np.array(self.get_limits(plan), np.int64)
        if self.log is not None:
            return evaluate_replay(self, self.log, self.names, limits, int(self.poisson_limits.max()))
        if self.waits is not None:
            return evaluate_queue(self, self.names, limits)
        return evaluate_limits(self, self.names, limits, self.servers_if_partitioned)

    @cached_property
    def poisson_limits(self) -> Ints:
        """The (classes,) limits that the Poisson model gives for the log's loads."""
        return compute_poisson_limits(self)

    @cached_property
    def servers_if_partitioned(self) -> int:
        """The servers that the targets would need with a separate pool for each class."""
        return bounds.compute_partitioned_servers(self)

    def compute_lower_bound(self) -> float:
        """Return a lower bound on the cost, from Erlang's loss formula for groups of classes."""
        return bounds.compute_lower_bound(self)

    def explain_infeasibility(self, budget: Budget) -> tuple[str, ...]:
        """Return why the fixed servers cannot meet the targets. It searches only the birth-death chain."""
        if self.servers is not None and not self.is_poisson_loss and self.servers < self.min_servers:
            subject = "the wait targets" if self.log is None else "the largest jobs that must start"
            return (f"{subject} need {self.min_servers:,} servers, and the scenario fixes {self.servers:,}",)
        if self.servers is None or not self.is_birth_death:
            return ()
        search = self.build_limit_search(budget)
        if (conflict := analyze_conflict(search, self.servers)) is None:
            return ()
        required_servers = max(search.find_min_server_limits())
        return (*conflict.format_messages(self.names), f"the targets as given need {required_servers:,} servers")

    def find_infeasibility_causes(self) -> tuple[str, ...]:
        """Return `explain_infeasibility` if it finishes quickly. Otherwise a method finds the causes."""
        try:
            return self.explain_infeasibility(Budget().allocate_fraction(1, max_seconds=CONFLICT_TIMEOUT_SECONDS))
        except TimeLimitExceeded:
            return ()


def read_scenario(scenario: Scenario) -> Reservation:
    """Build the problem that a scenario file and its overrides describe."""
    problem = Reservation(str(scenario.path), **scenario.build_arguments(TABLE_NAMES, FAMILIES))
    if "service_time" in scenario.overridden_keys:
        problem._check_service_time_is_used(str(scenario.path))
    return problem
