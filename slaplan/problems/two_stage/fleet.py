"""Prices a snapshot's plan under a fleet that was bought before the future was known.

The whole fleet runs and is paid, whether or not the plan uses it. It counts towards the quotas, the limit on types and
the commitments. Each VM of the plan beyond the fleet's count of its offering is a top-up, and pays a surcharge.
"""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.types import JsonObject
from slaplan.problems.commitments.terms import Commitments, SpendCurve
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.labels import ON_DEMAND, SPOT
from slaplan.problems.placement.packing.snapshot import compute_vm_costs
from slaplan.problems.placement.plan import Plan
from slaplan.problems.two_stage.objective import Amounts


@dataclass(frozen=True)
class FleetUsage:
    """What a valid plan's cost under any fleet depends on."""

    counts: dict[str, float]  # the VMs of each offering that it uses
    other_cost: float  # the evaluator's cost beyond that of running these VMs, such as penalties


@dataclass(frozen=True, eq=False)
class FleetTerms:
    """The prices and limits of one future. The arrays are (offerings,)."""

    offerings: pd.DataFrame  # `type`, `zone` and `market`, indexed by the offerings' names
    price: Floats  # per hour
    vm_cost: Floats  # of one VM for the whole period, with its fees
    surcharge: Floats  # what a top-up VM costs more
    base_type: Ints
    quota: Floats  # of the offering's base type
    max_types: int | None
    commitments: Commitments | None

    @classmethod
    def from_instance(cls, instance: Instance, top_up: float) -> Self:
        """Return the terms of a snapshot without today's fleet, in which a top-up costs `top_up` times its price."""
        types = instance.types
        source = instance.source
        vm_cost = compute_vm_costs(instance)
        columns = {
            "type": source.types.type_name,
            "zone": pd.Index(source.zones or ("",))[types.zone],
            "market": np.where(types.is_spot, SPOT, ON_DEMAND),
        }
        surcharge = (top_up - 1) * (vm_cost - types.launch_fee - types.peak_fee).clip(0)
        offerings = pd.DataFrame(columns, index=types.name)
        return cls(
            offerings,
            types.price,
            vm_cost,
            surcharge,
            types.base_type,
            types.max_count,
            instance.max_types,
            instance.commitments,
        )

    @property
    def names(self) -> pd.Index:
        """The names of the offerings."""
        return self.offerings.index

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def align_counts(self, counts: Amounts) -> Floats:
        """Return `counts`, whose offerings must all exist in this future, as an array."""
        aligned = np.zeros(len(self.price))
        aligned[[self._index_by_name[name] for name in counts]] = list(counts.values())
        return aligned

    def name_counts(self, counts: Floats | Ints) -> dict[str, float]:
        """Return the positive `counts` by name."""
        return {self.names[index]: int(counts[index]) for index in np.flatnonzero(counts).tolist()}

    def find_fault(self, counts: Amounts) -> str | None:
        """Return why VMs with these counts cannot run in this future, or None."""
        if missing_names := [name for name in counts if name not in self.names]:
            return f"{missing_names[0]!r} is not offered"
        return self._find_exceeded_limit(self.align_counts(counts))

    def _find_exceeded_limit(self, running: Floats) -> str | None:
        type_count = np.bincount(self.base_type, running)
        for index in np.flatnonzero(type_count[self.base_type] > self.quota)[:1]:
            name = self.offerings["type"].iloc[index]
            return (
                f"{type_count[self.base_type[index]]:,.0f} VMs of {name!r} exceed its quota, {self.quota[index]:,.0f}"
            )
        if self.max_types is not None and np.count_nonzero(type_count) > self.max_types:
            return f"{np.count_nonzero(type_count)} types exceed rules.max_types = {self.max_types}"
        return None

    def compute_spend(self, running: Floats) -> Floats:
        """Return the list price per hour of the running VMs of each commitment."""
        assert self.commitments is not None
        return np.bincount(self.commitments.type_commitment + 1, self.price * running, len(self.commitments) + 1)[1:]

    def compute_running_cost(self, running: Floats) -> float:
        """Return the cost of the running VMs, with the commitments at their cheapest levels and without surcharges."""
        list_cost = float(self.vm_cost @ running)
        if self.commitments is None:
            return list_cost
        hours = np.array([self.commitments.horizon_hours])
        curves = [SpendCurve(np.array([spend]), hours) for spend in self.compute_spend(running)]
        return list_cost + float(
            self.commitments.compute_net_costs(curves, self.commitments.choose_levels(curves)).sum()
        )

    def measure_usage(self, plan: Plan, evaluated_cost: float) -> FleetUsage:
        """Return the usage of a valid plan, given the evaluator's cost."""
        counts = np.bincount(plan.vm_type, minlength=len(self.price)).astype(float)
        return FleetUsage(self.name_counts(counts), evaluated_cost - self.compute_running_cost(counts))

    def choose_amounts(self, usage: FleetUsage) -> Amounts:
        """Return the fleet under which the plan is cheapest."""
        return usage.counts

    def compute_cost(self, usage: FleetUsage, amounts: Amounts) -> float:
        """Return the plan's cost under the fleet `amounts`, or infinity if they cannot run together."""
        if not all(name in self._index_by_name for name in amounts):
            return math.inf
        fleet = self.align_counts(amounts)
        running = np.maximum(fleet, self.align_counts(usage.counts))
        if self._find_exceeded_limit(running):
            return math.inf
        return self.compute_running_cost(running) + float(self.surcharge @ (running - fleet)) + usage.other_cost

    def compute_metrics(self, usage: FleetUsage, amounts: Amounts) -> JsonObject:
        """Return the top-up and the unused part of the fleet, at list prices."""
        excess = self.align_counts(usage.counts) - self.align_counts(amounts)
        return {
            "top_up_vms": int(excess.clip(0).sum()),
            "top_up_cost": float((self.vm_cost + self.surcharge) @ excess.clip(0)),
            "unused_vms": int((-excess).clip(0).sum()),
        }

    def encode_usage(self, usage: FleetUsage) -> JsonObject:
        """Return `usage` as JSON."""
        return asdict(usage)

    def decode_usage(self, record: JsonObject) -> FleetUsage:
        """Return the usage that `encode_usage` wrote."""
        return FleetUsage(**record)
