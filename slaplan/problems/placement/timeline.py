"""The time slices between the instants at which requests start or end."""

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.problem import TOLERANCE


class Timeline:
    """The slices of a set of intervals. Interval i is active in the slices from `first[i]` up to `after[i]`."""

    def __init__(self, start: Floats, end: Floats) -> None:
        self.instants, instant_index = np.unique(np.concatenate([start, end]), return_inverse=True)
        self.first, self.after = np.split(instant_index, 2)  # (intervals,)
        self.length = np.diff(self.instants)  # (slices,) in ticks

    def compute_load(self, weight: Floats) -> Floats:
        """Return the total `weight` of each slice's active intervals.

        The load is lowered by the rounding error and the capacity tolerance, so that bounds built on it stay valid.
        """
        instant_count = len(self.instants)
        change = np.bincount(self.first, weight, instant_count) - np.bincount(self.after, weight, instant_count)
        load = np.cumsum(change)[:-1]
        return (load - 2 * TOLERANCE * load.max()).clip(0)
