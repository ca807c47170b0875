"""The cooling schedule: annealing cycles of growing length, of which the last ends with the budget."""

import math

from slaplan.core.budget import Budget

FIRST_CYCLE_LENGTH = 10  # iterations per request
MAX_CYCLE_LENGTH = 5000  # iterations per request
CYCLE_GROWTH = 5
# A cycle's initial temperature, in mean costs of a segment, is this factor times the square root of its length.
TEMPERATURE_FACTOR = 0.001
COOLING_RATIO = 30  # of the initial to the final temperature
ROUND_LENGTH = 5  # iterations per request
MIN_ROUND_ITERATIONS = 300
MAX_ROUND_ITERATIONS = 10_000
INITIAL_ITERATIONS_PER_SECOND = 6000.0
MAX_PLANNED_SECONDS = 1e5


class Cooling:
    """Divides the budget into cycles, and each cycle into rounds. Each cycle restarts from the best plan."""

    def __init__(self, budget: Budget, request_count: int) -> None:
        self.budget = budget
        self.request_count = request_count
        self.is_between_cycles = True
        self._iteration_count = 0
        self._cycle_start = 0
        self._iterations_per_second = INITIAL_ITERATIONS_PER_SECOND
        self._cycle_iterations = FIRST_CYCLE_LENGTH * request_count if budget.iterations is None else math.inf

    @property
    def remaining_iterations(self) -> float:
        """The number of iterations that the budget still allows, estimated if it is a time limit."""
        if self.budget.iterations is not None:
            return self.budget.iterations - self._iteration_count
        return self._iterations_per_second * min(self.budget.remaining, MAX_PLANNED_SECONDS)

    def schedule_round(self) -> tuple[int, tuple[float, float]]:
        """Return the next round's number of iterations, and its initial and final temperature."""
        if self.is_between_cycles:
            self._cycle_start = self._iteration_count
            if 4 * self._cycle_iterations > self.remaining_iterations:  # No longer cycle could follow this one.
                self._cycle_iterations = math.inf
        elapsed = self._iteration_count - self._cycle_start
        length = max(math.ceil(min(self._cycle_iterations, elapsed + self.remaining_iterations)), elapsed + 1)
        iterations = min(ROUND_LENGTH * self.request_count, MAX_ROUND_ITERATIONS)
        # Building the windows dominates a large round, so a round has at least one iteration per request.
        iterations = min(max(iterations, MIN_ROUND_ITERATIONS, self.request_count), length - elapsed)
        self.is_between_cycles = elapsed + iterations == length
        if self.is_between_cycles:
            self._cycle_iterations = min(CYCLE_GROWTH * self._cycle_iterations, MAX_CYCLE_LENGTH * self.request_count)
        cycle_temperature = TEMPERATURE_FACTOR * math.sqrt(length / self.request_count)
        initial_temperature = cycle_temperature / COOLING_RATIO ** (elapsed / length)
        final_temperature = cycle_temperature / COOLING_RATIO ** ((elapsed + iterations) / length)
        return iterations, (initial_temperature, final_temperature)

    def record_round(self, iterations: int, seconds: float) -> None:
        """Count a completed round, and update the measured speed."""
        self._iteration_count += iterations
        if iterations >= MIN_ROUND_ITERATIONS:
            self._iterations_per_second = iterations / seconds
