"""The free resources of each node over time, given a scheduler's bookings."""

import math
from bisect import bisect_left, bisect_right

from slaplan.core.problem import TOLERANCE
from slaplan.problems.leases.instance import FILL_FACTOR, Nodes
from slaplan.problems.leases.plan import Grants

TAIL_STEPS = 64


class ResourceCalendar:
    """A step function for each node: `slots[i]` and `memory[i]` are free from `times[i]` until `times[i + 1]`."""

    def __init__(self, fleet: Nodes) -> None:
        self._steps = [
            ([-math.inf, math.inf], [slots], [memory * FILL_FACTOR])
            for slots, memory in zip(fleet.slots.tolist(), fleet.memory.tolist(), strict=True)
        ]
        self._tolerance = (fleet.memory * TOLERANCE / 1000).tolist()

    def reserve_machines(self, node: int, start: float, end: float, machines: int, machine_memory: float) -> None:
        """Reserve `machines` on `node` from `start` to `end`, or release them if the count is negative."""
        times, slots, memory = self._steps[node]
        edges = []
        for time in (start, end):
            if times[step := bisect_left(times, time)] != time:
                times.insert(step, time)
                slots.insert(step, slots[step - 1])
                memory.insert(step, memory[step - 1])
            edges.append(step)
        for step in range(*edges):
            slots[step] -= machines
            memory[step] -= machines * machine_memory
        for step in reversed(edges):
            if slots[step] == slots[step - 1] and abs(memory[step] - memory[step - 1]) <= self._tolerance[node]:
                del times[step], slots[step], memory[step]

    def get_tail_start(self, nodes: list[int]) -> float:
        """Return the time after which each of `nodes` has at most `TAIL_STEPS` steps, which bounds a search."""
        return max(times[max(0, len(times) - TAIL_STEPS)] for times, _, _ in map(self._steps.__getitem__, nodes))

    def find_earliest_start(
        self, nodes: list[int], machines: int, machine_memory: float, duration: float, start: float, latest_start: float
    ) -> tuple[float, Grants] | None:
        """Return the earliest start up to `latest_start` at which `nodes`, filled in order, fit the machines.

        The result is the start and the grants, or None. This is the schedulers' innermost loop, so it calls no helpers.
        """
        full_until = [start] * len(nodes)  # by node, the time before which it fits no machine
        while start <= latest_start and start < math.inf:
            end = start + duration
            remaining = machines
            next_start = math.inf
            grants = []
            for index, node in enumerate(nodes):
                if (next_increase := full_until[index]) <= start:
                    times, slots, memory = self._steps[node]
                    step = bisect_right(times, start) - 1
                    capacity = machines
                    next_increase = math.inf
                    # Find the minimum capacity during the run, and the next time at which it can increase.
                    while times[step] < end:
                        if slots[step] <= capacity or memory[step] < machine_memory * (capacity + 1):
                            step_capacity = min(slots[step], int(memory[step] / machine_memory))
                            if step_capacity <= 0:  # skip to the first step that fits a machine
                                while times[step := step + 1] <= latest_start and step < len(slots):
                                    if slots[step] and memory[step] >= machine_memory:
                                        break
                                capacity = 0
                                next_increase = times[step]
                                full_until[index] = next_increase
                                break
                            if step_capacity <= capacity:
                                capacity = step_capacity
                                next_increase = times[step + 1]
                        step += 1
                    if capacity:
                        grants.append((node, min(capacity, remaining), machine_memory))
                        if (remaining := remaining - capacity) <= 0:
                            return start, grants
                if next_increase < next_start:
                    next_start = next_increase
            start = next_start
        return None
