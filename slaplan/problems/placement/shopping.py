"""The action tables of a valid plan: the VMs to keep, launch and stop, and the tenants to move."""

from functools import cached_property

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.problems.placement.layout import Layout
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM


class LayoutByType(Layout):
    """The layout of one plan with a candidate for each used type, so that `compute_costs` sums by type."""

    @classmethod
    def from_plan(cls, plan: Plan) -> "LayoutByType":
        """Return the layout of a valid `plan`."""
        segments, vm = plan.split_into_segments()
        is_used = np.ones(len(plan.launch), dtype=bool)
        type_count = len(np.unique(plan.vm_type))
        return cls(
            plan.instance,
            segments,
            vm,
            plan.vm_type,
            plan.launch,
            plan.stop,
            plan.initial_vm_index,
            is_used,
            type_count,
        )

    @cached_property
    def used_types(self) -> Ints:
        """The distinct types of the VMs, in ascending order."""
        return np.unique(self.vm_type)

    def get_candidate_index(self, vm: Ints) -> Ints:
        """Return the index of each VM's type in `used_types`."""
        return self.used_types.searchsorted(self.vm_type[vm])


def build_shopping_list(plan: Plan) -> pd.DataFrame:
    """Return the table of `Placement.shopping_list`."""
    instance = plan.instance
    types = instance.source.types
    layout = LayoutByType.from_plan(plan)

    def sum_by_type(vm_type: Ints, amounts: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(vm_type, amounts, len(types))

    costs = layout.compute_costs()
    initial_count = sum_by_type(instance.initial_fleet.type)
    kept_count = sum_by_type(plan.vm_type[plan.initial_vm_index != NO_VM])
    launch_count = sum_by_type(plan.vm_type[plan.initial_vm_index == NO_VM])
    table = pd.DataFrame(
        {
            **{str(name): column for name, column in instance.source.offering_table.items()},
            **dict(zip(instance.resources, types.capacity.T, strict=True)),
            "price": types.price,
            "today": initial_count,
            "keep": kept_count,
            "launch": launch_count,
            "stop": initial_count - kept_count,
            "hours": sum_by_type(plan.vm_type, plan.stop - plan.launch) * instance.clock.hours_per_tick,
            "cost": sum_by_type(layout.used_types, costs["vm"] + costs["peak"]),
        }
    )
    table = table[initial_count + launch_count > 0]
    return table.sort_values("cost", ascending=False, kind="stable", ignore_index=True)


def build_move_table(plan: Plan) -> pd.DataFrame:
    """Return the table of `Placement.moves`."""
    instance = plan.instance
    fleet = instance.initial_fleet
    layout = LayoutByType.from_plan(plan)
    segment = layout.responses.segment_index[layout.responses.moved]
    segment = segment[np.argsort(layout.segments.start[segment], kind="stable")]
    moves = layout.segments.take(segment)
    target_vm = layout.vm[segment]
    # The source VM indexes the initial fleet followed by the plan's VMs.
    source_vm = np.where(moves.initial_vm_index != NO_VM, moves.initial_vm_index, len(fleet) + layout.vm[segment - 1])
    return pd.DataFrame(
        {
            "tenant": instance.tenants[instance.request_arrays.tenant[moves.request_index]],
            "time": instance.clock.to_times(moves.start),
            "from_vm": fleet.name.append(plan.vm_names)[source_vm],
            "from_type": instance.types.name[np.append(fleet.type, plan.vm_type)[source_vm]],
            "to_vm": plan.vm_names[target_vm],
            "to_type": instance.types.name[plan.vm_type[target_vm]],
        }
    )


def build_stop_table(plan: Plan) -> pd.DataFrame:
    """Return the table of `Placement.stops`."""
    instance = plan.instance
    fleet = instance.initial_fleet
    stopped_vms = np.setdiff1d(np.arange(len(fleet)), plan.initial_vm_index)
    initial_vm = instance.request_arrays.initial_vm_index
    return pd.DataFrame(
        {
            "vm": fleet.name[stopped_vms],
            "type": instance.types.name[fleet.type[stopped_vms]],
            "price": instance.types.price[fleet.type[stopped_vms]],
            "tenants": np.bincount(initial_vm[initial_vm != NO_VM], minlength=len(fleet))[stopped_vms],
        }
    )
