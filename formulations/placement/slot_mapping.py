"""The correspondence between the MILP's indices and the user's tenants, VMs and times."""

import numpy as np
import pandas as pd
from pyomo.core import ConcreteModel

from slaplan.core.arrays import Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.formulations.placement.slots import Slots
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM

LAUNCH_TOLERANCE_SECONDS = 1e-6  # the resolution of a timestamp in a plan's tables


def add_index_tables(model: ConcreteModel, instance: Instance, slots: Slots) -> None:
    """Add a DataFrame for each index of the model, whose row labels are the values of that index."""
    segments = slots.segments
    to_times = instance.clock.to_times
    tenant = instance.tenants[instance.request_arrays.tenant[segments.request_index]]
    model.pieces = pd.DataFrame({"tenant": tenant, "start": to_times(segments.start), "end": to_times(segments.end)})
    if (slots.count > 1).any():
        model.pieces["replicas"] = slots.count
    model.slots = pd.DataFrame(instance.source.offering_table.iloc[slots.type].reset_index(drop=True)).assign(
        launch=to_times(slots.launch), first_piece=slots.representative, vm=pd.Series(instance.initial_fleet.name)
    )
    model.slices = pd.DataFrame({"start": to_times(instance.instants[:-1]), "end": to_times(instance.instants[1:])})
    model.types = instance.source.offering_table.copy()
    model.zones = pd.DataFrame({"zone": instance.source.zones})
    model.resources = pd.DataFrame({"resource": instance.resources})


def match_slots(instance: Instance, slots: Slots, plan: Plan) -> tuple[Ints, Ints, Ints]:
    """Return the slot of each VM, and the slot and the backup slot of each replica's segment.

    A new VM gets the first free matching slot with the nearest launch time.
    """
    start = slots.replica_segments.start[:, None]
    tenant = instance.request_arrays.tenant[slots.replica_segments.request_index, None]
    stay = ((plan.tenant == tenant) & (plan.start <= start) & (start < plan.end)).argmax(axis=1)
    segment_vm = plan.vm[stay]
    backup_vm = plan.get_backup_vms()[stay]
    vm_slot = plan.initial_vm_index.copy()
    for vm in np.flatnonzero(vm_slot < 0):
        members = slots.merged_index[(segment_vm == vm) | (backup_vm == vm)]
        representative = members[slots.rank[members].argmin()]
        is_match = (slots.representative == representative) & (slots.type == plan.vm_type[vm])
        is_match[vm_slot[vm_slot >= 0]] = False
        vm_slot[vm] = np.where(is_match, np.abs(slots.launch - plan.launch[vm]), np.inf).argmin()
    return vm_slot, vm_slot[segment_vm], np.append(vm_slot, NO_VM)[backup_vm]


def validate_lifetimes(instance: Instance, plan: Plan, slot_launch: Floats) -> None:
    """Raise `InputError` if a VM's launch differs from the (vms,) `slot_launch`, or its stop is not an instant."""
    format_tick = instance.clock.format_tick
    has_other_launch = np.abs(plan.launch - slot_launch) * instance.clock.seconds_per_tick > LAUNCH_TOLERANCE_SECONDS
    if has_other_launch.any():
        vm = int(has_other_launch.argmax())
        message = (
            f"The model cannot represent the plan: VM {plan.vm_names[vm]!r} is launched at "
            f"{format_tick(plan.launch[vm])}, and model.slots has no slot with that launch time."
        )
        raise InputError(Fault(message, remedy=f"Launch it at {format_tick(slot_launch[vm])}."))
    stops_between_instants = ~np.isin(plan.stop, instance.instants)
    if stops_between_instants.any():
        vm = int(stops_between_instants.argmax())
        message = (
            f"The model cannot represent the plan: VM {plan.vm_names[vm]!r} stops at {format_tick(plan.stop[vm])}, "
            "when no request starts or ends."
        )
        raise InputError(
            Fault(
                message,
                remedy=f"Stop it at {format_tick(plan.end[(plan.vm == vm) | (plan.get_backup_vms() == vm)].max())}.",
            )
        )
