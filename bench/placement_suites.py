"""`exact` on the public suites, compared with the published values. A stopped run resumes from its log."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from measure import print_measurement

import slaplan
from slaplan.placement import Placement, read_bpplib, read_tbpp

TOLERANCE = 1e-6


@dataclass(frozen=True)
class Suite:
    """A set of public instances. The methods may be tuned only on files whose names end with `tuning_suffix`."""

    directory_name: str
    file_pattern: str
    read_problem: Callable[[Path], Placement]
    time_limit: float
    tuning_suffix: str


SUITES = {
    "fire-ups": Suite("tbpp-fire-ups", "cap*.txt", read_tbpp, 60, "_1.txt"),
    "falkenauer": Suite("bpplib", "Falkenauer*.txt", read_bpplib, 30, "_00.txt"),
    "hard28": Suite("bpplib", "Hard28*.txt", read_bpplib, 30, "BPP13.txt"),
}


def run_suite(name: str, data_directory: Path, log_path: Path, is_tuning_only: bool, threads: int | None) -> None:
    """Solve the instances that are not yet in `log_path`, and print the summary of all."""
    suite = SUITES[name]
    directory = data_directory / suite.directory_name
    log_path.parent.mkdir(parents=True, exist_ok=True)
    log_path.touch()
    solved_names = {json.loads(line)["name"] for line in log_path.read_text().splitlines()}
    for path in sorted(directory.glob(suite.file_pattern)):
        if path.name in solved_names or (is_tuning_only and not path.name.endswith(suite.tuning_suffix)):
            continue
        result = slaplan.solve(suite.read_problem(path), "exact", time_limit=suite.time_limit, threads=threads)
        if result.interrupted:
            return
        with log_path.open("a") as file:
            print(json.dumps({"name": path.name} | result.summary()), file=file)
    results = pd.read_json(log_path, lines=True).merge(pd.read_csv(directory / "published.csv"), on="name")
    print_summary(name, results, is_held_out=~results["name"].str.endswith(suite.tuning_suffix))


def print_summary(name: str, results: pd.DataFrame, is_held_out: pd.Series) -> None:
    """Print the counts of proofs and matches, after checking that no result contradicts a published value."""
    is_proven = results["status"] == "optimal"
    has_published_proof = results.get("proven", pd.Series(True, results.index))
    excess = results["cost"] - results["best"]
    is_wrong = (results["bound"] > results["best"] + TOLERANCE) | (has_published_proof & (excess < -TOLERANCE))
    assert not is_wrong.any(), results[is_wrong]
    match_count = (excess[has_published_proof] < TOLERANCE).sum()
    seconds = results["seconds"].agg(["median", "mean", "max"])
    print_measurement(f"{name}: proven", f"{is_proven.sum()} of {len(results)}")
    print_measurement("  of those not used for tuning", f"{is_proven[is_held_out].sum()} of {is_held_out.sum()}")
    print_measurement("  published proven values that are matched", f"{match_count} of {has_published_proof.sum()}")
    is_worse = excess > TOLERANCE
    print_measurement("  better and worse than published", f"{(excess < -TOLERANCE).sum()}, {is_worse.sum()}")
    print_measurement("  seconds: median, mean, maximum", ", ".join(f"{value:.1f}" for value in seconds))
    for row in results[~is_proven | is_worse].itertuples():
        print_measurement(f"  {row.name}", f"{row.bound:.0f} to {row.cost:.0f}, published {row.best}")


def main() -> None:
    """Run the suite that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the directory with data/")
    parser.add_argument("--tuning", action="store_true", help="only the instances that the methods may be tuned on")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    log_name = f"{arguments.suite}-tuning" if arguments.tuning else arguments.suite
    log_path = Path(__file__).parent / "results" / f"{log_name}.jsonl"
    run_suite(arguments.suite, arguments.shared / "data", log_path, arguments.tuning, arguments.threads)


if __name__ == "__main__":
    main()
