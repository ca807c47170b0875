"""`rhc` against a tuned HPA on held-out weeks of real traffic, both deciding every 15 s.

`python bench/scaling_control.py --data DIRECTORY`, where DIRECTORY holds worldcup98/, cloudwatch/ and bitbrains/.
The HPA's target, tolerance and window are tuned on the week before. `rhc` runs with its defaults, which were chosen on
the World Cup's weeks up to 28 June. The traces are real; prices, throughputs and transition times are assumptions.
"""

import argparse
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure_wall_time

import slaplan
from slaplan.scaling import Scaling
from slaplan.studies.tuning.search import simulate_controller, tune_threshold

WEEK = pd.Timedelta(days=7)
HELD_OUT_WEEKS = {
    "worldcup": ["1998-06-29", "1998-07-06", "1998-07-13"],
    "cloudwatch": ["2014-04-17"],
    "bitbrains": ["2013-08-08", "2013-08-15", "2013-08-22"],
}
PRICE = 0.1  # per VM and hour
TRAINING_PEAK_VMS = 50
POOL_VMS = 100
PENALTY_RATIO = 50  # the penalty for a failed request, over the rent for serving it on a full VM
SLO = 0.001


def read_trace(data: Path, name: str) -> pd.DataFrame:
    """Return a trace with the columns `time` and `rate`."""
    if name != "bitbrains":
        path, seconds = {
            "worldcup": ("worldcup98/invocation_count.csv", 60),
            "cloudwatch": ("cloudwatch/elb_request_count_8c0756.csv", 300),
        }[name]
        table = pd.read_csv(data / path, names=["time", "rate"], header=0, parse_dates=["time"])
        return table.assign(rate=table["rate"] / seconds)
    usages = []
    with tarfile.open(data / "bitbrains" / "rnd-2013-8.tar.xz", "r|xz") as archive:
        for member in archive:
            if member.isfile():
                content = io.BytesIO(archive.extractfile(member).read())
                table = pd.read_csv(content, sep=";", usecols=[0, 3], names=["time", "rate"], header=0)
                usages.append(table.groupby(table["time"] // 300 * 300)["rate"].mean())
    total = pd.concat(usages).groupby(level=0).sum()
    return pd.DataFrame({"time": pd.to_datetime(total.index, unit="s"), "rate": total.to_numpy()})


def build_weeks(trace: pd.DataFrame, first_day: str, boot_seconds: float, has_slo: bool) -> tuple[Scaling, Scaling]:
    """Return the problems of the week before `first_day` and of the week from it."""
    start = pd.Timestamp(first_day)
    throughput = trace["rate"][trace["time"].between(start - WEEK, start)].max() / TRAINING_PEAK_VMS
    penalty = PENALTY_RATIO * PRICE / 3600 / throughput
    problem = Scaling(
        workload=trace[trace["time"].between(start - WEEK, start + WEEK, inclusive="left")],
        gaps="hold",
        vm_types=pd.DataFrame({"type": ["web"], "price": PRICE, "count": POOL_VMS, "throughput": throughput}),
        step_seconds=15,
        transition={"overlap": True, "boot_seconds": boot_seconds, "shutdown_seconds": 30},
        **({"limits": {"max_violation_share": SLO}} if has_slo else {"penalty_per_violation": penalty}),
    )
    return problem.split_workload((start - problem.start).total_seconds())


def measure_week(trace: pd.DataFrame, first_day: str, boot_seconds: float) -> list[str]:
    """Return the cells of one row."""
    cells = []
    for has_slo in (False, True):
        training, held_out = build_weeks(trace, first_day, boot_seconds, has_slo)
        hpa = simulate_controller(held_out, "threshold", tune_threshold(training))
        rhc = simulate_controller(held_out, "rhc", {})
        if has_slo:
            cells += [f"{result.cost:.1f} at {result.metrics['violation_share']:.3%}" for result in (hpa, rhc)]
            cells.append(f"{hpa.seconds:.2f}; {rhc.seconds:.2f}")
        else:
            optimum = slaplan.solve(held_out, "dp").cost
            cells += [f"{result.cost / optimum - 1:+.1%}" for result in (hpa, rhc)]
    return cells


def measure_live_decision() -> float:
    """Return the wall time of `slaplan control` as a process, with a week of synthetic history at 15 s."""
    times = pd.date_range(end=pd.Timestamp.now("UTC").floor("s"), periods=7 * 5760, freq="15s")
    rate = (3000 + 2000 * np.sin(np.arange(len(times)) / 917)) * np.random.default_rng(0).lognormal(0, 0.1, len(times))
    with tempfile.TemporaryDirectory() as directory:
        pd.DataFrame({"time": times, "rate": rate}).to_csv(Path(directory, "history.csv"), index=False)
        Path(directory, "vm_types.csv").write_text(f"type,price,count,throughput\nweb,{PRICE},{POOL_VMS},100\n")
        Path(directory, "scenario.toml").write_text(
            'problem = "scaling"\nvm_types = "vm_types.csv"\n'
            f"transition = {{overlap = true, boot_seconds = 120}}\nlimits = {{max_violation_share = {SLO}}}\n"
        )
        command = [sys.executable, "-m", "slaplan", "control", ".", "--history", "history.csv", "--current", "web=8"]
        return measure_wall_time(lambda: subprocess.run(command, cwd=directory, check=True, capture_output=True), 3)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--traces", nargs="*", choices=HELD_OUT_WEEKS, default=list(HELD_OUT_WEEKS))
    parser.add_argument("--weeks", type=int, help="only the first weeks of each trace")
    parser.add_argument("--boot-seconds", type=float, default=120)
    options = parser.parse_args()
    print("| week | HPA above hindsight | rhc above hindsight | HPA, SLO | rhc, SLO | seconds: HPA; rhc |")
    print("|---|---|---|---|---|---|")
    for name in options.traces:
        trace = read_trace(options.data, name)
        for first_day in HELD_OUT_WEEKS[name][: options.weeks]:
            cells = measure_week(trace, first_day, options.boot_seconds)
            print(f"| {name} {first_day} | {' | '.join(cells)} |", flush=True)
    print(f"\nslaplan control, as a process: {measure_live_decision():.2f} s")


if __name__ == "__main__":
    main()
