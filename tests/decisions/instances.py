"""Random small two-stage problems, each as futures for the reference and as arguments of `decide`."""

import random
from dataclasses import dataclass

import pandas as pd

from slaplan.placement import Placement
from slaplan.scaling import Scaling


@dataclass
class Case:
    futures: list
    weights: list
    objective: str
    top_up: float
    problem: object
    variants: dict

    def get_arguments(self, fixed):
        weights = dict(zip(["base", *self.variants], self.weights, strict=True))
        section = {"weights": weights, "fixed": fixed, "objective": self.objective, "top_up": self.top_up}
        return {"variants": self.variants, "uncertainty": section, "threads": 1}


def build_case(rng, futures, build_tables, build_problem):
    shares = [rng.randint(1, 5) for _ in futures]
    weights = [share / sum(shares) for share in shares]
    variants = {f"future-{index}": build_tables(future) for index, future in enumerate(futures[1:], 1)}
    objective = rng.choice(["expected", "expected", "worst"])
    return Case(
        futures, weights, objective, rng.choice([1.0, 1.3, 2.5, 4.0]), build_problem(build_tables(futures[0])), variants
    )


def generate_placement_case(seed, is_snapshot):
    rng = random.Random(seed)
    has_quotas = is_snapshot and rng.random() < 0.4
    vm_types = [
        {
            "type": f"type-{index}",
            "price": round(cpu * rng.uniform(0.08, 0.14), 2),
            "cpu": cpu,
            "launch_fee": rng.choice([0, 0, 20 if is_snapshot else 0.2]),
            "quota": rng.randint(1, 3) if has_quotas and index else None,
        }
        for index, cpu in enumerate([8, *rng.sample([2, 3, 4, 5, 6], rng.randint(1, 2))])
    ]
    shared = {}
    if is_snapshot and rng.random() < 0.25:
        shared["max_types"] = rng.randint(1, 2)
    if not is_snapshot or rng.random() < 0.25:
        shared["commitment"] = {
            "name": "plan",
            "discount": rng.choice([0.2, 0.37, 0.6]),
            "types": " ".join(vm_type["type"] for vm_type in rng.sample(vm_types, 2)),
            "owned": rng.choice([0, 0.3, 0.9]),
            "may_buy": not is_snapshot or rng.random() < 0.4,
        }

    def generate_future():
        requests = []
        for index in range(rng.randint(1, 5 if is_snapshot else 4)):
            request = {"tenant": f"tenant-{index}", "cpu": rng.randint(1, 6), "apart": rng.choice(["", "", "a"])}
            start = rng.randint(0, 4)
            requests.append(request if is_snapshot else request | {"start": start, "end": start + rng.randint(1, 4)})
        prices = [vm_type | {"price": vm_type["price"] * rng.choice([1, 1, 1, 1.5])} for vm_type in vm_types]
        return shared | {"requests": requests, "vm_types": prices}

    def build_tables(future):
        return {name: pd.DataFrame(future[name]) for name in ("requests", "vm_types")}

    def build_problem(tables):
        commitments = pd.DataFrame([shared["commitment"]]) if "commitment" in shared else None
        rules = {"max_types": shared.get("max_types"), "moves": "none"}
        return Placement(**tables, resources=["cpu"], commitments=commitments, rules=rules)

    return build_case(rng, [generate_future() for _ in range(rng.randint(2, 3))], build_tables, build_problem)


def generate_scaling_case(seed):
    rng = random.Random(seed)
    vm_type = {
        "type": "web",
        "price": rng.choice([0.2, 0.35]),
        "count": 4,
        "initial": rng.randint(1, 3),
        "throughput": 10,
    }
    commitment = {"name": "plan", "discount": rng.choice([0.2, 0.37, 0.6]), "owned": rng.choice([0, 0, 0.3])}
    shared = {"vm_types": [vm_type], "commitment": commitment, "penalty": rng.choice([5e-6, 1e-5, 1e-4])}
    futures = [shared | {"rates": [rng.randint(0, 40) for _ in range(4)]} for _ in range(rng.randint(2, 3))]

    def build_tables(future):
        return {"workload": pd.DataFrame({"time": [0, 3600, 7200, 10800], "rate": future["rates"]})}

    def build_problem(tables):
        return Scaling(
            **tables,
            vm_types=pd.DataFrame([vm_type]),
            commitments=pd.DataFrame([commitment]),
            penalty_per_violation=shared["penalty"],
            transition={"max_added": 1, "max_removed": 1},
        )

    return build_case(rng, futures, build_tables, build_problem)
