"""A reservation plan: a limit for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.errors import suggest_name
from slaplan.core.settings import Format
from slaplan.io.tables import Column, FaultCollector, TableSource, read_plan_tables
from slaplan.problems.reservation.instance import MAX_SERVERS

COLUMNS = (Column("class", "text", unique=True), Column("limit", "whole"))


@dataclass(frozen=True)
class Plan:
    """A limit for each class. A request is admitted while fewer servers are busy than its class's limit.

    Attributes
    ----------
    limits
        The limit of each class, by name.
    """

    limits: dict[str, int]

    @property
    def servers(self) -> int:
        """The number of servers, which is the largest limit."""
        return max(self.limits.values(), default=0)

    @property
    def reserved(self) -> dict[str, int]:
        """The number of servers that each class may not use, by name."""
        return {name: self.servers - limit for name, limit in self.limits.items()}

    def find_faults(self, names: Sequence[str]) -> list[str]:
        """Return a message for each unknown class, each class in `names` without a limit, and each invalid limit."""
        faults = [f"there is no class {n!r}. {suggest_name(str(n), names)}" for n in self.limits if n not in names]
        faults += [f"class {name!r} has no limit" for name in names if name not in self.limits]
        return faults + [
            f"class {name!r} has the limit {limit!r}, which is no whole number from 0 to {MAX_SERVERS:,}"
            for name, limit in self.limits.items()
            if not (isinstance(limit, int | float | np.number) and 0 <= limit <= MAX_SERVERS and limit == int(limit))
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the plan as its files hold it.

        Returns
        -------
        dict of str to pandas.DataFrame
            The table `limits`, with the columns `class` and `limit`.
        """
        return {"limits": pd.DataFrame({"class": list(self.limits), "limit": list(self.limits.values())})}

    @classmethod
    def from_tables(cls, tables: Mapping[str, TableSource], table_format: Format) -> "Plan":
        """Read the table `limits`."""
        table = read_plan_tables({"limits": (tables["limits"], COLUMNS)}, table_format)["limits"]
        limits = table.get_values("limit")
        faults = FaultCollector()
        faults.add_rows(
            table,
            limits > MAX_SERVERS,
            lambda _: f"limit is above {MAX_SERVERS:,}, the maximum number of servers.",
            column="limit",
            remedy="Lower it.",
        )
        faults.raise_if_any()
        return cls(dict(zip(table.frame["class"], limits.astype(np.int64).tolist(), strict=True)))
