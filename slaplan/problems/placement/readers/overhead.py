"""Computes the capacity that `[overhead]` takes from each VM, with the reserves of managed Kubernetes services.

The presets follow GKE's "Plan node sizes", the bootstrap and max-pods scripts of awslabs/amazon-eks-ami, and AKS's
"Node resource reservations" for version 1.29 and later.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import normalize_header
from slaplan.io.tables import Table
from slaplan.io.tables.quantities import CPU_HEADER, MEMORY_HEADER, get_plain_unit
from slaplan.problems.placement.readers.type_names import get_speed_factors
from slaplan.problems.placement.settings import Settings

PODS = "pods"
OVERHEAD_PREFIX = "overhead_"  # of the column of `vm_types` with a type's own overhead for a resource
BYTES_PER_GIB = 2**30
MIB_PER_GIB = 1024
EVICTION_THRESHOLD_GIB = 100 / MIB_PER_GIB  # the same for all three providers
# The lower end of each tier, and the reserved share of the capacity within it.
CPU_TIERS = {0: 0.06, 1: 0.01, 2: 0.005, 4: 0.0025}  # cores; GKE and EKS
AKS_CPU_TIERS = {0: 0.06, 1: 0.04, 2: 0.02, 4: 0.01}
GKE_MEMORY_TIERS = {0: 0.25, 4: 0.2, 8: 0.1, 16: 0.06, 128: 0.02}  # GiB
GKE_SMALL_NODE_RESERVE_MIB = 255  # below 1 GiB
GKE_SHARED_CORE_TYPES = r"(?i)e2-(micro|small|medium)"
GKE_SHARED_CORE_RESERVE = 1.06
GKE_MAX_PODS = 110
AKS_MAX_PODS = 250  # with Azure CNI Overlay
AKS_MIB_PER_POD = 20
AKS_BASE_MIB = 50
AKS_MAX_MEMORY_SHARE = 0.25
EKS_MIB_PER_POD = 11
EKS_BASE_MIB = 255
# The pods that the network interfaces of the m, c and r families allow, by the smallest vCPU count with that limit.
EKS_INTERFACE_PODS = {0: 8, 2: 29, 4: 58, 16: 234, 64: 737}
EKS_BURSTABLE_PODS = {"nano": 4, "micro": 4, "small": 8, "medium": 17, "large": 35}  # the lowest of the t families
EKS_SMALL_NODE_VCPUS = 30
EKS_SMALL_NODE_MAX_PODS = 110
EKS_LARGE_NODE_MAX_PODS = 250


def add_pod_resource(settings: Settings) -> Settings:
    """Return `settings` with the resource `pods` if `max_pods` or a preset sets a pod limit."""
    if not settings.has_pod_limits or find_resource(settings, PODS):
        return settings
    return settings.model_copy(update={"resources": (*settings.resources, PODS)})


def find_resource(settings: Settings, pattern: str) -> str | None:
    """Return the first resource whose normalized name matches `pattern`."""
    return next((name for name in settings.resources if re.fullmatch(pattern, normalize_header(name))), None)


def get_overhead_header(resource: str) -> str:
    """Return the name of the column of `vm_types` that adds to the overhead of `resource`."""
    return OVERHEAD_PREFIX + resource


def fill_pod_limits(types: Table, settings: Settings) -> tuple[Table, Floats]:
    """Return `types` with the default pod limit where it states none, and the (rows, resources) overhead."""
    overhead = np.tile(settings.overhead.list_amounts(settings.resources), (len(types), 1))
    overhead += np.column_stack([types.get_values(get_overhead_header(name), 0.0) for name in settings.resources])
    pods = find_resource(settings, PODS) or PODS
    if settings.max_pods is not None:
        types = replace(types, frame=types.frame.assign(**{pods: types.get_values(pods, float(settings.max_pods))}))
    preset = settings.overhead.preset
    if preset is None:
        return types, overhead
    cpu = find_resource(settings, CPU_HEADER)
    memory = find_resource(settings, MEMORY_HEADER)
    if cpu is None:
        message = f"the preset {preset!r} depends on each type's vCPUs, but no resource is named cpu."
        raise InputError(Fault(message, "overhead.preset", key="overhead.preset", remedy="Add cpu to resources."))
    names = types.frame["type"]
    units_per_core = _get_units_per_size(settings, cpu, 1.0)
    if settings.catalogue:
        units_per_core = units_per_core * get_speed_factors(names, settings.catalogue.speed)
    cores = (types.get_values(cpu) / units_per_core).round(9)
    stated_pods = types.get_values(pods)
    default_pods, reserved_pods = _get_default_pod_limits(preset, names, cores)
    reserved_pods = np.where(np.isnan(stated_pods), reserved_pods, stated_pods)
    overhead[:, settings.resources.index(cpu)] += _compute_cpu_reserve(preset, names, cores) * units_per_core
    if memory:
        units_per_gib = _get_units_per_size(settings, memory, BYTES_PER_GIB)
        reserve = _compute_memory_reserve(preset, types.get_values(memory) / units_per_gib, reserved_pods)
        overhead[:, settings.resources.index(memory)] += (reserve + EVICTION_THRESHOLD_GIB) * units_per_gib
    frame = types.frame.assign(**{pods: np.where(np.isnan(stated_pods), default_pods, stated_pods)})
    return replace(types, frame=frame), overhead


def _get_units_per_size(settings: Settings, resource: str, size: float) -> float | Floats:
    """Return the number of the resource's units in `size` cores or bytes, which is the unit of a catalogue."""
    if settings.catalogue and (capacity := settings.catalogue.resources.get(resource)) and capacity.column:
        return capacity.times
    return size / get_plain_unit(resource).size


def _get_default_pod_limits(preset: str, names: pd.Series, cores: Floats) -> tuple[Floats, Floats]:
    """Return each type's pod limit, and the number of pods for which memory is reserved."""
    if preset != "eks":
        max_pods = np.full(len(cores), float(GKE_MAX_PODS if preset == "gke" else AKS_MAX_PODS))
        return max_pods, max_pods
    tier = np.searchsorted(list(EKS_INTERFACE_PODS), cores, "right") - 1
    burstable_pods = names.str.lower().str.extract(r"^t\d[a-z]*\.(\w+)$")[0].map(EKS_BURSTABLE_PODS).to_numpy(float)
    interface_pods = np.where(
        np.isnan(burstable_pods), np.take(list(EKS_INTERFACE_PODS.values()), tier), burstable_pods
    )
    ceiling = np.where(cores > EKS_SMALL_NODE_VCPUS, EKS_LARGE_NODE_MAX_PODS, EKS_SMALL_NODE_MAX_PODS)
    return np.minimum(interface_pods, ceiling), interface_pods


def _compute_cpu_reserve(preset: str, names: pd.Series, cores: Floats) -> Floats:
    reserve = _sum_tiers(cores, AKS_CPU_TIERS if preset == "aks" else CPU_TIERS)
    if preset == "gke":
        reserve[names.str.fullmatch(GKE_SHARED_CORE_TYPES).to_numpy()] = GKE_SHARED_CORE_RESERVE
    return reserve


def _compute_memory_reserve(preset: str, memory_gib: Floats, max_pods: Floats) -> Floats:
    if preset == "gke":
        return np.where(
            memory_gib < 1, GKE_SMALL_NODE_RESERVE_MIB / MIB_PER_GIB, _sum_tiers(memory_gib, GKE_MEMORY_TIERS)
        )
    if preset == "eks":
        return (EKS_MIB_PER_POD * max_pods + EKS_BASE_MIB) / MIB_PER_GIB
    return np.minimum((AKS_MIB_PER_POD * max_pods + AKS_BASE_MIB) / MIB_PER_GIB, AKS_MAX_MEMORY_SHARE * memory_gib)


def _sum_tiers(capacity: Floats, tiers: dict[int, float]) -> Floats:
    lower = np.array(list(tiers), dtype=float)
    return (capacity[:, None] - lower).clip(0, np.diff(lower, append=np.inf)) @ np.array(list(tiers.values()))
