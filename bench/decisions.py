"""`decide` on a real catalogue and on a real trace, and its time against the number of futures.

`python bench/decisions.py --cases DIRECTORY --data DIRECTORY [fleet|level|futures|extensive ...]`.
The first directory holds clusters/gcp-today-300, and the second worldcup98/invocation_count.csv.
"""

import argparse
import tempfile
import time
from pathlib import Path

import highspy
import pandas as pd
from measure import measure_wall_time
from scaling_worldcup import SHARDED_TRANSITION

import slaplan
from slaplan.scaling import Scaling

GROWTH = {"factor": "lognormal", "median": 1.0, "sigma": 0.25}
FLEET_DISTRIBUTIONS = {
    "requests.cpu": GROWTH | {"also": ["requests.memory"]},
    "vm_types.e2-*.price": {"factor": "uniform", "low": 0.9, "high": 1.3},
}
ONE_TYPE = {"type": ["web"], "price": [0.2], "count": [100], "throughput": [100]}
TWO_TYPES = {"type": ["small", "large"], "price": [0.2, 0.5], "count": [6, 10], "throughput": [200, 400]}
SERVICES = {  # The trace is real; prices, throughputs and transition times are assumptions.
    "stateless": (ONE_TYPE, {"boot_seconds": 120}),
    "overlap": (ONE_TYPE, {"boot_seconds": 120, "overlap": True}),
    "shards": (TWO_TYPES, SHARDED_TRANSITION),
}
EXTENSIVE_SCENARIO = """
problem = "placement"
requests = "requests.csv"
vm_types = "vm_types.csv"
resources = ["cpu", "memory"]
[uncertainty]
samples = 10
validation_samples = 0
seed = {seed}
[uncertainty.distributions]
"requests.cpu" = {{ factor = "lognormal", median = 1, sigma = 0.25, also = ["requests.memory"] }}
"""


def measure_decision(label: str, problem: object, section: dict, **keywords: object) -> None:
    """Decide, and print a row of the results."""
    start_time = time.monotonic()
    decision = slaplan.decide(problem, uncertainty=section, **keywords)
    costs = decision.alternatives.set_index("alternative")["cost"]
    validation = decision.validation
    row = {
        "case": label,
        "futures": len(decision.futures),
        "seconds": f"{time.monotonic() - start_time:.1f}",
        "cost": f"{decision.cost:,.1f}",
        "gap": f"{decision.gap:.2%}",
        "base case": f"{costs['base'] / decision.cost - 1:+.2%}",
        "known future": f"{costs['known'] / decision.cost - 1:+.2%}",
        "fresh samples": f"{validation['low']:,.0f} to {validation['high']:,.0f}" if validation else "-",
    }
    print("| " + " | ".join(map(str, row.values())) + " |", flush=True)


def build_service(data: Path, name: str) -> Scaling:
    """Build a service under the World Cup's whole trace."""
    vm_types, transition = SERVICES[name]
    return Scaling(
        workload=data / "worldcup98" / "invocation_count.csv",
        columns={"workload": {"time": "period"}},
        vm_types=pd.DataFrame(vm_types),
        commitments=pd.DataFrame({"name": ["one-year"], "discount": [0.37]}),
        penalty_per_violation=0.00002,
        step_seconds=60,
        transition=transition,
    )


def compare_with_extensive_form(cases: Path, service_count: int, seed: int, time_limit: float) -> None:
    """Print `decide` beside HiGHS on the exported extensive form, for the cluster's first services on the E2 family."""
    with tempfile.TemporaryDirectory() as directory:
        scenario = Path(directory, "scenario.toml")
        scenario.write_text(EXTENSIVE_SCENARIO.format(seed=seed))
        cluster = slaplan.load(cases / "clusters" / "gcp-today-300")
        cluster.requests.head(service_count).to_csv(scenario.with_name("requests.csv"), index=False)
        vm_types = cluster.vm_types[["type", "price", "cpu", "memory"]]
        vm_types[vm_types["type"].str.startswith("e2-")].to_csv(scenario.with_name("vm_types.csv"), index=False)
        seconds, decision = measure_wall_time(lambda: slaplan.decide(scenario, time_limit=time_limit, gap=0.01))
        figures = f"{seconds:.1f} | {decision.cost:,.1f} | {decision.gap:.2%}"
        print(f"| {service_count} services, seed {seed} | decide | {figures} |")
        slaplan.export(scenario, scenario.with_name("model.lp"))
        highs = highspy.Highs()
        highs.silent()
        highs.readModel(str(scenario.with_name("model.lp")))
    highs.setOptionValue("time_limit", time_limit)
    highs.setOptionValue("mip_rel_gap", 0.01)
    seconds, _ = measure_wall_time(highs.run)
    info = highs.getInfo()
    print(f"| | HiGHS | {seconds:.1f} | {info.objective_function_value:,.1f} | {info.mip_gap:.2%} |", flush=True)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["fleet", "level", "futures", "extensive"])
    parser.add_argument("--cases", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="the seeds of the samples")
    parser.add_argument("--services", nargs="*", default=list(SERVICES))
    arguments = parser.parse_args()
    cluster = slaplan.load(arguments.cases / "clusters" / "gcp-today-300").replace(today=None)
    print("| case | futures | seconds | cost | gap | base case | known future | fresh samples |\n" + "|---" * 8 + "|")
    for seed in arguments.seeds:
        if "fleet" in arguments.parts:
            section = {"distributions": FLEET_DISTRIBUTIONS, "samples": 20, "seed": seed}
            measure_decision(f"fleet, seed {seed}", cluster, section, time_limit=arguments.time_limit)
        for name in arguments.services if "level" in arguments.parts else ():
            section = {"distributions": {"workload.rate": GROWTH}, "samples": 50, "seed": seed}
            problem = build_service(arguments.data, name)
            measure_decision(f"level, {name}, seed {seed}", problem, section, time_limit=arguments.time_limit)
    for count in (10, 30, 100) if "futures" in arguments.parts else ():
        section = {"distributions": FLEET_DISTRIBUTIONS, "samples": count, "validation_samples": 0}
        measure_decision("fleet, equal work for each future", cluster, section, iterations=1000)
    for service_count in (8, 25) if "extensive" in arguments.parts else ():
        compare_with_extensive_form(arguments.cases, service_count, arguments.seeds[0], arguments.time_limit / 2)


if __name__ == "__main__":
    main()
