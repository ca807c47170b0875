"""One future under a given fleet, as an ordinary snapshot that every placement method can solve.

Each offering of the fleet gets a copy that is free and whose quota is its count. The original offerings are the
top-ups: their surcharge is a launch fee, and they have what the fleet leaves of the quotas and the owned commitments.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints, rank_within_groups
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.two_stage.fleet import FleetTerms


@dataclass(frozen=True, eq=False)
class Recourse:
    """The snapshot with the free copies, which has no limit on types."""

    original: Instance
    instance: Instance
    origin: Ints  # (offerings of `instance`,) the offering of `original`; the free copies come first
    fleet: Floats  # (offerings of `original`,)
    fixed_cost: float  # A plan's cost under the fleet is this plus its cost in `instance`.

    @classmethod
    def from_fleet(cls, original: Instance, terms: FleetTerms, fleet: Floats, may_top_up: Bools) -> Self:
        """Build the snapshot in which the offerings with `may_top_up` can be added to `fleet`."""
        remaining_quota = terms.quota - np.bincount(terms.base_type, fleet)[terms.base_type]
        bought = np.flatnonzero(fleet)
        origin = np.append(bought, np.flatnonzero(may_top_up & (remaining_quota > 0)))
        is_free = np.arange(len(origin)) < len(bought)
        types = original.types.take(origin)
        name = types.name.where(~is_free, types.name + " [fleet]")
        quota = np.where(is_free, fleet[origin], remaining_quota[origin])
        quota_group = np.where(is_free, terms.base_type.max() + 1 + np.arange(len(origin)), types.base_type)
        price = np.where(is_free, 0.0, types.price)
        launch_fee = np.where(is_free, 0.0, types.launch_fee + terms.surcharge[origin])
        peak_fee = np.where(is_free, 0.0, types.peak_fee)
        types = replace(
            types,
            name=name,
            price=price,
            launch_fee=launch_fee,
            peak_fee=peak_fee,
            max_count=quota,
            base_type=quota_group,
        )
        source_types = original.source.types.take(origin)
        attributes = source_types.attributes.assign(quota=pd.Series(quota).replace(np.inf, np.nan).to_numpy())
        source_types = replace(
            source_types,
            name=name,
            price=price,
            launch_fee=launch_fee,
            peak_fee=peak_fee,
            attributes=attributes,
            quota_group=quota_group,
        )
        rules = original.source.rules.model_copy(update={"max_types": None, "scheduler": "none"})
        instance = replace(
            original,
            types=types,
            max_types=None,
            commitments=None,
            source=replace(original.source, types=source_types, rules=rules),
        )
        fixed_cost = terms.compute_running_cost(fleet)
        if commitments := terms.commitments:
            spend = terms.compute_spend(fleet)
            owned, min_level, max_level = (
                (level - spend).clip(0) for level in (commitments.owned, commitments.min_level, commitments.max_level)
            )
            remaining = replace(commitments.take_types(origin), owned=owned, min_level=min_level, max_level=max_level)
            instance = replace(instance, commitments=remaining)
            fixed_cost -= float(min_level @ commitments.paid_hours)
        return cls(original, instance, origin, fleet, fixed_cost)

    def restore_plan(self, plan: Plan) -> Plan:
        """Return a plan of `instance` as one of `original`."""
        vm_type = self.origin[plan.vm_type]
        return replace(plan, instance=self.original, vm_type=vm_type, type_names=self.original.types.name)

    def convert_plan(self, plan: Plan) -> Plan | None:
        """Return a plan of `original` as one of `instance`, or None if it needs a top-up that is not allowed."""
        bought_count = np.count_nonzero(self.fleet)
        index = np.full((2, len(self.fleet)), -1)  # the free copy and the top-up of each offering
        index[(np.arange(len(self.origin)) >= bought_count).astype(int), self.origin] = np.arange(len(self.origin))
        is_top_up = rank_within_groups(plan.vm_type) >= self.fleet[plan.vm_type]
        vm_type = index[is_top_up.astype(int), plan.vm_type]
        if (vm_type < 0).any():
            return None
        return replace(plan, instance=self.instance, vm_type=vm_type, type_names=self.instance.types.name)
