"""The order of a migration's moves: first those that save the most for each move."""

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_VM


def rank_moves(instance: Instance, vm_type: Ints, source_vm: Ints, target_vm: Ints) -> Ints:
    """Return the tenants that change their VM, in order of priority. The initial fleet has the first VM indices.

    Emptying a VM saves its price, less its tenants' share of the price of the new VMs to which they go. Moves between
    kept VMs save nothing by themselves, and come last with the tenants that have no VM yet.
    """
    vm_count = len(vm_type)
    price = instance.types.price[vm_type]
    size = instance.normalized_size + np.finfo(float).eps
    share = size / np.bincount(target_vm, size, vm_count)[target_vm]
    launch_price = np.where(target_vm >= len(instance.initial_fleet), share * price[target_vm], 0.0)
    tenants = np.flatnonzero(source_vm != target_vm)
    source = np.where(source_vm[tenants] == NO_VM, vm_count, source_vm[tenants])
    saving = np.append(price, 0) - np.bincount(source, launch_price[tenants], vm_count + 1)
    saving_per_move = saving / np.bincount(source, minlength=vm_count + 1).clip(1)
    saving_per_move[target_vm] = -np.inf
    saving_per_move[vm_count] = -np.inf
    return tenants[np.lexsort([target_vm[tenants], source, -saving_per_move[source]])]
