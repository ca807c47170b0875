"""The fleet of the paper's BestFit and BFResvResource, in which each VM is deployed with one edition."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal, TypeAlias

from slaplan.heuristics.placement.online.capacity_index import CapacityIndex, create_capacity_index
from slaplan.heuristics.placement.online.fleet import Fleet
from slaplan.heuristics.placement.online.request import Request, Size
from slaplan.problems.placement.instance import Instance

EditionsPerVm: TypeAlias = Literal["single", "mixed"]


class SingleEditionFleet(Fleet):
    """A fleet whose `fitting` yields only the VMs that are deployed with the request's edition, or with none yet.

    A VM is deployed with the edition of the request that it receives while it is empty. `fits` ignores the
    deployment, so that a tenant of the initial fleet, or one that may not move, can stay on its VM.
    """

    def __init__(self, instance: Instance) -> None:
        super().__init__(instance)
        self._edition_indexes: dict[tuple[int, int], CapacityIndex] = {}  # by type and edition

    def assign_request(self, request: Request, vm: int) -> None:
        """Deploy the edition of `request` if `vm` is empty, and call `Fleet.assign_request`."""
        if not self._tenants[vm]:
            self._deploy_edition(vm, request.edition)
        super().assign_request(request, vm)

    def _find_vms(self, request: Request, vm_type: int, size: Size) -> Iterator[int]:
        index = self._edition_indexes.get((vm_type, request.edition))
        vms = iter(()) if index is None else index.find_vms(size)
        if self._initial_vm_count:  # The initial fleet's empty VMs have no edition yet, and are the worst fit.
            return chain(vms, self._type_indexes[vm_type].find_vms(size))
        return vms

    def _deploy_edition(self, vm: int, edition: int) -> None:
        vm_type = self.type_of[vm]
        if (vm_type, edition) not in self._edition_indexes:
            self._edition_indexes[vm_type, edition] = create_capacity_index(self.capacity[vm_type])
        index = self._edition_indexes[vm_type, edition]
        if index is not self._index_by_vm[vm]:
            self._index_by_vm[vm].remove_vm(vm, self.free[vm])
            self._index_by_vm[vm] = index
            index.add_vm(vm, self.free[vm])


def create_fleet(instance: Instance, editions: EditionsPerVm) -> Fleet:
    """Return the fleet for `editions`. If all requests have the same edition, both values give the same plans."""
    edition_codes = instance.get_edition_codes()
    if editions == "mixed" or edition_codes.min() == edition_codes.max():
        return Fleet(instance)
    return SingleEditionFleet(instance)
