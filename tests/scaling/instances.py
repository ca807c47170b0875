"""Builders of small scaling scenarios."""

import numpy as np
import pandas as pd

from slaplan.scaling import Scaling


def generate_scenario(seed, steps=6, stateless=False, **changes):
    """Return random arguments of `Scaling`, with samples and prices that are not aligned with the steps."""
    rng = np.random.default_rng(seed)
    types = int(rng.integers(1, 4))
    count = rng.integers(1, 5 - types + 1, types)
    initial = rng.integers(0, count + 1)
    initial[0] = max(initial[0], 1)
    time = np.unique(np.append(0, rng.uniform(0, 10 * steps - 1, 8).round(1)))
    transition = {
        "boot_seconds": float(rng.choice([0, 3, 10, 14])),
        "shutdown_seconds": float(rng.choice([0, 3, 12])),
        "min_nodes": int(rng.integers(1, initial.sum() + 1)),
    }
    if not stateless:
        transition |= {"shards": 6, "seconds_per_shard": float(rng.choice([0.5, 2, 5])), "overhead_per_shard": 4.0}
        transition |= {"max_added": int(rng.integers(1, 3)), "max_removed": int(rng.integers(1, 3))}
    names = [f"t{vm_type}" for vm_type in range(types)]
    values = {
        "workload": pd.DataFrame(
            {"time": [*time, 10 * steps], "rate": rng.uniform(0, 90 * count.sum(), len(time) + 1)}
        ),
        "gaps": "hold",
        "until": 10 * steps - float(rng.choice([0, 3.5])),
        "vm_types": pd.DataFrame(
            {
                "type": names,
                "price": 3600 * rng.uniform(5, 20, types),
                "count": count,
                "initial": initial,
                "payback": rng.choice([0, 0.1, 0.3], types),
                "throughput": rng.uniform(50, 120, types),
            }
        ),
        "penalty_per_violation": 0.5,
        "step_seconds": 10,
        "performance": {"drop": float(rng.choice([0, 0.05]))},
        "transition": transition,
    }
    if seed % 2:
        quotes = {"time": rng.uniform(-5, 9 * steps, 5), "type": rng.choice(names, 5), "price": rng.uniform(0, 9e4, 5)}
        values["prices"] = pd.DataFrame(quotes)
    return values | changes


def generate_stateless_scenario(seed, overlap, steps=None):
    """Return random arguments of `Scaling` without shards, with at most about 1,000 plans by default."""
    rng = np.random.default_rng([seed, 1])
    count = np.array([[2], [1, 1], [3], [2, 1]][seed % 4])
    values = generate_scenario(seed // 2, steps or {3: 6, 4: 5, 6: 4}[np.prod(count + 1)], stateless=True)
    vm_types = values["vm_types"].sample(len(count), replace=True, random_state=seed).reset_index(drop=True)
    values["vm_types"] = vm_types.assign(
        type=[f"t{index}" for index in range(len(count))],
        count=count,
        initial=rng.integers(0, count + 1),
        price=3600 * rng.uniform(3, 20, len(count)),
        throughput=rng.uniform(50, 120, len(count)),
        payback=rng.choice([0, 0.1, 0.3], len(count) if rng.random() < 0.4 else None),
    )
    values["workload"]["rate"] = rng.uniform(-30, 100 * count.sum(), len(values["workload"])).clip(0)
    if "prices" in values:
        values["prices"]["type"] = rng.choice(values["vm_types"]["type"], len(values["prices"]))
    values["transition"] = {
        "overlap": overlap,
        "boot_seconds": float(rng.choice([0, 3, 10, 14, 20, 27])),
        "shutdown_seconds": float(rng.choice([0, 3, 10, 22])),
        "min_nodes": int(rng.integers(0, values["vm_types"]["initial"].sum() + 1)),
    }
    if rng.random() < 0.3:
        values["transition"] |= {"max_added": 1, "max_removed": int(rng.integers(1, 3))}
    return values


def build_single_type(rates, seconds=60, **changes):
    """Build a problem with one VM type that handles 100 operations per second and costs 1 per minute."""
    values = {
        "workload": pd.DataFrame({"time": seconds * np.arange(len(rates)), "rate": rates}),
        "vm_types": pd.DataFrame({"type": ["a"], "price": 60, "count": 5, "initial": 1, "throughput": 100}),
        "penalty_per_violation": 0.01,
    }
    return Scaling(**values | changes)


def get_rows(result):
    return result.plan.changes.to_numpy().tolist()
