"""The phases of a change and their violation rate, which the evaluator and every model share."""

import math
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.scaling.settings import GRACE_SECONDS, Transition

THROUGHPUT_ROUNDING_ERROR = 1e-14  # relative


@dataclass(frozen=True)
class Phases:
    """The delay, the rebalance and the steady phase of each of several changes."""

    delay: Floats  # (changes,) seconds from the start of the change to the end of its delay
    ready: Floats  # (changes,) seconds from the start of the change to the end of its rebalance
    paid: Ints  # (3, changes, types)
    serving: Ints
    overhead: Floats  # (3, changes) operations per second

    @classmethod
    def from_changes(cls, transition: Transition, before: Ints, after: Ints) -> "Phases":
        """Compute the phases for (changes, types) counts, as in the paper's §III-B and Algorithm 2."""
        added, removed = count_added_and_removed(before, after)
        moved_shards = transition.shards * np.maximum(
            added / count_vms(after).clip(1), removed / count_vms(before).clip(1)
        )
        delay = np.maximum(
            np.where(added > 0, transition.boot_seconds, 0.0), np.where(removed > 0, transition.shutdown_seconds, 0.0)
        )
        zeros = np.zeros(len(moved_shards))
        return cls(
            delay,
            ready=delay + moved_shards * transition.seconds_per_shard,
            paid=np.stack([np.maximum(before, after), after, after]),
            serving=np.stack([before, np.minimum(before, after), after]),
            overhead=np.stack([zeros, moved_shards * transition.overhead_per_shard, zeros]),
        )

    @classmethod
    def from_steady_counts(cls, paid: Ints, serving: Ints) -> "Phases":
        """Return periods that have only a steady phase, with (periods, types) `paid` and `serving` counts."""
        zeros = np.zeros((3, len(paid)))
        return cls(zeros[0], zeros[0], np.stack([paid] * 3), np.stack([serving] * 3), zeros)

    def count_steps(self, step: float) -> Ints:
        """Return, for each change, the number of steps after which the next may start."""
        return np.ceil((self.ready - GRACE_SECONDS) / step).clip(1).astype(np.int64)

    def compute_boundaries(self, length: Floats) -> Floats:
        """Return the (4, changes) offsets in seconds of the phase boundaries, truncated at `length`."""
        return np.minimum(np.stack([np.zeros(len(length)), self.delay, self.ready, length]), length)


def count_vms(configurations: Ints) -> Ints:
    """Return the total VM count of each of the (..., types) configurations."""
    return np.einsum("...t->...", configurations)  # several times faster than `sum` over a short axis


def count_added_and_removed(before: Ints, after: Ints) -> tuple[Ints, Ints]:
    """Return the number of VMs that each change adds, and the number that it removes."""
    change = after - before
    added = count_vms(np.maximum(change, 0))
    return added, added - count_vms(change)


def compute_violation_rate(work: Floats, throughput: Floats, drop: Floats, error: Floats | None = None) -> Floats:
    """Return the violations per second (the paper's Algorithm 3), where `work` is load plus overhead.

    With a forecast's mean absolute `error`, the result is the expectation under Student's t distribution with two
    degrees of freedom. Its tails are heavy like those of traffic, and its expected excess has a closed form.
    """
    overload = work - throughput
    if error is None:  # a large penalty would amplify the rounding error of a throughput that equals the load
        excess = np.where(overload > THROUGHPUT_ROUNDING_ERROR * throughput, overload, 0.0)
    else:
        excess = (np.sqrt(overload * overload + error * error) + overload) / 2
    return drop * work + (1 - drop) * excess if np.any(drop) else excess


def split_delay(seconds: float, step: float) -> tuple[int, float]:
    """Return the whole steps in a delay of `seconds`, and the remaining seconds, which are 0 up to rounding."""
    steps = math.floor((seconds + GRACE_SECONDS) / step)
    remainder = seconds - steps * step
    return steps, remainder if remainder > GRACE_SECONDS else 0.0
