"""Properties of cloud VM types that a catalogue has no column for, derived from the providers' naming schemes.

Every pattern matches a whole lower-case name. Its alternatives are Google's, then Amazon's, then Azure's.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats

SEPARATELY_PRICED_ACCELERATOR = r"(a[2-9]x?|g[2-9]|ct\d\w*|tpu\w*)-.*|.*-tpu"  # only Google prices them separately
SHARED_CORE = r"(f1|g1|e2)-(micro|small|medium)|t\d[a-z]*\..*|\w+-flex\..*|standard_b\d.*|(standard|basic)_a0"
ARM = (
    r"([tcn]\da|a4x)-.*"
    r"|(a1|[a-z]+\d+g[a-z]*(-flex)?|mac(2|-m\d)[\w-]*|\w+-gb\d00)\..*"
    r"|standard_[a-z]+\d+(-\d+)?[a-z]*p[a-z]*_v\d+|standard_.*_gb\d00_v\d+"
)
PROMOTIONAL = r"standard_.*_promo"
NON_GPU_ACCELERATOR = r"(f\d|inf\d|trn\d|dl\d|vt\d)[a-z]*\..*|standard_(np|pb)\d.*"  # FPGAs and ASICs
NON_GPU_ACCELERATOR_NAME = r"(?i)fpga|inferentia|trainium|gaudi|tpu"  # searched in AcceleratorName
CONSTRAINED_VCPUS = r"^standard_[a-z]+\d+-(\d+)"  # Standard_E8-2s_v5 may use 2 of its 8 vCPUs

# Series whose smaller sizes have a partition of one GPU, with the vCPU count of the size that has all of it.
_VCPUS_PER_GPU = {
    r"g6f\.(large|xlarge|2xlarge|4xlarge)": 32,
    r"gr6f\.4xlarge": 32,
    r"standard_nv\d+as_v4": 32,
    r"standard_ng\d+adm?s_v620_v1": 32,
    r"standard_nv\d+adm?s_v710_v5": 24,
    r"standard_nv\d+adm?s_a10_v5": 36,
    r"standard_nc\d+ads_a10_v4": 16,
}
_SMALLEST_PARTITION = 1 / 8  # g6f.large has half the vCPUs of g6f.xlarge, and the same partition

_GOOGLE_GPU_MODELS = {
    "a2-highgpu": "A100",
    "a2-megagpu": "A100",
    "a2-ultragpu": "A100-80GB",
    "a3-highgpu": "H100",
    "a3-edgegpu": "H100",
    "a3-megagpu": "H100-MEGA",
    "a3-ultragpu": "H200",
    "a4-highgpu": "B200",
}
_G2_GPU_COUNTS = {4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}  # by vCPU count


def get_gpu_partitions(names: pd.Series, vcpus: pd.Series) -> pd.Series:
    """Return the fraction of a GPU for each type that has less than one, and NaN for the other types."""
    is_match = [names.str.fullmatch(pattern).to_numpy(bool) for pattern in _VCPUS_PER_GPU]
    vcpus_per_gpu = np.select(is_match, list(_VCPUS_PER_GPU.values()), np.nan)
    fraction = (vcpus / vcpus_per_gpu).clip(lower=_SMALLEST_PARTITION)
    return fraction.where(fraction < 1)


def get_bundled_gpus(name: str) -> tuple[str, float] | None:
    """Return the `AcceleratorName` and `AcceleratorCount` that a Google machine type always comes with."""
    if (match := re.fullmatch(r"(a\d-[a-z]+)-(\d+)g(-nolssd)?", name)) and match[1] in _GOOGLE_GPU_MODELS:
        return _GOOGLE_GPU_MODELS[match[1]], float(match[2])
    if (match := re.fullmatch(r"g2-standard-(\d+)", name)) and int(match[1]) in _G2_GPU_COUNTS:
        return "L4", float(_G2_GPU_COUNTS[int(match[1])])
    return None


def get_families(names: pd.Series) -> pd.Series:
    """Return each type's family in lower case: n2 for n2-standard-8, m5 for m5.large and dsv5 for Standard_D4s_v5."""
    names = names.str.lower()
    is_azure = names.str.match(r"(standard|basic)_")
    azure_families = names.str.replace(r"^[a-z]+_([a-z]+)[\d-]*", r"\1", regex=True).str.replace("_", "")
    other_families = names.str.replace(r"\..*|^([^.]*?)-[^.]*$", r"\1", regex=True)
    return azure_families.where(is_azure, other_families).str.replace(r"[\s=!|<>(),;]+", "_", regex=True)


def get_speed_factors(names: pd.Series, speed: Mapping[str, float]) -> Floats:
    """Return the factor of `catalogue.speed` for each type's family, or 1."""
    factors = {family.lower(): factor for family, factor in speed.items()}
    return get_families(names).map(factors).fillna(1.0).to_numpy(float) if factors else np.ones(len(names))
