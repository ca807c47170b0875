"""The fewest servers for public job logs, each confirmed by a replay that shares no code with slaplan."""

import argparse
import gzip
from collections import deque
from heapq import heappop, heappush
from pathlib import Path

import pandas as pd
from measure import measure_wall_time

import slaplan
from slaplan.reservation import Reservation

LOGS = {"LCG.swf.gz": ["6", "1"], "NASA-iPSC-1993-3.1-cln.swf.gz": ["1", "2"]}  # with the groups that are the classes
TARGETS = {"max_rejection": [0.01, 0.05], "max_wait_seconds": [60, 600]}
MAX_LATE_SHARE = 0.05


def read_jobs(path: Path, groups: list[str]) -> list[tuple[int, int, int, int]]:
    """Return each job's arrival, duration, size and class, in order of arrival."""
    with gzip.open(path, "rt", encoding="latin-1") as file:
        rows = [line.split() for line in file if line.strip() and not line.lstrip().startswith(";")]
    jobs = [(int(row[1]), int(row[3]), int(row[4]), groups.index(row[12])) for row in rows if row[12] in groups]
    return sorted(jobs, key=lambda job: job[0])


def compute_miss_shares(jobs: list, limits: list[int], max_waits: list[int] | None) -> list[float]:
    """Return each class's share of rejected jobs or, with `max_waits`, of late ones."""
    arrivals = deque(jobs)
    queues = [deque() for _ in limits]
    running = []
    misses = [0] * len(limits)
    busy = 0
    while arrivals or running:
        if running and (not arrivals or running[0][0] <= arrivals[0][0]):
            now = running[0][0]
            while running and running[0][0] == now:
                busy -= heappop(running)[1]
        else:
            now = arrivals[0][0]
            queues[arrivals[0][3]].append(arrivals.popleft())
        for index, queue in enumerate(queues):
            while queue and busy + queue[0][2] <= limits[index]:
                arrival, duration, size, _ = queue.popleft()
                if duration:
                    busy += size
                    heappush(running, (now + duration, size))
                if max_waits and now - arrival > max_waits[index]:
                    misses[index] += 1
            if not max_waits:
                misses[index] += len(queue)
                queue.clear()
    assert not any(queues)
    return [count / sum(job[3] == index for job in jobs) for index, count in enumerate(misses)]


def measure_pool(path: Path, groups: list[str], column: str, time_limit: float) -> dict:
    classes = pd.DataFrame({"class": groups, column: TARGETS[column]})
    problem = Reservation(classes=classes, log=path, class_by="group")
    seconds, result = measure_wall_time(lambda: slaplan.solve(problem, time_limit=time_limit))
    max_waits = TARGETS[column] if column == "max_wait_seconds" else None
    shares = compute_miss_shares(read_jobs(path, groups), list(problem.get_limits(result.plan)), max_waits)
    targets = [MAX_LATE_SHARE] * len(groups) if max_waits else TARGETS[column]
    assert all(share <= target for share, target in zip(shares, targets, strict=True)), shares
    return {
        "log": path.name.split(".")[0],
        "jobs": len(problem.log),
        "targets": column,
        "Poisson": result.metrics["servers_if_poisson"],
        "shared": slaplan.solve(problem, "shared").cost,
        "auto": result.cost,
        "bound": result.bound,
        "plan found, s": round(next(seconds for seconds, cost, *_ in result.history if cost == result.cost), 1),
        "total, s": round(seconds, 1),
        "plain replay": ", ".join(f"{share:.2%}" for share in shares),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the directory with data/")
    parser.add_argument("--time-limit", type=float, default=10)
    arguments = parser.parse_args()
    rows = [
        measure_pool(arguments.shared / "data" / "swf" / name, groups, column, arguments.time_limit)
        for name, groups in LOGS.items()
        for column in TARGETS
    ]
    print(pd.DataFrame(rows).to_markdown(index=False))


if __name__ == "__main__":
    main()
