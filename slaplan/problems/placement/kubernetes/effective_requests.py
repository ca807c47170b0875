"""Computes a pod's requests as the scheduler does, after `PodRequests` of k8s.io/component-helpers."""

import math
from collections import Counter
from contextlib import suppress
from decimal import Decimal

from slaplan.problems.placement.kubernetes.objects import Container, PodSpec, PodStatus, Quantities

Amounts = Counter[str]  # by resource name: millicores for cpu, and whole units such as bytes for the others

MILLICORES_PER_CORE = 1000
MAX_QUANTITY = Decimal(2**63)
POD_LEVEL_PREFIXES = ("cpu", "memory", "hugepages-")


def parse_amounts(quantities: Quantities, field_name: str) -> Amounts:
    """Return `quantities` rounded up to integers, or raise `ValueError` with the name of an invalid one."""
    from kubernetes.utils.quantity import parse_quantity  # The package takes half a second to import.

    amounts: Amounts = Counter()
    for name, quantity in quantities.items():
        with suppress(ValueError, ArithmeticError):
            if 0 <= (amount := parse_quantity(str(quantity))) < MAX_QUANTITY:
                amounts[name] = math.ceil(amount * MILLICORES_PER_CORE if name == "cpu" else amount)
        if name not in amounts:
            raise ValueError(f"{name!r} in {field_name} is not a quantity of 0 or more, such as 500m or 2Gi")
    return amounts


def list_status_requests(status: PodStatus) -> list[dict[str, Quantities]]:
    """Return the allocated and the actuated requests by container name, which an in-place resize has yet to change."""
    statuses = (*status.container_statuses, *status.init_container_statuses)
    allocated = {entry.name: entry.allocated_resources for entry in statuses if entry.allocated_resources}
    actuated = {entry.name: entry.resources.requests for entry in statuses if entry.resources.requests}
    return [requests for requests in (allocated, allocated | actuated) if requests]


def is_resize_infeasible(status: PodStatus) -> bool:
    """Return whether the node has refused the requests in the pod's `spec`."""
    return status.resize == "Infeasible" or any(
        condition.type == "PodResizePending" and condition.reason == "Infeasible" for condition in status.conditions
    )


def compute_effective_requests(spec: PodSpec, status: PodStatus) -> Amounts:
    """Return the positive amounts that the scheduler reserves for a pod, including one of the resource `pods`."""
    status_requests = list_status_requests(status)
    requests: Amounts = Counter()
    if not (status_requests and is_resize_infeasible(status)):
        requests = _aggregate_containers(spec, {})
    for requests_by_container in status_requests:
        requests |= _aggregate_containers(spec, requests_by_container)
    # A pod-level limit is the default request only for a resource that no container requests.
    limits = {name: limit for name, limit in spec.resources.limits.items() if name not in requests}
    for name, amount in parse_amounts(limits | spec.resources.requests, "spec.resources").items():
        if name.startswith(POD_LEVEL_PREFIXES):
            requests[name] = amount
    return requests + parse_amounts(spec.overhead, "spec.overhead") + Counter(pods=1)


def _aggregate_containers(spec: PodSpec, requests_by_container: dict[str, Quantities]) -> Amounts:
    """Return the peak over the pod's start-up, in which each init container runs beside the sidecars before it."""

    def parse_requests(container: Container) -> Amounts:
        stated = container.resources.limits | container.resources.requests  # A limit is the default request.
        quantities = requests_by_container.get(container.name, stated)
        return parse_amounts(quantities, f"the resources of container {container.name!r}")

    running: Amounts = Counter()
    peak: Amounts = Counter()
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            running += parse_requests(container)
        else:
            peak |= running + parse_requests(container)
    for container in spec.containers:
        running += parse_requests(container)
    return peak | running
