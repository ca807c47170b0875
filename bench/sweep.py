"""The time of a sweep of 200 runs as one command: on one core, on two, and on a Dask cluster of two workers.

python bench/sweep.py [ITERATIONS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from distributed import LocalCluster
from measure import measure_wall_time, print_measurement

SCENARIO = 'problem = "placement"\n[generate]\nsize = 50\n'
SWEEP_OPTIONS = ["--vary", "generate.seed=0..49", "--vary", "rules.move_fee=0,10,20,40", "--method", "search", "--json"]
TARGET_SPEEDUP = 1.7


def run_sweep(directory: Path, output_name: str, iterations: str, *options: str) -> tuple[float, list[float]]:
    """Return the command's wall-clock seconds and the costs of its runs."""
    command = [sys.executable, "-m", "slaplan", "sweep", "scenario.toml", *SWEEP_OPTIONS, *options]
    command += ["--iterations", iterations, "--out", output_name]
    seconds, output = measure_wall_time(
        lambda: subprocess.check_output(command, cwd=directory, stderr=subprocess.DEVNULL)
    )
    return seconds, [run["cost"] for run in json.loads(output)]


def main(iterations: str = "300") -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "scenario.toml").write_text(SCENARIO)
        serial_seconds, serial_costs = run_sweep(directory, "serial", iterations, "--jobs", "1")
        print_measurement(f"{len(serial_costs)} runs of {iterations} iterations, one core", f"{serial_seconds:.1f} s")
        seconds, parallel_costs = run_sweep(directory, "parallel", iterations, "--jobs", "2")
        speedup = serial_seconds / seconds
        print_measurement(
            "two cores", f"{seconds:.1f} s, {speedup:.2f}×", f"{TARGET_SPEEDUP}×", speedup >= TARGET_SPEEDUP
        )
        with LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            seconds, dask_costs = run_sweep(directory, "dask", iterations, "--scheduler", cluster.scheduler_address)
        print_measurement("Dask, two workers", f"{seconds:.1f} s, {serial_seconds / seconds:.2f}×")
        is_identical = serial_costs == parallel_costs == dask_costs and None not in serial_costs
        print_measurement("costs", "the same" if is_identical else "different", "the same", is_identical)
        seconds, _ = run_sweep(directory, "parallel", iterations)
        print_measurement("resuming the finished sweep", f"{seconds:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
