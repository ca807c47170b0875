"""Seeded families of scenarios. Each returns the arguments of `Scaling`."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from slaplan.core.arrays import Floats
from slaplan.core.settings import Count
from slaplan.core.types import SettingValues

Size = Annotated[int, Field(ge=2, le=5_000_000)]
Load = Annotated[float, Field(ge=1, le=1e9)]  # operations per second

DAY_SECONDS = 86400
EPOCH_SECONDS = 600  # of the paper's periodic workload
LONG_SPIKE = (120, 420)  # start and end in seconds
SHORT_SPIKE = (720, 735)
TROUGH_LOAD = 5_500.0
PEAK_LOAD = 23_000.0
BASE_LOAD = 9_000.0
SPIKE_LOAD = 24_000.0
TABLE_I = {
    "boot_seconds": 3,
    "shutdown_seconds": 2,
    "seconds_per_shard": 4,
    "overhead_per_shard": 1000,
    "shards": 10,
    "max_added": 1,
    "max_removed": 1,
}


def generate_daily(
    *,
    size: Size = 2016,
    seed: Count = 0,
    types: Annotated[int, Field(ge=1, le=60)] = 3,
    count: Annotated[int, Field(ge=1, le=20_000)] = 4,
) -> SettingValues:
    """Generate `size` five-minute samples with a daily cycle, lower load at weekends and random spikes.

    The first of the `types` is private, and the others are rented. Each type has `count` VMs.
    """
    rng = np.random.default_rng(seed)
    type_index = np.arange(types)
    throughput = 500 + 270 * type_index + 40 * (type_index % 3) ** 2
    vm_types = pd.DataFrame(
        {
            "type": ["own", *(f"rented-{number}" for number in type_index[1:])],
            "provider": np.where(type_index == 0, "private", "public"),
            "price": (throughput * np.where(type_index == 0, 3.0e-4, 4.2e-4 * 0.99**type_index)).round(3),
            "count": count,
            "throughput": throughput,
            "payback": np.where(type_index == 0, 0.0, 1e-6),
        }
    )
    time = 300 * np.arange(size)
    daily_cycle = (
        1 - 0.55 * np.cos(2 * np.pi * (time / DAY_SECONDS - 0.15)) + 0.12 * np.sin(4 * np.pi * time / DAY_SECONDS)
    )
    drift = np.convolve(rng.normal(0, 0.015, size), 0.9 ** np.arange(60))[:size]
    spike_heights = (rng.random(size) < 1 / 500) * rng.uniform(0.2, 0.5, size)
    spikes = np.convolve(spike_heights, np.sin(np.linspace(0, np.pi, 20)) ** 2)[:size]
    shape = (
        daily_cycle * np.where(time // DAY_SECONDS % 7 >= 5, 0.7, 1.0) * np.exp(drift + rng.normal(0, 0.01, size))
        + spikes
    )
    return {
        "workload": pd.DataFrame({"time": time, "rate": np.rint(0.4 * count * throughput.sum() * shape).astype(int)}),
        "vm_types": vm_types,
        "penalty_per_violation": 1e-5,
        "transition": {
            "boot_seconds": 120,
            "shutdown_seconds": 30,
            "shards": 24,
            "seconds_per_shard": 15,
            "overhead_per_shard": 20,
            "max_added": 2,
            "max_removed": 1,
            "min_nodes": min(2, types * count),
        },
    }


def generate_paper(
    *, size: Size = 1000, seed: Count = 0, trough_load: Load = TROUGH_LOAD, peak_load: Load = PEAK_LOAD
) -> SettingValues:
    """Generate `size` seconds of the periodic workload in the paper's §V-A.

    The paper gives its shape but not its levels. One VM handles the default `trough_load`, as §V-B states.
    """
    seconds = [0, 60, 250, 260, 295, 300, 315, 320, 475, 480, 495, 500, EPOCH_SECONDS]
    heights = np.array([0, 0.8, 1, 0, 0, 0.7, 0.7, 0, 0, 0.6, 0.6, 0, 0])  # 0 is the trough, and 1 is the peak
    loads = trough_load + heights * (peak_load - trough_load)
    loads[[0, -1]] = 0.75 * trough_load  # the load decreases after the second spike
    return _build_paper_scenario(np.interp(np.arange(size) % EPOCH_SECONDS, seconds, loads), seed)


def generate_paper_spikes(
    *, size: Size = 1000, seed: Count = 0, base_load: Load = BASE_LOAD, spike_load: Load = SPIKE_LOAD
) -> SettingValues:
    """Generate the spikes of the paper's §V-C, at 120–420 s and 720–735 s. Their levels are assumptions."""
    time = np.arange(size) % 1000
    is_spike = np.any([(time >= start) & (time < end) for start, end in (LONG_SPIKE, SHORT_SPIKE)], axis=0)
    return _build_paper_scenario(np.where(is_spike, spike_load, base_load), seed)


def _build_paper_scenario(rate: Floats, seed: int) -> SettingValues:
    noise = np.random.default_rng(seed).uniform(0.95, 1.05, len(rate))
    table_ii = pd.DataFrame(
        {
            "type": ["prv-a", "prv-b", "pub1-a", "pub1-b", "pub2-a", "pub2-b"],
            "provider": ["prv", "prv", "pub1", "pub1", "pub2", "pub2"],
            "cores": [4, 2, 4, 4, 4, 4],
            "ghz": [3.2, 2.4, 2.4, 2.4, 3.2, 3.4],
            "ram_gb": [8, 6, 3, 4, 8, 8],
            "payback": [0, 0, 0.3, 0.15, 0.25, 0.2],
            "price": 3600 * np.array([35, 40, 55, 60, 65, 75]),  # the paper's are per second
            "count": 1,
            "initial": [1, 1, 0, 0, 0, 0],
        }
    )
    return {
        "workload": pd.DataFrame({"time": np.arange(len(rate)), "rate": np.rint(rate * noise).astype(int)}),
        "vm_types": table_ii,
        "penalty_per_violation": 0.3,
        "horizon_seconds": 60,
        "season_seconds": EPOCH_SECONDS,
        "performance": {"profile": _generate_profile()},
        "transition": dict(TABLE_I),
    }


def _generate_profile(run_count: int = 120) -> pd.DataFrame:
    """Generate synthetic runs with the trends of the paper's §III-A, whose measurements are not published."""
    rng = np.random.default_rng(0)
    nodes = rng.integers(1, 6, run_count, endpoint=True)
    cores = rng.choice([2, 3, 4], run_count)
    ghz = rng.choice([2.4, 2.8, 3.2, 3.4], run_count)
    ram_gb = rng.choice([3, 4, 6, 8], run_count)
    throughput = nodes * (2200 + 900 * cores + 150 * ghz + 40 * ram_gb) * rng.normal(1, 0.03, run_count)
    drop = (0.004 + 0.03 / np.sqrt(nodes * cores) + 0.01 / ram_gb) * rng.lognormal(0, 0.15, run_count)
    shape = {"nodes": nodes, "cores": cores, "ghz": ghz, "ram_gb": ram_gb}
    return pd.DataFrame(shape | {"throughput": np.rint(throughput).astype(int), "drop": drop.round(4)})


FAMILIES: dict[str, Callable[..., SettingValues]] = {
    "daily": generate_daily,
    "paper": generate_paper,
    "paper-spikes": generate_paper_spikes,
}
