"""What the benchmark scripts share: timing, peak memory, and the format of a printed measurement."""

import math
import resource
import time
from collections.abc import Callable
from typing import TypeVar

OutputT = TypeVar("OutputT")

KILOBYTES_PER_GIGABYTE = 1e6


def measure_wall_time(function: Callable[[], OutputT], repeats: int = 1) -> tuple[float, OutputT]:
    """Return the minimum wall-clock seconds of `repeats` calls, and the result of the last call."""
    min_seconds = math.inf
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        min_seconds = min(min_seconds, time.perf_counter() - start_time)
    return min_seconds, result


def get_peak_gigabytes(children: bool = False) -> float:
    """Return the peak resident memory of this process, or of its largest finished child. This assumes Linux."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN if children else resource.RUSAGE_SELF)
    return usage.ru_maxrss / KILOBYTES_PER_GIGABYTE


def print_measurement(name: str, value: str, target: str = "", met: bool | None = None) -> None:
    """Print a measured value and, if it has a target, whether it meets that target."""
    verdict = ""
    if met is not None:
        verdict = "met" if met else "MISSED"
    print(f"{name:<60} {value:<34} {target:<16} {verdict}".rstrip(), flush=True)
