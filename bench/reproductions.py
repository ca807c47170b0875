"""Run the five reproductions, and save each one in bench/results/PROBLEM."""

from pathlib import Path

import slaplan
from slaplan.core.problem_registry import PROBLEM_NAMES

if __name__ == "__main__":
    for problem_name in PROBLEM_NAMES:
        reproduction = slaplan.reproduce(problem_name)
        reproduction.save(Path(__file__).parent / "results" / problem_name)
        print(f"{problem_name}: {reproduction.seconds:.0f} s", reproduction.claims["verdict"].value_counts().to_dict())
