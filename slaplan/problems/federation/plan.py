"""A federation plan: each VM's initial host and its migrations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.io.tables import Column, TableSource, read_plan_tables
from slaplan.problems.federation.instance import Instance

PLAN_TABLES = ("placement", "migrations")
COLUMNS = (
    Column("tick", "whole"),
    Column("vm", "text"),
    Column("host", "text"),
    Column("auction", "flag", optional=True, nullable=True),
)
MAX_TICK = 2**31  # larger ticks are clipped to it, so that they fit an integer and stay outside the period


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Assignments of VMs to hosts. Each applies from its tick until the VM migrates or ends.

    Build a plan with `Plan.of`. The properties `placement` and `migrations` give it as tables.

    Attributes
    ----------
    problem : Instance
        The problem to which the indices refer.
    tick, vm, host : ndarray
        The tick, VM index and host index of each assignment.
    auction : ndarray
        Whether the host's provider won the VM in an auction.
    is_migration : ndarray
        Whether the assignment is a migration rather than the placement of a VM that starts.
    vm_names, host_names : pandas.Index
        The names by index. Names that a plan's tables use and the problem lacks follow the problem's names.
    """

    problem: Instance
    tick: Ints
    vm: Ints
    host: Ints
    auction: Bools
    is_migration: Bools
    vm_names: pd.Index
    host_names: pd.Index

    def __repr__(self) -> str:
        return f"<Plan: {(~self.is_migration).sum():,} placements, {self.is_migration.sum():,} migrations>"

    @classmethod
    def of(cls, problem: Instance, rows: Sequence[Sequence[int]] | Ints) -> "Plan":
        """Build a plan from rows of indices.

        Parameters
        ----------
        problem : Federation
            The problem to which the indices refer.
        rows : array_like
            Rows of (tick, VM index, host index, auction flag), with indices from 0.

        Returns
        -------
        Plan
            The plan, whose constraints have not been checked yet.

        Raises
        ------
        InputError
            If a row does not consist of four integers within their ranges.
        """
        upper_bounds = problem.ticks, len(problem.usage.names), len(problem.hosts.name), 2
        try:
            values = np.asarray(rows, dtype=float).reshape(len(rows), 4)
        except (TypeError, ValueError):
            remedy = "Give each row as (tick, VM index, host index, auction flag)."
            raise InputError(Fault("rows must have four numbers each.", "Plan.of", key="rows", remedy=remedy)) from None
        is_valid = ((values >= 0) & (values < upper_bounds) & (values == values.round())).all(axis=1)
        if not is_valid.all():
            row = int(is_valid.argmin())
            message = f"{values[row].tolist()} is not a valid tick, VM index, host index and auction flag."
            remedy = f"Give integers that are at least 0 and below {upper_bounds}."
            raise InputError(Fault(message, "Plan.of", row, key="rows", remedy=remedy))
        tick, vm, host, auction = values.astype(np.int64).T
        is_migration = (tick > 0) & problem.usage.live[vm, tick - 1]
        return cls(problem, tick, vm, host, auction > 0, is_migration, problem.usage.names, problem.hosts.name)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        names = {"vm": self.vm_names[self.vm], "host": self.host_names[self.host]}
        return pd.DataFrame({"tick": self.tick, **names, "auction": self.auction})

    @property
    def placement(self) -> pd.DataFrame:
        """The `tick`, `vm`, `host` and `auction` of each VM that starts, sorted by tick."""
        return self._frame[~self.is_migration].sort_values("tick", kind="stable", ignore_index=True)

    @property
    def migrations(self) -> pd.DataFrame:
        """The `tick`, `vm`, target `host` and `auction` of each migration, sorted by tick."""
        return self._frame[self.is_migration].sort_values("tick", kind="stable", ignore_index=True)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the plan's tables.

        Returns
        -------
        dict of str to DataFrame
            `placement` and `migrations`, by name.
        """
        return {"placement": self.placement, "migrations": self.migrations}


def read_plan(problem: Instance, sources: Mapping[str, TableSource]) -> Plan:
    """Read a plan from the files or DataFrames of its two tables."""
    tables = read_plan_tables(
        {name: (sources[name], COLUMNS) for name in PLAN_TABLES}, problem.settings.format
    ).values()

    def concatenate_column(name: str, default: float | str = "") -> np.ndarray:
        return np.concatenate([table.get_values(name, default) for table in tables])

    def encode_names(column: str, known_names: pd.Index) -> tuple[Ints, pd.Index]:
        cells = pd.Index(concatenate_column(column), dtype="str")
        names = known_names.append(cells.difference(known_names))
        return names.get_indexer(cells), names

    vm, vm_names = encode_names("vm", problem.usage.names)
    host, host_names = encode_names("host", problem.hosts.name)
    tick = concatenate_column("tick", 0).clip(max=MAX_TICK).astype(np.int64)
    is_auction = concatenate_column("auction", False).astype(bool)
    is_migration = np.repeat([False, True], [len(table) for table in tables])
    return Plan(problem, tick, vm, host, is_auction, is_migration, vm_names, host_names)
