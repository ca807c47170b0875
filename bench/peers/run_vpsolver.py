"""Solve VPSolver's arc-flow model with HiGHS, for the instance in standard input. See `placement_peers.py`."""

import ast
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import highspy

PROGRAM_DIRECTORY = Path(sys.executable).parent


def format_instance(instance: dict) -> str:
    """Return the instance in VPSolver's format for multiple-choice vector packing."""
    lines = [[len(instance["capacities"][0])], [len(instance["prices"])]]
    for capacity, price, quota in zip(instance["capacities"], instance["prices"], instance["quotas"], strict=True):
        lines.append([*capacity, price, quota or -1])
    lines.append([len(instance["sizes"])])
    for size, count in zip(instance["sizes"], instance["counts"], strict=True):
        lines += [[1, count], size]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def run_program(name: str, *arguments: str, directory: Path, timeout: float | None = None) -> str:
    command = [PROGRAM_DIRECTORY / name, *arguments]
    return subprocess.run(command, cwd=directory, timeout=timeout, check=True, capture_output=True, text=True).stdout


def solve_instance(instance: dict, directory: Path) -> dict:
    start_time = time.perf_counter()
    deadline = start_time + instance["time_limit"]
    (directory / "instance.mvp").write_text(format_instance(instance))
    try:
        run_program("vbp2afg", "instance.mvp", "graph.afg", directory=directory, timeout=instance["time_limit"])
        run_program("afg2mps", "graph.afg", "model.mps", directory=directory, timeout=deadline - time.perf_counter())
    except subprocess.TimeoutExpired:
        return {"bins": [], "bound": None, "seconds": time.perf_counter() - start_time}
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(directory / "model.mps"))
    highs.setOptionValue("mip_rel_gap", 0.0)
    highs.setOptionValue("time_limit", max(deadline - time.perf_counter(), 0.0))
    highs.run()
    seconds = time.perf_counter() - start_time
    bins = []
    if highs.getSolution().value_valid:
        flows = zip(highs.getLp().col_names_, map(round, highs.getSolution().col_value), strict=True)
        (directory / "flows.sol").write_text("".join(f"{name} {flow}\n" for name, flow in flows if flow))
        output = run_program("vbpsol", "graph.afg", "flows.sol", "0", "1", directory=directory)
        _, patterns_by_type = ast.literal_eval(output[output.index("PYSOL=") + len("PYSOL=") :])
        for bin_type, patterns in enumerate(patterns_by_type):
            for count, items in patterns:
                bins += [[bin_type, [item for item, _ in items]]] * count
    return {"bins": bins, "bound": max(highs.getInfo().mip_dual_bound, 0.0), "seconds": seconds}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        print(json.dumps(solve_instance(json.load(sys.stdin), Path(directory_name))))
