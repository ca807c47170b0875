"""The real Bitbrains trace: reading speed, the generator's fit, and headroom against Table 2's combinations.

python bench/federation_traces.py --data DIRECTORY [read] [fit] [held-out] [more] [power] [tuning]

DIRECTORY holds the 500 files of GWA-T-12 "rnd" for August 2013, or bitbrains/rnd-2013-8.tar.xz.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure_wall_time, print_measurement

import slaplan
from slaplan.federation import Federation, Usage, generate, read_trace
from slaplan.reproductions.federation.assumptions import open_trace_directory

COMBINATIONS = [f"combination-{number}" for number in (1, 2, 3, 4)]
SEEDS = range(10)
MORE_SEEDS = range(10, 60)
HALF = 15 * 288
# `headroom` was tuned on the first part: odd files and days 1-15. The second shares neither.
TUNING = (slice(0, None, 2), slice(0, HALF))
HELD_OUT = (slice(1, None, 2), slice(HALF, 2 * HALF))


def build_scenario(usage: Usage, seed: int, power_price: float = 0.0) -> Federation:
    """250 VMs assigned at random: half to csp1, with 31 a host (Table 1 has 14 to 47), a quarter to each partner."""
    rng = np.random.default_rng(seed)
    template = generate("paper", size=5, ticks=1)
    names = ["csp1", "csp2", "csp3"]
    hosts = {"host": [*"abcd"], "provider": ["csp1", *names], "data_centre": [*"abcd"], "count": [2, 2, 3, 2]}
    vms = {
        "vm": usage.names,
        "provider": rng.permutation(np.resize(["csp1", *names], len(usage.names))),
        "category": rng.choice(["gold", "silver", "bronze"], len(usage.names), p=[0.2, 0.3, 0.5]),
    }
    return Federation(
        account="csp1",
        providers=pd.DataFrame({"provider": names}),
        hosts=pd.DataFrame(hosts | {"cores": 30, "ghz": 2.9, "ram_gb": 128, "price": 0.5, "power_price": power_price}),
        categories=template.table("categories"),
        terms=template.table("terms").head(3),
        vms=pd.DataFrame(vms),
        usage=usage,
    )


def compare_strategies(
    usage: Usage, name: str, power_price: float = 0.0, target: bool = False, seeds: range = SEEDS
) -> None:
    runs = [slaplan.compare(build_scenario(usage, seed, power_price), [*COMBINATIONS, "headroom"]) for seed in seeds]
    table = pd.concat(runs, keys=seeds, names=["seed"]).reset_index("seed")
    assert (table["status"] == "feasible").all()
    columns = ["profit", "penalties", "hosts", "outsourcing_paid", "outsourcing_received", "migrations", "seconds"]
    means = table.groupby("method")[columns].mean()
    print(f"\n{name}: csp1's mean over {len(seeds)} seeds\n{means.round(3).to_string()}")
    share = means.loc["headroom", "penalties"] / means.loc[COMBINATIONS, "penalties"].min()
    gain = means.loc["headroom", "profit"] - means.loc[COMBINATIONS, "profit"].max()
    print_measurement(
        "our penalties / the lowest of theirs", f"{share:.2f}", "<= 0.5" * target, share <= 0.5 if target else None
    )
    print_measurement(
        "our profit - the highest of theirs", f"{gain:+.2f}", ">= 0" * target, gain >= 0 if target else None
    )
    penalties, profit = (table.pivot(index="seed", columns="method", values=line) for line in ("penalties", "profit"))
    halves_penalties = penalties["headroom"] <= penalties[COMBINATIONS].min(axis=1) / 2
    has_higher_profit = profit["headroom"] >= profit[COMBINATIONS].max(axis=1)
    print_measurement(
        "seeds won against that seed's best combination",
        f"penalties {halves_penalties.sum()}, profit {has_higher_profit.sum()} of {len(seeds)}",
    )


def measure_reading(directory: Path) -> None:
    files = sorted(directory.glob("*.csv"))
    reader_seconds, usage = measure_wall_time(lambda: read_trace(directory, "bitbrains"), repeats=2)
    pandas_seconds, _ = measure_wall_time(lambda: [len(pd.read_csv(path, sep=";")) for path in files], repeats=2)
    figure = f"{reader_seconds:.2f} s / {pandas_seconds:.2f} s = {reader_seconds / pandas_seconds:.2f}"
    print_measurement(
        f"{len(files)} files read / parsed by pandas", figure, "<= 1.5", reader_seconds <= 1.5 * pandas_seconds
    )
    print(*usage.notes)


def compute_statistics(usage: Usage) -> dict[str, float]:
    cpu = usage.use[:, 0] / 1000
    ram = usage.use[:, 1] / 1000
    busy = usage.use[:, 0] > usage.size[:, :1].clip(1) / 2
    return {
        "provisioned GHz a VM": usage.size[:, 0].mean() / 1000,
        "provisioned GB a VM": usage.size[:, 1].mean() / 1000,
        "mean GHz a VM": cpu.mean(),
        "mean GB a VM": ram.mean(),
        "median VM's mean GHz": np.median(cpu.mean(axis=1)),
        "99th percentile of all VMs' GHz / its mean": np.quantile(cpu.sum(axis=0), 0.99) / cpu.sum(axis=0).mean(),
        "share of ticks above half the CPU": busy.mean(),
        "bursts a VM": (busy[:, 1:] & ~busy[:, :-1]).sum() / len(busy),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*", default=["read", "fit", "held-out", "more", "power"])
    arguments = parser.parse_args()
    with open_trace_directory(arguments.data) as directory:
        if "read" in arguments.parts:
            measure_reading(directory)
        usage = read_trace(directory, "bitbrains")
    if "fit" in arguments.parts:
        both = {"Bitbrains": compute_statistics(usage), "generator": compute_statistics(generate("paper").usage)}
        print(pd.DataFrame(both).round(2).to_string())
    if "tuning" in arguments.parts:
        compare_strategies(usage.select(*TUNING), "Tuning part")
    if "held-out" in arguments.parts:
        compare_strategies(usage.select(*HELD_OUT), "Held-out part", target=True)
    if "more" in arguments.parts:
        compare_strategies(
            usage.select(*HELD_OUT), "Held-out part, with new assignments", target=True, seeds=MORE_SEEDS
        )
    if "power" in arguments.parts:
        compare_strategies(
            usage.select(*HELD_OUT), "Held-out part, with 0.10 an hour for a host in use", power_price=0.1
        )


if __name__ == "__main__":
    main()
