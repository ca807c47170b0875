"""The CPU time of each feature through the command line and Python, on a small and a larger generated input.

    python bench/features.py [FEATURE]... [--seed N] [--time-limit SECONDS] [--only command] [--directory DIR]

Each figure is that of a new process and its children, with one thread, and includes start-up. A feature that searches
gets the time limit, so its excess over that limit is the overhead. Prints a Markdown table.
"""

import argparse
import resource
import shlex
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import feature_inputs as inputs
from commands import run_process


class Feature(NamedTuple):
    """In `command`, LIMITS stands for the options of a search. `python` has them as the dict `limits`."""

    write_input: Callable[[Path, int, int], None]
    sizes: tuple[int, ...]
    unit: str
    command: str | None
    python: str


SOLVE = ("solve . LIMITS --out plan", "slaplan.solve(slaplan.load('.'), **limits).save('plan-python')")
METHODS = ["best-fit", "first-fit-decreasing"]
FEATURES = {
    "import": Feature(
        inputs.write_kubernetes_dump,
        (3_000, 30_000),
        "pods",
        "import kubernetes cluster.json --catalogue prices.csv --out imported",
        "slaplan.import_kubernetes(['cluster.json'], 'imported-python', catalogue='prices.csv')",
    ),
    "solve-imported": Feature(inputs.write_imported_cluster, (3_000, 30_000), "pods", *SOLVE),
    "solve-rules": Feature(inputs.write_cluster_rules, (30, 3_000, 30_000), "tenants", *SOLVE),
    "solve-survive": Feature(inputs.write_survival, (30, 3_000, 30_000), "tenants", *SOLVE),
    "solve-consolidation": Feature(inputs.write_consolidation, (30, 3_000, 30_000), "tenants", *SOLVE),
    "explain": Feature(
        inputs.write_cluster_rules,
        (30, 3_000),
        "tenants",
        "explain . LIMITS --out explanation",
        "slaplan.explain(slaplan.load('.'), **limits).save('explanation-python')",
    ),
    "front": Feature(
        inputs.write_consolidation,
        (30, 3_000),
        "tenants",
        "front . --against moves LIMITS --out front",
        "slaplan.placement.front(slaplan.load('.'), against='moves', **limits).save('front-python')",
    ),
    "export": Feature(
        inputs.write_plain_snapshot,
        (10, 100),
        "tenants",
        "export . model.mps",
        "slaplan.export(slaplan.build_model(slaplan.load('.')), 'python.mps')",
    ),
    "solve-model": Feature(
        inputs.write_plain_snapshot,
        (10, 100),
        "tenants",
        "solve . --method milp LIMITS",
        "slaplan.solve_model(slaplan.build_model(slaplan.load('.')), **limits)",
    ),
    "check-solution": Feature(
        inputs.write_solved_model,
        (10, 40),
        "tenants",
        "check . model.sol",
        "slaplan.check(slaplan.load('.'), 'model.sol')",
    ),
    "tune": Feature(
        inputs.write_service,
        (2, 8),
        "days",
        "tune . --holdout 1d --out tuned",
        "slaplan.tune('.', '1d', 'tuned-python')",
    ),
    "control": Feature(
        inputs.write_service,
        (3, 30),
        "days",
        f"control . --history load.csv --current web=20 --now {inputs.NOW}",
        f"import pandas; slaplan.control('.', 'load.csv', current=dict(web=20), now=pandas.Timestamp('{inputs.NOW}'))",
    ),
    "pool": Feature(inputs.write_job_log, (10_000, 100_000), "jobs", *SOLVE),
    "compare": Feature(
        inputs.write_consolidation,
        (300, 30_000),
        "tenants",
        f"compare . --method {' --method '.join(METHODS)} --jobs 1 --format latex",
        f"slaplan.benchmark(['.'], {METHODS}, reference=None, jobs=1).latex()",
    ),
    "read": Feature(inputs.write_consolidation, (50_000, 500_000), "tenants", None, "slaplan.load('.')"),
}


def measure_process(arguments: list[str], directory: Path) -> list[str]:
    """Return the cells for the CPU seconds, the wall-clock seconds and the peak gigabytes of a Python process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall_seconds, gigabytes, exit_code, _ = run_process(arguments, str(directory))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    outcome = f" (exit code {exit_code})" if exit_code else ""
    return [f"{cpu_seconds:.1f}{outcome}", f"{wall_seconds:.1f}", f"{gigabytes:.2f}"]


def measure_feature(feature: Feature, directory: Path, time_limit: float, interfaces: list[str]) -> list[str]:
    """Return the cells of both interfaces for the input in `directory`."""
    cells = {"command": ["-"] * 3, "python": ["-"] * 3}
    if feature.command and "command" in interfaces:
        command = feature.command.replace("LIMITS", f"--time-limit {time_limit} --threads 1")
        cells["command"] = measure_process(["-m", "slaplan", *shlex.split(command)], directory)
    if "python" in interfaces:
        program = f"import slaplan; limits = dict(time_limit={time_limit}, threads=1); {feature.python}"
        cells["python"] = measure_process(["-c", program], directory)
    return [*cells["command"], *cells["python"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=list(FEATURES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time-limit", type=float, default=2.0)
    parser.add_argument("--only", choices=["command", "python"], help="measure one interface")
    parser.add_argument("--directory", type=Path, help="keep the inputs and outputs in this new directory")
    options = parser.parse_args()
    interfaces = [options.only] if options.only else ["command", "python"]
    print("| feature | size | command: CPU s | wall s | GB | Python: CPU s | wall s | GB |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in options.features:
            feature = FEATURES[name]
            for size in feature.sizes:
                directory = (options.directory or Path(temporary_directory)) / f"{name}-{size}"
                directory.mkdir(parents=True)
                with ProcessPoolExecutor(1) as executor:  # Later children would inherit this process's peak memory.
                    executor.submit(feature.write_input, directory, size, options.seed).result()
                cells = measure_feature(feature, directory, options.time_limit, interfaces)
                print(f"| {name} | {size:,} {feature.unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
