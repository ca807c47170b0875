"""Seeded families of synthetic scenarios. Each returns the arguments of `Federation`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from slaplan.core.arrays import Bools, Floats
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import REJECT_BOOLEAN, Count, NonNegative
from slaplan.core.types import SettingValues
from slaplan.problems.federation.usage import MAX_CELLS, MAX_TICKS, MILLI, Usage, to_milli

Size = Annotated[int, Field(ge=1, le=25_000), REJECT_BOOLEAN]
Ticks = Annotated[int, Field(ge=1, le=MAX_TICKS), REJECT_BOOLEAN]
MAX_ROWS = 10_000_000  # of the usage table of the family "small"

# Fitted to the 500 VMs of Bitbrains' "rnd" trace for August 2013; bench/federation_traces.py compares the two.
CORES = np.array([1, 2, 4, 8, 16, 32])
SHARE_OF_VMS = np.array([0.47, 0.19, 0.22, 0.11, 0.002, 0.008])
SHARE_IN_BATCHES = np.array([0.02, 0.04, 0.12, 0.7, 0.0, 0.0])  # VMs with long, correlated bursts
SHARE_WITH_SPIKES = 0.25
CORE_GHZ = 2.6
BURST_LEVEL = 0.88  # of the provisioned CPU
TICKS_PER_DAY = 288  # ticks of five minutes
NOISE_OFFSETS = 100_000  # distinct windows in the shared noise series

# Table 1 of the paper.
PAPER_HOSTS = (49, 36, 12, 11, 20)
PAPER_RAM_GB = (128, 128, 100, 128, 96)
PAPER_VMS = (1250, 500, 500, 520, 527)


def build_categories() -> pd.DataFrame:
    """Return the SLA categories. The paper does not publish its prices, so these are assumed."""
    return pd.DataFrame(
        {
            "category": ["gold", "silver", "bronze"],
            "availability": [0.9999, 0.9995, 0.999],
            "max_migrations": [5, 15, 30],
            "price": [0.06, 0.035, 0.02],
            "cpu_price": [0.03, 0.02, 0.015],
            "ram_price": [0.01, 0.008, 0.005],
            "downtime_penalty": [5.0, 2.0, 0.5],
            "migration_penalty": [2.0, 0.5, 0.2],
            "cpu_penalty": [1.5, 0.8, 0.3],
            "ram_penalty": [0.75, 0.4, 0.15],
        }
    )


def build_terms(sellers: list[str]) -> pd.DataFrame:
    """Return the terms of up to five sellers. Compensation rises with price, and the first is not the cheapest."""
    table = {
        "cpu_price": [0.012, 0.014, 0.010, 0.011, 0.013],
        "ram_price": [0.004, 0.005, 0.003, 0.0035, 0.0045],
        "compensation": [0.75, 1.0, 0.5, 0.6, 0.9],
    }
    return pd.DataFrame({"seller": sellers} | {name: column[: len(sellers)] for name, column in table.items()})


def generate_small(*, size: Size = 24, seed: Count = 0, ticks: Ticks = 48) -> SettingValues:
    """Generate `size` VMs of three providers and a broker. Some VMs start late or end early."""
    _check_cell_count(size, ticks, MAX_ROWS, f'Lower one, or use the family "paper", which takes {MAX_CELLS:,}.')
    rng = np.random.default_rng(seed)
    batch_share = np.array([0.1, 0.3, 0.6, 0.8, 0, 0])
    usage = generate_usage(size, ticks, rng, burst_frequency=6.0, batch_share=batch_share, max_cores=8)
    for vm in np.flatnonzero(rng.random(size) < 0.2)[1:]:
        absent_ticks = slice(rng.integers(ticks)) if rng.random() < 0.5 else slice(rng.integers(ticks) + 1, None)
        usage.live[vm, absent_ticks] = False
        usage.use[vm, :, absent_ticks] = 0
    names = ["north", "south", "west", "reseller"]
    hosts = {
        "host": ["oslo", "bergen", "porto", "cork"],
        "provider": ["north", "north", "south", "west"],
        "data_centre": ["oslo", "bergen", "porto", "cork"],
        "count": np.ceil(np.array([2, 1, 2, 1]) * size / 24).astype(int),
        "cores": 8,
        "ghz": 2.9,
        "ram_gb": 32,
        "price": 0.1,
        "power_price": 0.03,
    }
    providers = {"provider": names, "scheduler": "mmwf", "broker": "first-fit", "cloud_broker": "fair-fit"}
    return {
        "providers": pd.DataFrame(providers | {"idle_bid": 0.6, "full_bid": 1.2}),
        "hosts": pd.DataFrame(hosts),
        "categories": build_categories(),
        "terms": build_terms(names[:3]),
        "vms": generate_vm_table(usage, rng.choice(names, size, p=[0.55, 0.2, 0.15, 0.1]), rng),
        "usage": usage.to_frame().astype({"time": int}),
        "time_unit": "seconds",
    }


def generate_paper(
    *, size: Size = 3297, seed: Count = 0, ticks: Ticks = 30 * TICKS_PER_DAY, power_price: NonNegative = 0.0
) -> SettingValues:
    """Generate the five providers of Table 1, scaled to `size` VMs. In the paper, `power_price` is 0."""
    _check_cell_count(size, ticks, MAX_CELLS, "Lower one of them.")
    rng = np.random.default_rng(seed)
    scale = size / sum(PAPER_VMS)
    names = [f"csp{number}" for number in range(1, 6)]
    usage = generate_usage(size, ticks, rng)
    owner = np.searchsorted(np.cumsum(PAPER_VMS) * scale, np.arange(size), side="right")
    host_count = np.rint(np.array(PAPER_HOSTS) * scale).clip(1)
    hosts = {"host": names, "provider": names, "count": host_count, "cores": 30, "ghz": 2.9, "ram_gb": PAPER_RAM_GB}
    return {
        "providers": pd.DataFrame({"provider": names}),
        "hosts": pd.DataFrame(hosts | {"price": 0.5, "power_price": power_price}),
        "categories": build_categories(),
        "terms": build_terms(names),
        "vms": generate_vm_table(usage, np.take(names, owner), rng),
        "usage": replace(usage, tick_seconds=86400 / TICKS_PER_DAY),
    }


def _check_cell_count(size: int, ticks: int, max_cells: int, remedy: str) -> None:
    if size * ticks > max_cells:
        message = f"size = {size:,} times ticks = {ticks:,} exceeds the limit of {max_cells:,}."
        raise InputError(Fault(message, "generate", key="generate.size", remedy=remedy))


def generate_vm_table(usage: Usage, providers: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Return the `vms` table for `usage`, with the owners `providers` and random SLA categories."""
    category = rng.choice(["gold", "silver", "bronze"], len(providers), p=[0.2, 0.3, 0.5])
    cpu, ram = usage.size.T / MILLI
    return pd.DataFrame({"vm": usage.names, "provider": providers, "category": category, "cpu_ghz": cpu, "ram_gb": ram})


def generate_usage(
    vm_count: int,
    tick_count: int,
    rng: np.random.Generator,
    burst_frequency: float = 1.0,
    batch_share: Floats = SHARE_IN_BATCHES,
    max_cores: int = 32,
) -> Usage:
    """Generate mostly idle VMs, some with short spikes and some with long bursts in common.

    `burst_frequency` is a factor on the frequency of bursts in the trace.
    """
    size_class = rng.choice(len(CORES), vm_count, p=SHARE_OF_VMS).clip(max=np.searchsorted(CORES, max_cores))
    cpu = CORES[size_class] * CORE_GHZ
    ram = np.exp2(np.rint(np.log2(cpu * rng.lognormal(-0.2, 0.8, vm_count)))).clip(0.5, 64)
    size = to_milli(np.column_stack([cpu, ram]))
    idle_share = np.column_stack([rng.lognormal(-4.4, 1.4, vm_count), rng.lognormal(-3.4, 1.0, vm_count)])
    idle_use = size * idle_share.clip(max=0.45)
    burst_share = np.column_stack([np.full(vm_count, BURST_LEVEL), rng.uniform(0.05, 0.3, vm_count)])
    burst_use = np.maximum(idle_use, size * burst_share)

    is_batch = rng.random(vm_count) < batch_share[size_class]
    has_spikes = ~is_batch & (rng.random(vm_count) < SHARE_WITH_SPIKES) & (CORES[size_class] <= 8)
    # In the trace, most batches run at the same time.
    is_batch_window = _generate_on_off_series(rng, tick_count, 150 / burst_frequency, 150 / burst_frequency)
    batches = [
        is_batch_window & _generate_on_off_series(rng, tick_count, 120 / burst_frequency, 25 / burst_frequency)
        for _ in range(max(3, vm_count // 100))
    ]
    # Each VM takes a random window of one long noise series, which is much faster than drawing every value.
    noise_series = rng.lognormal(-0.03, 0.25, tick_count + NOISE_OFFSETS).astype(np.float32)
    noise_windows = sliding_window_view(noise_series, tick_count)
    use = np.empty((vm_count, 2, tick_count), np.int32)
    for vm in range(vm_count):
        noise = noise_windows[rng.integers(len(noise_windows), size=2)]
        use[vm] = noise * idle_use[vm, :, None].astype(np.float32)
        if is_batch[vm]:
            is_burst = np.roll(batches[rng.integers(len(batches))], rng.integers(4))
        elif has_spikes[vm]:
            is_burst = _generate_on_off_series(rng, tick_count, 3, rng.lognormal(7, 1.2) / burst_frequency)
        else:
            continue
        use[vm][:, is_burst] = burst_use[vm, :, None] * noise[:, is_burst] ** np.array([[0.3], [2.0]], np.float32)
    np.minimum(use, size[:, :, None].astype(np.int32), out=use)
    names = pd.Index([f"vm-{number}" for number in range(1, vm_count + 1)], dtype="str")
    return Usage(names, use, np.ones((vm_count, tick_count), bool), size)


def _generate_on_off_series(
    rng: np.random.Generator, tick_count: int, mean_on_ticks: float, mean_off_ticks: float
) -> Bools:
    """Generate an alternating Boolean series with geometrically distributed run lengths."""
    cycle_count = int(2 * tick_count / (mean_on_ticks + mean_off_ticks)) + 10
    run_lengths = rng.geometric(1 / np.maximum([mean_off_ticks, mean_on_ticks], 1), (cycle_count, 2)).ravel()
    edges = np.cumsum(run_lengths) - rng.integers(run_lengths[:2].sum())
    return np.searchsorted(edges, np.arange(tick_count), side="right") % 2 == 1


FAMILIES: dict[str, Callable[..., SettingValues]] = {"small": generate_small, "paper": generate_paper}
