"""Seeded inputs of any size for `features.py`. Each function writes `scenario.toml` or a dump to a directory."""

from pathlib import Path

import highspy
import numpy as np
import pandas as pd
from kubernetes_scale import build_catalogue, write_dump

import slaplan

ZONES = ("a", "b", "c")
PODS_PER_NODE = 30
LAST_TIME = "2027-03-01T00:00"
NOW = "2027-03-01T00:01"
PLACEMENT_KEYS = """problem = "placement"
requests = "requests.csv"
vm_types = "vm_types.csv"
resources = ["cpu", "memory"]
"""


def write_kubernetes_dump(directory: Path, pod_count: int, seed: int) -> None:
    write_dump(directory / "cluster.json", pod_count, pod_count // PODS_PER_NODE, seed, pinned_share=0.002)
    build_catalogue().to_csv(directory / "prices.csv", index=False)


def write_imported_cluster(directory: Path, pod_count: int, seed: int) -> None:
    write_kubernetes_dump(directory, pod_count, seed)
    slaplan.import_kubernetes([directory / "cluster.json"], directory / "imported", catalogue=directory / "prices.csv")
    for path in (directory / "imported").iterdir():
        path.rename(directory / path.name)


def draw_requests(row_count: int, random: np.random.Generator) -> pd.DataFrame:
    cpu = random.lognormal(-0.5, 0.8, row_count).clip(0.05, 6).round(2)
    memory = (cpu * random.choice([1, 2, 4, 8], row_count)).round(2)
    return pd.DataFrame({"tenant": [f"service-{index}" for index in range(row_count)], "cpu": cpu, "memory": memory})


def write_snapshot(directory: Path, requests: pd.DataFrame, keys: str) -> None:
    requests.to_csv(directory / "requests.csv", index=False)
    build_catalogue().query("type.str.startswith('n2-') and cpu <= 32").to_csv(directory / "vm_types.csv", index=False)
    (directory / "scenario.toml").write_text(PLACEMENT_KEYS + keys)


def write_plain_snapshot(directory: Path, tenant_count: int, seed: int) -> None:
    write_snapshot(directory, draw_requests(tenant_count, np.random.default_rng(seed)), "")


def write_cluster_rules(directory: Path, tenant_count: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    requests = draw_requests(tenant_count // 3, random)
    requests["replicas"] = random.integers(1, 6, len(requests))
    requests["max_per_vm"] = pd.Series(1, requests.index, dtype="Int64").where(random.random(len(requests)) < 0.5)
    requests["max_skew"] = pd.Series(1, requests.index, dtype="Int64").where(random.random(len(requests)) < 0.3)
    write_snapshot(directory, requests, f"zones = {list(ZONES)}\noverhead.cpu = 0.3\nrules.max_types = 3\n")


def write_survival(directory: Path, tenant_count: int, seed: int) -> None:
    requests = draw_requests(tenant_count, np.random.default_rng(seed))
    write_snapshot(directory, requests, f'zones = {list(ZONES)}\nrules.survive = "zone"\n')


def write_consolidation(directory: Path, tenant_count: int, seed: int) -> None:
    """Write a fleet of one type, filled by next fit to 60% of its capacity."""
    requests = draw_requests(tenant_count, np.random.default_rng(seed))
    share = np.maximum(requests["cpu"] / 32, requests["memory"] / 128)
    vm = (share.cumsum() // 0.6).astype(int)
    today = pd.DataFrame({"vm": "node-" + vm.astype(str), "type": "n2-standard-32", "tenant": requests["tenant"]})
    today.to_csv(directory / "today.csv", index=False)
    write_snapshot(directory, requests, 'today = "today.csv"\nrules.move_fee = 2\n')


def write_service(directory: Path, day_count: int, seed: int) -> None:
    """Write a stateless service with a daily cycle and one row a minute."""
    times = pd.date_range(end=LAST_TIME, periods=day_count * 1440, freq="min")
    cycle = np.sin(2 * np.pi * np.arange(len(times)) / 1440)
    rate = (2000 + 1200 * cycle) * np.random.default_rng(seed).lognormal(0, 0.08, len(times))
    pd.DataFrame({"time": times, "rate": rate.round(1)}).to_csv(directory / "load.csv", index=False)
    (directory / "vm_types.csv").write_text("type,price,count,throughput\nweb,0.1,60,100\n")
    (directory / "scenario.toml").write_text(
        'problem = "scaling"\nworkload = "load.csv"\nvm_types = "vm_types.csv"\n'
        "transition = {overlap = true, boot_seconds = 120}\nlimits.max_violation_share = 0.005\n"
    )


def write_job_log(directory: Path, job_count: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    jobs = {
        "class": random.choice(["gold", "silver", "bronze"], job_count),
        "arrival": random.exponential(0.02, job_count).cumsum().round(4),
        "duration": (0.01 + random.lognormal(-0.5, 1, job_count)).round(4),
    }
    pd.DataFrame(jobs).to_csv(directory / "jobs.csv", index=False)
    (directory / "classes.csv").write_text("class,max_rejection\ngold,0.002\nsilver,0.02\nbronze,0.1\n")
    (directory / "scenario.toml").write_text('problem = "reservation"\nclasses = "classes.csv"\nlog = "jobs.csv"\n')


def write_solved_model(directory: Path, tenant_count: int, seed: int) -> None:
    """Write a snapshot, and `model.sol` with the first solution that HiGHS finds for its exported model."""
    write_plain_snapshot(directory, tenant_count, seed)
    slaplan.export(slaplan.load(directory), directory / "model.mps")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(directory / "model.mps"))
    solver.setOptionValue("mip_max_improving_sols", 1)
    solver.run()
    solver.writeSolution(str(directory / "model.sol"), 0)
