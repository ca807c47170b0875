"""Branch and bound for rejection costs in the birth-death chain.

A box is a range of servers and, for each class, a range of reserved servers. More servers under the same
reservations never raise a rejection. A group of classes loses the least load when its limits are the box's
highest and all others the lowest. A few evaluations at the box's corners therefore bound every plan in it.
"""

from collections.abc import Callable

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.problems.reservation.batch import compute_batch_rejection
from slaplan.problems.reservation.chain import get_lower_cutoff
from slaplan.problems.reservation.instance import Instance

LIMITS_PER_BATCH = 100_000  # limits evaluated between two checks of the deadline
STATES_PER_BATCH = 50_000_000  # the approximate number of states summed in one batch
MAX_OPEN_ENTRIES = 20_000_000  # array entries in the open boxes


class BranchAndBound:
    """Best-first search on arrays of boxes, each (2, 1 + classes): the ranges of servers and of reservations."""

    def __init__(self, instance: Instance, budget: Budget, cost: float, offer: Callable[[Ints], object]) -> None:
        self.instance = instance
        self.budget = budget
        self.best_cost = cost
        self.offer = offer
        search = instance.build_limit_search(budget)
        self.min_limits = np.array(search.compute_limit_bounds() if instance.buffer else search.find_min_limits())
        self.weights, self.members = instance.cost_groups
        self.corners = np.vstack([np.eye(len(self.min_limits), dtype=bool), self.members])
        self.pruned_bound = np.inf  # the minimum bound of the pruned boxes

    def search_range(self, servers: range, prove: Callable[[float], object]) -> bool:
        """Search the plans on `servers`. Return whether it finished within the iteration and memory limits."""
        class_count = len(self.min_limits)
        root = np.array([[[servers[0]] + [0] * class_count, [servers[-1]] * (1 + class_count)]])
        boxes, bounds, axes = self._evaluate_boxes(root)
        states = len(self.corners) * (get_lower_cutoff(self.instance.load.sum()) + self.instance.buffer)
        batch_size = max(1, int(min(LIMITS_PER_BATCH / self.corners.size, STATES_PER_BATCH / states)) // 2)
        iteration = 0
        while True:
            is_open = bounds < self.best_cost * (1 - OPTIMALITY_GAP / 10)
            self.pruned_bound = min(self.pruned_bound, bounds[~is_open].min(initial=np.inf))
            boxes = boxes[is_open]
            bounds = bounds[is_open]
            axes = axes[is_open]
            prove(min(self.best_cost, self.pruned_bound, bounds.min(initial=np.inf)))
            if not len(boxes) or iteration == self.budget.iterations or boxes.size > MAX_OPEN_ENTRIES:
                return not len(boxes)
            iteration += 1
            is_selected = np.zeros(len(boxes), bool)
            is_selected[np.argpartition(bounds, min(batch_size, len(boxes)) - 1)[:batch_size]] = True
            self.budget.check()
            children = self._evaluate_boxes(_split_boxes(boxes[is_selected], axes[is_selected]))
            boxes, bounds, axes = (
                np.concatenate([old[~is_selected], new])
                for old, new in zip((boxes, bounds, axes), children, strict=True)
            )

    def _evaluate_boxes(self, boxes: Ints) -> tuple[Ints, Floats, Ints]:
        """Return the boxes that may hold a valid plan, each with its bound and its branching axis."""
        instance = self.instance
        class_count = len(self.min_limits)
        boxes[:, 1, 1:] = np.minimum(boxes[:, 1, 1:], boxes[:, 1, :1] - self.min_limits)
        boxes[:, 0, 0] = np.maximum(boxes[:, 0, 0], (boxes[:, 0, 1:] + self.min_limits).max(axis=1))
        boxes = boxes[(boxes[:, 0] <= boxes[:, 1]).all(axis=1) & (boxes[:, 0, 1:].min(axis=1) == 0)]
        min_servers = boxes[:, 0, 0]
        max_servers = boxes[:, 1, 0]
        highest = max_servers[:, None] - boxes[:, 0, 1:]
        lowest = max_servers[:, None] - boxes[:, 1, 1:]
        limits = np.where(self.corners, highest[:, None], lowest[:, None])
        rows = limits.reshape(-1, class_count)
        servers = max_servers.repeat(len(self.corners))
        loads = np.broadcast_to(instance.load, rows.shape)
        rejection = compute_batch_rejection(loads, rows, instance.buffer, servers).reshape(limits.shape)

        costs = instance.compute_cost(highest, rejection[:, -1])
        if len(costs) and costs.min() < self.best_cost:
            self.best_cost = costs.min()
            self.offer(highest[costs.argmin()])

        min_rejection = np.einsum("bii->bi", rejection[:, :class_count])
        lost_load = np.where(self.members, rejection[:, class_count:], 0.0) @ instance.load
        max_lost_load = instance.load * instance.tolerated_rejection
        lost_load = np.maximum(lost_load, (min_rejection * instance.load) @ self.members.T)
        # A group loses at least the total loss minus what the other classes' targets allow.
        lost_load = np.maximum(lost_load, lost_load[:, -1:] - ~self.members @ max_lost_load)
        loss = lost_load @ self.weights
        may_be_feasible = (min_rejection <= instance.tolerated_rejection).all(axis=1) & (
            lost_load <= self.members @ max_lost_load
        ).all(axis=1)

        # Branch on the axis that weakens the bound most. A reservation's effect diminishes, so its width is a ratio.
        widths = (boxes[:, 1, 1:] + 1) / (boxes[:, 0, 1:] + 1)
        loss_gap = rejection[:, -1] @ instance.total_loss_cost - loss
        splits_servers = (max_servers > min_servers) & (
            (instance.server_price * (max_servers - min_servers) > loss_gap) | (widths == 1).all(axis=1)
        )
        axes = np.where(splits_servers, 0, 1 + widths.argmax(axis=1))
        is_splittable = may_be_feasible & (boxes[:, 0] < boxes[:, 1]).any(axis=1)
        return boxes[is_splittable], (instance.server_price * min_servers + loss)[is_splittable], axes[is_splittable]


def _split_boxes(boxes: Ints, axes: Ints) -> Ints:
    """Split each box on its axis: servers at the arithmetic mean, and a reservation at the geometric mean."""
    box_index = np.arange(len(boxes))
    low = boxes[box_index, 0, axes]
    high = boxes[box_index, 1, axes]
    middle = np.where(axes == 0, (low + high) // 2, np.sqrt((low + 1.0) * (high + 1)).astype(int) - 1)
    below = boxes.copy()
    above = boxes.copy()
    middle = middle.clip(low, high - 1)
    below[box_index, 1, axes] = middle
    above[box_index, 0, axes] = middle + 1
    return np.concatenate([below, above])
