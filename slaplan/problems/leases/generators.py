"""Seeded scenario generators. Each returns the keyword arguments of `Leases`."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from slaplan.core.arrays import Floats
from slaplan.core.settings import Count, Share
from slaplan.core.types import SettingValues
from slaplan.problems.leases.readers.columns import MAX_ROWS, WEIGHTS

SLOTS_PER_NODE = 4
MEAN_DURATION_SECONDS = 300
MEAN_MACHINES_PER_LEASE = 1.8
NODE_TYPES = pd.DataFrame(
    {"os": ["linux", "linux", "windows"], "software": ["java mysql", "java", "java mysql"], "memory": [16, 12, 16]}
)


def generate_paper_like(
    *,
    size: Annotated[int, Field(ge=1, le=MAX_ROWS["leases"])] = 100,
    seed: Count = 0,
    sites: Annotated[int, Field(ge=1, le=MAX_ROWS["sites"])] = 2,
    nodes_per_site: Annotated[int, Field(ge=1, le=MAX_ROWS["nodes"])] = 3,
    load: Annotated[float, Field(ge=0.01, le=100)] = 1.2,
    defaulting_share: Share = 0.05,
) -> SettingValues:
    """Generate `size` leases with Poisson arrivals on a ring of sites, requesting `load` times all slots.

    The paper gives only the numbers of sites and leases, so every distribution is this project's choice.
    """
    rng = np.random.default_rng(seed)
    site_names = np.array([f"site-{site + 1}" for site in range(sites)])
    neighbours = [_format_ring_neighbours(site_names.tolist(), site) for site in range(sites)]
    node_count = min(sites * nodes_per_site, MAX_ROWS["nodes"] + 1)  # the reader rejects a count above the limit
    site, position = np.divmod(np.arange(node_count), nodes_per_site)
    nodes = pd.DataFrame(
        {
            "node": [f"node-{node + 1}" for node in range(node_count)],
            "site": site_names[site],
            "speed": np.array([3000, 2400, 2000])[(site + position) % 3],
            "slots": SLOTS_PER_NODE,
            "precedence": rng.integers(1, 10, node_count, endpoint=True),
        }
    ).join(NODE_TYPES.iloc[position % 3].reset_index(drop=True))

    machines = rng.choice([1, 2, 3, 4], size, p=[0.5, 0.3, 0.1, 0.1])
    duration = rng.lognormal(np.log(MEAN_DURATION_SECONDS) - 0.18, 0.6, size).clip(20).round()
    mean_interarrival_time = MEAN_MACHINES_PER_LEASE * MEAN_DURATION_SECONDS / (load * SLOTS_PER_NODE * node_count)
    arrival = np.cumsum(rng.exponential(mean_interarrival_time, size)).round()
    cpu = rng.choice([1500, 2000, 2400, 3000], size, p=[0.35, 0.35, 0.2, 0.1])
    memory = rng.choice([1, 2, 4, 8], size, p=[0.2, 0.3, 0.35, 0.15])
    max_wait = rng.integers(10, 180, size, endpoint=True)
    list_price = machines * duration / 60 * (cpu / 4000 + memory / 8)
    payment = (list_price * rng.lognormal(0, 0.4, size)).round(2).clip(0.01)
    popularity = np.where(np.arange(sites) % 2, 1.0, 2.0)

    def draw_penalty(low: float, high: float) -> Floats:
        return (payment * rng.uniform(low, high, size)).round(2)

    leases = {
        "lease": [f"lease-{lease + 1}" for lease in range(size)],
        "site": rng.choice(site_names, size, p=popularity / popularity.sum()),
        "arrival": arrival.astype(int),
        "duration": duration.astype(int),
        "machines": machines,
        "cpu": cpu,
        "memory": memory,
        "max_wait": max_wait,
        "deadline": (arrival + max_wait + duration * rng.uniform(1.2, 2.5, size)).astype(int),
        "os": rng.choice(["linux", "windows", ""], size, p=[0.55, 0.25, 0.2]),
        "software": rng.choice(["", "java", "mysql"], size, p=[0.5, 0.3, 0.2]),
        "payment": payment,
        "flexibility": rng.choice([0, 0.25, 0.5], size, p=[0.4, 0.4, 0.2]),
        "pays": np.where(rng.random(size) < defaulting_share, "no", "yes"),
        **{weight: rng.integers(1, 10, size, endpoint=True) for weight in WEIGHTS},
        "penalty_wait": draw_penalty(0.1, 0.7),
        "penalty_memory": draw_penalty(0.5, 1.2),
        "penalty_cpu": draw_penalty(0.5, 1.2),
        "penalty_machines": draw_penalty(0.5, 1.2),
        "penalty_payment": draw_penalty(0.2, 0.6),
    }
    return {
        "sites": pd.DataFrame({"site": site_names, "neighbours": neighbours}),
        "nodes": nodes,
        "leases": pd.DataFrame(leases),
    }


def _format_ring_neighbours(site_names: list[str], site: int) -> str:
    """Return the `neighbours` cell of `site`, which lists its successor and its predecessor on the ring."""
    if len(site_names) == 1:
        return ""
    return " ".join(dict.fromkeys([site_names[(site + 1) % len(site_names)], site_names[site - 1]]))


FAMILIES: dict[str, Callable[..., SettingValues]] = {"paper-like": generate_paper_like}
