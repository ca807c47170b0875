"""The horizon problem: the shortest path through the transition graph over a number of steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.problems.scaling.graph import Graph
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.timeline import Timeline

MAX_STATES = 40_000_000  # steps × configurations, if a value is stored for each
MAX_CHOICES = 400_000_000  # steps × configurations, if only the best slot is stored for each
BLOCK_CELLS = 2_500_000  # arc costs that are computed at once
BLOCK_STEPS = 128  # few enough for running totals to keep their precision, and for small graphs to stay in the cache


@dataclass(frozen=True)
class Route:
    """A path through a horizon, with the objective value that the solver computed."""

    value: float
    changes: list[tuple[int, int]]  # the step, and the new configuration's index in the graph


@dataclass(frozen=True, eq=False)
class Horizon:
    """A shortest path problem over `steps` steps of `timeline`."""

    graph: Graph
    timeline: Timeline
    steps: int
    start: int  # the first configuration's index in the graph
    weights: Weights = field(default_factory=Weights)
    terminal_values: Floats | None = None  # (graph.max_lag, configurations), by the steps past the horizon's end
    costs: Floats | None = None  # (steps, configurations, slots), if they are already known

    @classmethod
    def from_problem(cls, problem: Instance, graph: Graph, weights: Weights | None = None) -> "Horizon":
        """Return the horizon of the entire workload. `graph` must contain the initial configuration."""
        start = graph.find_index(problem.initial)
        assert start is not None
        return cls(graph, problem.timeline, problem.steps, start, weights or Weights())

    def build_value_table(self, steps: int = 0) -> Floats:
        """Return (steps + max_lag, configurations + 1) values: `steps` rows of infinity, then the terminal values."""
        values = np.full((steps + self.graph.max_lag, len(self.graph) + 1), np.inf)
        values[steps:, :-1] = 0.0 if self.terminal_values is None else self.terminal_values
        return values

    def iterate_cost_blocks(self, budget: Budget, backward: bool = False) -> Iterator[tuple[int, Floats]]:
        """Yield the first step and the (steps, configurations, slots) arc costs of each block of steps."""
        if self.costs is not None:
            yield 0, self.costs
            return
        width = max(self.graph.target.size, self.graph.pricing_row_count * len(self.timeline.load) // self.steps)
        block_steps = min(max(BLOCK_CELLS // width, 1), BLOCK_STEPS)
        for first_step in range(0, self.steps, block_steps)[:: -1 if backward else 1]:
            budget.check()
            yield (
                first_step,
                self.graph.compute_costs(
                    self.timeline, first_step, min(first_step + block_steps, self.steps), self.weights, budget
                ),
            )


WindowSolver = Callable[[Horizon, Budget], Route]


def is_within_size_limit(graph: Graph, steps: int, max_states: int = MAX_CHOICES) -> bool:
    """Return whether dynamic programming over `steps` steps of `graph` has at most `max_states` states."""
    return steps * len(graph) <= max_states and graph.cluster.max_change_steps * len(graph) <= MAX_STATES
