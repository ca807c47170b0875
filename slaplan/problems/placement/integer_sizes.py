"""Sizes and capacities as integers, which solvers and bit-packed arithmetic handle without tolerances."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.problem import TOLERANCE

MAX_DECIMALS = 6
MAX_EXACT_INTEGER = 2**53  # of a 64-bit float
FALLBACK_STEP_COUNT = 2**44  # The largest capacity is divided into this many steps if the sizes are not decimal.
MIN_ROUNDED_UP_STEPS = 2 / TOLERANCE  # Rounding up a smaller size could use up the capacity tolerance.


@dataclass(frozen=True)
class IntegerSizes:
    """Scaled sizes and capacities. Requests fit a VM under them exactly when they fit under the original values.

    If the sizes are not decimal, a load within the capacity always fits. A load that differs from the edge of the
    capacity tolerance by less than one step for each request may be misjudged, which the evaluator detects.
    """

    size: Ints  # (requests, dimensions)
    capacity: Ints  # (types, dimensions)
    round: Bools  # (dimensions,) whether the sizes are multiples of a decimal step

    @classmethod
    def from_floats(cls, size: Floats, capacity: Floats) -> "IntegerSizes":
        """Scale each dimension of the (requests, dimensions) `size` and the (types, dimensions) `capacity`."""
        dimensions = [_scale_to_integers(*pair) for pair in zip(size.T, capacity.T, strict=True)]
        sizes, capacities, is_decimal = zip(*dimensions, strict=True)
        return cls(np.column_stack(sizes), np.column_stack(capacities), np.array(is_decimal))


def _scale_to_integers(size: Floats, capacity: Floats) -> tuple[Ints, Ints, bool]:
    capacity = capacity.clip(max=size.sum() * (1 + 1e-9))  # Capacity above the total demand is never used.
    largest = max(capacity.max(), size.max(), 1e-300)
    for decimals in range(MAX_DECIMALS + 1):
        scale = 10.0**decimals
        scaled_size = size * scale
        if largest * scale < MAX_EXACT_INTEGER and np.allclose(scaled_size, np.rint(scaled_size), rtol=1e-13, atol=0):
            integer_size = np.rint(scaled_size).astype(np.int64)
            divisor = max(np.gcd.reduce(integer_size), 1)
            return integer_size // divisor, np.floor(capacity * scale / divisor).astype(np.int64), True
    step = largest / FALLBACK_STEP_COUNT
    steps = size / step
    integer_size = np.where(steps < MIN_ROUNDED_UP_STEPS, np.floor(steps), np.ceil(steps)).astype(np.int64)
    return integer_size, np.floor(capacity / step).astype(np.int64), False
