"""Tiny random scenarios under every rule, and their optima by trying every plan.

Times, boots, limits and transfers are whole seconds, so the best launch times are whole seconds too.
"""

import random
from functools import cache
from itertools import pairwise, product

import pandas as pd
from placement.reference import ReferenceEvaluator

from slaplan.placement import Placement

TABLES = ("requests", "vm_types", "today", "commitments")


def build_from_dicts(scenario):
    return Placement(**{key: pd.DataFrame(value) if key in TABLES else value for key, value in scenario.items()})


def generate_scenario(seed, tenants=3, horizon=6):
    rng = random.Random(seed)

    def choose_with_chance(chance, value, otherwise=None):
        return value if rng.random() < chance else otherwise

    resources = choose_with_chance(0.3, ["cpu", "memory"], ["cpu"])
    prelaunch = rng.random() < 0.3
    rules = {
        "moves": rng.choice(["none", "own", "own", "any", "any"]),
        "prelaunch": prelaunch,
        "idle": prelaunch or rng.random() < 0.65,
        "move_fee": choose_with_chance(0.4, 0.7, 0),
        "headroom": choose_with_chance(0.15, 0.2, 0),
        "max_moves": choose_with_chance(0.15, rng.randint(0, tenants // 2)),
        "max_violations": choose_with_chance(0.15, rng.randint(0, tenants - 1)),
    }
    step = rng.choice([1, 1, 0.1, 1 / 3])
    vm_types = [
        {
            "type": name,
            "price": 3600 * rng.choice([0, 0.5, 1, 1, 1.5]) * capacity / 6,
            "boot_seconds": rng.randint(0, 2),
            "editions": editions,
            "launch_fee": choose_with_chance(0.5, rng.uniform(0, 4), 0),
            "peak_fee": choose_with_chance(0.25, rng.uniform(0, 5), 0),
            "quota": choose_with_chance(0.2, rng.randint(1, tenants - 1)),
            **{resource: (capacity + rng.randint(0, 2)) * step for resource in resources},
        }
        for name, capacity, editions in [("small", 5, choose_with_chance(0.5, "basic")), ("large", 9, None)]
    ]
    has_today = rng.random() < 0.3
    requests = []
    today = []
    has_labels = rng.random() < 0.3
    for tenant in range(tenants):
        tenant_columns = {
            "tenant": f"t{tenant}",
            "pinned": rng.random() < 0.15,
            "apart": choose_with_chance(0.7 * has_labels, "a"),
        }
        has_initial_vm = has_today and (tenant == 0 or rng.random() < 0.5)
        start = 0 if has_initial_vm else rng.randint(0, horizon - 2)
        if has_initial_vm:
            vm = rng.randint(0, tenants // 2)
            today.append({"vm": f"old{vm}", "type": vm_types[1 - vm % 2]["type"], "tenant": tenant_columns["tenant"]})
        for _ in range(rng.choice([1, 1, 2, 2, 3])):
            sizes = {resource: rng.randint(0, 7) * step for resource in resources}
            details = {"edition": rng.choice(["basic", "basic", "pro"]), "data_gb": rng.randint(0, 2)}
            profile = {"future_interest": rng.randint(0, 3) * step, "credit_factor": rng.choice([0, 1.5])}
            end = start + rng.randint(1, horizon - 2)
            requests.append({**tenant_columns, "start": start, "end": end, **sizes, **details, **profile})
            start += rng.randint(1, horizon // 2)
    if has_today and rng.random() < 0.3:
        today.append({"vm": "idle", "type": "small", "tenant": None})
    sla = {
        kind: {"limit_seconds": rng.randint(0, 2), "penalty_per_second": rng.choice([0, 0.3, 2])}
        for kind in ("rent", "resize", "upgrade", "move")
        if rng.random() < 0.75
    }
    return {
        "requests": requests,
        "vm_types": vm_types,
        **({"today": today} if today else {}),
        "resources": resources,
        "time_unit": "seconds",
        "transfer_seconds_per_gb": 1,
        "sla": {"fixed_penalty": rng.choice([0, 1.1]), **sla},
        "rules": {key: value for key, value in rules.items() if value is not None},
    }


def list_segments(reference):
    """Return (tenant, start, end) for each interval in which a tenant cannot move."""
    cuts = sorted(reference.instants) if reference.rules["moves"] == "any" else []
    segments = []
    for tenant, rows in reference.rows.items():
        for row in rows:
            times = [row["start"], *(time for time in cuts if row["start"] < time < row["end"]), row["end"]]
            segments += [(tenant, start, end) for start, end in pairwise(times)]
    return segments


def enumerate_partitions(count, groups):
    """Yield every assignment of `count` items to the first `groups` groups and new ones."""
    if not count:
        yield ()
        return
    for head in enumerate_partitions(count - 1, groups):
        for group in range(max(groups, max(head, default=-1) + 1) + 1):
            yield (*head, group)


def enumerate_plans(reference):
    segments = list_segments(reference)
    today = list(reference.today)
    for partition in enumerate_partitions(len(segments), len(today)):
        names = [today[group] if group < len(today) else f"v{group}" for group in partition]
        stays = [(tenant, vm, start, end) for (tenant, start, end), vm in zip(segments, names, strict=True)]
        choices = []
        for name in dict.fromkeys(names):
            first, last = (f(stay[i] for stay in stays if stay[1] == name) for f, i in ((min, 2), (max, 3)))
            launches = [
                (vm_type, first - lead_seconds)
                for vm_type, vm_type_row in reference.types.items()
                for lead_seconds in range(vm_type_row["boot_seconds"] * reference.rules["prelaunch"] + 1)
            ]
            kept = [(reference.today[name], reference.first)] if name in today else None
            choices.append([(name, vm_type, launch, last) for vm_type, launch in kept or launches])
        for vms in product(*choices):
            yield vms, stays


@cache
def solve_exhaustively(seed):
    """Return a scenario that is small enough to search, and its optimum or None."""
    rules = generate_scenario(seed)["rules"]  # drawn once, or those that make many segments would be rare
    for attempt in range(1000):
        scenario = generate_scenario(f"{seed}-{attempt}", tenants=2 + seed % 2, horizon=4 + seed % 3) | {"rules": rules}
        reference = ReferenceEvaluator(scenario)
        if 3 <= len(list_segments(reference)) <= 5 - rules["prelaunch"]:
            costs = (reference.price_plan(vms, stays) for vms, stays in enumerate_plans(reference))
            return scenario, min((cost for cost in costs if cost is not None), default=None)
    raise AssertionError("no small scenario")


def transform_scenario(scenario, factor, shift):
    """Multiply all prices by `factor`, add `shift` to all times, and shuffle the rows."""

    def scale_prices(values, *keys):
        return values | {key: values[key] * factor for key in keys if key in values}

    sla = {
        kind: scale_prices(limit, "penalty_per_second")
        for kind, limit in scenario["sla"].items()
        if kind != "fixed_penalty"
    }
    changed = scenario | {
        "requests": [row | {"start": row["start"] + shift, "end": row["end"] + shift} for row in scenario["requests"]],
        "vm_types": [
            scale_prices(vm_type_row, "price", "launch_fee", "peak_fee") for vm_type_row in scenario["vm_types"]
        ],
        "sla": scale_prices(scenario["sla"], "fixed_penalty") | sla,
        "rules": scale_prices(scenario["rules"], "move_fee"),
    }
    rng = random.Random(0)
    return changed | {name: rng.sample(changed[name], len(changed[name])) for name in TABLES if name in changed}
