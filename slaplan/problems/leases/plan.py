"""A leases plan: the SLA or refusal of each lease, and the resources that the nodes grant."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints, SweepLine
from slaplan.problems.leases.instance import LOWER_TOLERANCE, Instance

REFUSED = -1
UNPROFITABLE_REASON = "the scheduler found no room for it that was worth its cost"
STOPPED_REASON = "the scheduler was stopped before it came to this lease"

Grants = list[tuple[int, int, float]]  # node index, machine count, memory per machine


class Sla(NamedTuple):
    """One lease's agreed site, start time and terms, and its grants."""

    site: int
    start: float
    cpu: float
    memory: float
    machines: int
    grants: Grants


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The SLA or refusal of each lease, and its grants. `slas` and `grants` present it as tables.

    Attributes
    ----------
    problem
        The problem whose lease, site and node indices the arrays hold.
    site
        The (leases,) index of the serving site, or -1 for a refusal.
    start
        The (leases,) start time in microseconds, or NaN for a refusal.
    cpu, memory, machines
        The (leases,) agreed terms, or NaN for a refusal.
    grant_lease, grant_node
        The (grants,) lease and node indices.
    grant_machines, grant_memory
        The (grants,) machine count and memory per machine.
    reasons
        The reasons for refusals, by lease index.
    name_faults
        Messages about unknown, repeated or missing names in a plan that was read from tables.
    default_reason
        The reason for the refusals that are not in `reasons`.
    """

    problem: Instance
    site: Ints
    start: Floats
    cpu: Floats
    memory: Floats
    machines: Floats
    grant_lease: Ints
    grant_node: Ints
    grant_machines: Floats
    grant_memory: Floats
    reasons: Mapping[int, str] = field(default_factory=dict)
    name_faults: tuple[str, ...] = ()
    default_reason: str = ""

    def __repr__(self) -> str:
        return f"<Plan: {self.is_served.sum():,} of {len(self.site):,} leases served>"

    @classmethod
    def from_slas(
        cls, problem: Instance, slas: Mapping[int, Sla], reasons: Mapping[int, str], default_reason: str = ""
    ) -> "Plan":
        """Build the plan that serves the leases in `slas` and refuses the others."""
        term_count = Sla._fields.index("grants")
        terms = np.full((len(problem.requests), term_count), np.nan)
        terms[list(slas)] = np.array([sla[:term_count] for sla in slas.values()]).reshape(-1, term_count)
        site, start, cpu, memory, machines = terms.T.copy()
        rows = [(lease, *grant) for lease in sorted(slas) for grant in slas[lease].grants]
        grant_lease, grant_node, grant_machines, grant_memory = np.array(rows, dtype=float).reshape(-1, 4).T
        sla_columns = np.nan_to_num(site, nan=REFUSED).astype(int), start, cpu, memory, machines
        grant_columns = grant_lease.astype(int), grant_node.astype(int), grant_machines, grant_memory
        return cls(problem, *sla_columns, *grant_columns, reasons, default_reason=default_reason)

    @property
    def is_served(self) -> Bools:
        """The (leases,) mask of the leases that are not refused."""
        return self.site != REFUSED

    @property
    def is_counter_offer(self) -> Bools:
        """The (leases,) mask of the leases with a term agreed below the request."""
        requests = self.problem.requests
        return (
            (self.cpu < requests.cpu * LOWER_TOLERANCE)
            | (self.memory < requests.memory * LOWER_TOLERANCE)
            | (self.machines < requests.machines)
        )

    def build_sweep_line(self) -> SweepLine:
        """Return the start and end events of the grants, grouped by node."""
        start = self.start[self.grant_lease]
        end = start + self.problem.requests.duration[self.grant_lease]
        return SweepLine.from_intervals(self.grant_node, start, end)

    def iterate_usage(self, sweep: SweepLine) -> Iterator[tuple[str, Floats, Floats]]:
        """Yield each resource's name, its (events,) usage after each event of `sweep`, and its (nodes,) capacity."""
        yield "slots", sweep.accumulate_weights(self.grant_machines), self.problem.fleet.slots
        yield "memory", sweep.accumulate_weights(self.grant_machines * self.grant_memory), self.problem.fleet.memory

    def to_slas(self) -> dict[int, Sla]:
        """Return the SLAs of a valid plan by lease index, as `from_slas` takes them."""
        leases = np.flatnonzero(self.is_served)
        terms = (self.site, self.start, self.cpu, self.memory, np.nan_to_num(self.machines).astype(int))
        rows = zip(leases.tolist(), *(term[leases].tolist() for term in terms), strict=True)
        slas = {lease: Sla._make((*agreed, [])) for lease, *agreed in rows}
        grants = (self.grant_lease, self.grant_node, self.grant_machines.astype(int), self.grant_memory)
        for lease, node, machines, memory in zip(*(column.tolist() for column in grants), strict=True):
            slas[lease].grants.append((node, machines, memory))
        return slas

    @property
    def refusals(self) -> pd.Series:
        """The reason for each refusal, indexed by the lease's row."""
        reasons = pd.Series(self.reasons, dtype="str")
        return reasons.reindex(np.flatnonzero(~self.is_served)).fillna(self.default_reason)

    @property
    def slas(self) -> pd.DataFrame:
        """The table `slas.csv`, with a row for each lease: its outcome, site, times, agreed terms and reason."""
        problem = self.problem
        is_served = self.is_served
        columns = {
            "site": problem.site_names[self.site],
            "hops": pd.array(problem.hops[problem.requests.origin_site, self.site], dtype="Int64"),
            "start": problem.to_scenario_times(np.nan_to_num(self.start)),
            "end": problem.to_scenario_times(np.nan_to_num(self.start + problem.requests.duration)),
            "cpu": self.cpu,
            "memory": self.memory,
            "machines": pd.array(self.machines, dtype="Int64"),
        }
        table = pd.DataFrame(columns)[is_served].reindex(range(len(is_served)))
        outcome = np.select([~is_served, self.is_counter_offer], ["refused", "counter-offer"], "accepted")
        table.insert(0, "lease", problem.requests.name)
        table.insert(1, "outcome", outcome)
        return table.assign(reason=self.refusals)

    @property
    def grants(self) -> pd.DataFrame:
        """The table `grants.csv`, with a row for each node of a lease: its machine count and memory per machine."""
        return pd.DataFrame(
            {
                "lease": self.problem.requests.name[self.grant_lease],
                "node": self.problem.fleet.name[self.grant_node],
                "machines": self.grant_machines.astype(int),
                "memory": self.grant_memory,
            }
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the plan as its files hold it.

        Returns
        -------
        dict of str to pandas.DataFrame
            The tables `slas` and `grants`.
        """
        return {"slas": self.slas, "grants": self.grants}
