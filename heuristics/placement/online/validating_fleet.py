"""The fleet that users' policies receive, which validates the arguments of every call."""

import math
from collections.abc import Collection, Iterator
from numbers import Integral, Real

from slaplan.core.errors import Fault, InputError
from slaplan.heuristics.placement.online.fleet import Fleet
from slaplan.heuristics.placement.online.request import Request, Size
from slaplan.problems.placement.instance import Instance


class ValidatingFleet(Fleet):
    """Raises `InputError` for an invalid argument. A decision that only violates a rule is left to the evaluator."""

    def __init__(self, instance: Instance) -> None:
        super().__init__(instance)
        self._format_tick = instance.clock.format_tick

    def running(self, vm_type: int) -> Collection[int]:
        """Validate `vm_type`, and call `Fleet.running`."""
        return super().running(self._validate_type(vm_type))

    def tenants_on(self, vm: int) -> Collection[Request]:
        """Validate `vm`, and call `Fleet.tenants_on`."""
        return super().tenants_on(self._validate_vm(vm))

    def wait_seconds(self, vm: int) -> float:
        """Validate `vm`, and call `Fleet.wait_seconds`."""
        return super().wait_seconds(self._validate_vm(vm))

    def fits(self, vm: int, request: Request, ignore_reservations: bool = False) -> bool:
        """Validate `vm`, and call `Fleet.fits`. A stopped VM fits nothing."""
        return self.stop_time[self._validate_vm(vm)] == math.inf and super().fits(vm, request, ignore_reservations)

    def fitting(self, request: Request, vm_type: int, extra: Size = 0.0) -> Iterator[int]:
        """Validate `vm_type`, and call `Fleet.fitting`. A type outside `request.types` has no fitting VM."""
        return super().fitting(request, vm_type, extra) if self._validate_type(vm_type) in request.types else iter(())

    def launch(self, vm_type: int) -> int | None:
        """Validate `vm_type`, and call `Fleet.launch`."""
        return super().launch(self._validate_type(vm_type))

    def keep_alive(self, vm: int, until: float) -> None:
        """Validate the arguments, and call `Fleet.keep_alive`."""
        if not (isinstance(until, Real) and until >= self.now):
            raise self._create_error(f"called keep_alive with until={until!r}", "Pass fleet.now or a later time.")
        super().keep_alive(self._validate_vm(vm), float(until))

    def reserve(self, request: Request, vm: int, extra: Size) -> None:
        """Validate the arguments, and call `Fleet.reserve`."""
        if self._is_assigned(request):
            action = "called reserve with a request that is already on a VM"
            raise self._create_error(action, "Pass the request that the policy is placing.")
        super().reserve(request, self._validate_vm(vm), extra)

    def displace(self, tenant: Request, vm: int) -> None:
        """Validate the arguments, and call `Fleet.displace`."""
        if not self._is_assigned(tenant):
            action = "called displace with a tenant that is on no VM"
            raise self._create_error(action, "Pass one of fleet.tenants_on(vm).")
        super().displace(tenant, self._validate_vm(vm))

    def assign_request(self, request: Request, vm: int) -> None:
        """Validate `vm`, and call `Fleet.assign_request`."""
        super().assign_request(request, self._validate_vm(vm))

    def _is_assigned(self, tenant: object) -> bool:
        return isinstance(tenant, Request) and tenant.vm is not None and tenant in self.tenants_on(tenant.vm)

    def _validate_vm(self, vm: object) -> int:
        return self._validate_index(vm, len(self.type_of), "vm", "fleet.launch, fleet.running or fleet.fitting")

    def _validate_type(self, vm_type: object) -> int:
        return self._validate_index(vm_type, len(self.capacity), "vm_type", "request.types")

    def _validate_index(self, value: object, count: int, parameter: str, valid_values: str) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) < count:
            action = f"used {parameter}={value!r}, which is not a valid index"
            raise self._create_error(action, f"Use an integer from {valid_values}.")
        return int(value)

    def _create_error(self, action: str, remedy: str) -> InputError:
        return InputError(Fault(f"At {self._format_tick(self.now)}, the policy {action}.", remedy=remedy))
