"""The queue disciplines by which a site serves its waiting leases: FIFO, gi-FIFO and RPCA."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from sortedcontainers import SortedList

from slaplan.core.arrays import Floats
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import SECOND, UPPER_TOLERANCE, to_python_sequence

CLASS_COUNT = 5
MIN_SCORE = 1
MAX_SCORE = 10
CLASS_WIDTH = MAX_SCORE / CLASS_COUNT


class Queue(Protocol):
    """One site's waiting leases, which are zero-based rows of the leases table."""

    def add(self, lease: int) -> None:
        """Add the row `lease`, which has arrived or was skipped because it did not fit."""

    def remove(self, lease: int) -> None:
        """Remove the row `lease`, which is in the queue."""

    def choose(self, now: float) -> int | None:
        """Select the lease to serve next, without removing it. The queue is not empty.

        Parameters
        ----------
        now
            The current time in microseconds.

        Returns
        -------
        int or None
            The row of a waiting lease, or None to start nothing until the site's next event.
        """


def compute_scores(problem: Leases) -> Floats:
    """Compute the score of each lease (equation 2), which determines its class in `gi-fifo` and `rpca`.

    Memory, CPU, maximum wait and payment are each divided by their maximum over the leases that have arrived.

    Parameters
    ----------
    problem
        The problem whose leases are scored.

    Returns
    -------
    numpy.ndarray
        The (leases,) weighted mean of those shares, scaled to the range from 1 to 10.
    """
    requests = problem.requests
    order = problem.requests.arrival_order
    terms = np.column_stack(
        [requests.memory, requests.cpu, requests.latest_on_time_start - requests.arrival, requests.offered_payment]
    )
    is_finite = np.isfinite(terms)
    running_max = np.empty_like(terms)
    running_max[order] = np.maximum.accumulate(np.where(is_finite, terms, 0)[order])
    shares = np.where(is_finite, terms / np.where(running_max > 0, running_max, 1), 1.0)
    return MIN_SCORE + (MAX_SCORE - MIN_SCORE) * np.average(shares, axis=1, weights=requests.weights)


class Ranking:
    """The sort keys of each lease, which the queues of all sites share."""

    def __init__(self, problem: Leases) -> None:
        requests = problem.requests
        score = compute_scores(problem)
        self.score = to_python_sequence(score)
        self.class_index = to_python_sequence(np.ceil(score / UPPER_TOLERANCE / CLASS_WIDTH).astype(int) - 1)
        self.arrival_rank = to_python_sequence(np.argsort(requests.arrival_order))
        self.latest_on_time_start = to_python_sequence(requests.latest_on_time_start)
        self.first_arrival = float(requests.arrival.min())
        total = requests.penalty_memory + requests.penalty_cpu + requests.penalty_wait + requests.penalty_payment
        self.penalty = to_python_sequence(total)


class FifoQueue:
    """Serves the lease that arrived first."""

    def __init__(self, ranking: Ranking) -> None:
        self._leases = SortedList(key=ranking.arrival_rank.__getitem__)

    def add(self, lease: int) -> None:
        """Add a waiting lease."""
        self._leases.add(lease)

    def remove(self, lease: int) -> None:
        """Remove a waiting lease."""
        self._leases.remove(lease)

    def choose(self, now: float) -> int:
        """Return the lease that arrived first."""
        return self._leases[0]


class _ClassQueue:
    """The waiting leases by score class, each class sorted by `key`, with each class's total penalty."""

    def __init__(self, ranking: Ranking, key: Callable[[int], object]) -> None:
        self._ranking = ranking
        self._classes = [SortedList(key=key) for _ in range(CLASS_COUNT)]
        self._penalties = [0.0] * CLASS_COUNT

    def add(self, lease: int) -> None:
        class_index = self._ranking.class_index[lease]
        self._classes[class_index].add(lease)
        self._penalties[class_index] += self._ranking.penalty[lease]

    def remove(self, lease: int) -> None:
        class_index = self._ranking.class_index[lease]
        self._classes[class_index].remove(lease)
        self._penalties[class_index] = (
            self._penalties[class_index] - self._ranking.penalty[lease] if self._classes[class_index] else 0.0
        )

    def _find_max_penalty_class(self) -> int:
        return max(
            (class_index for class_index in reversed(range(CLASS_COUNT)) if self._classes[class_index]),
            key=self._penalties.__getitem__,
        )


class GiFifoQueue(_ClassQueue):
    """Serves the class with the greatest total penalty, in order of arrival, preferring leases that are not late."""

    def __init__(self, ranking: Ranking) -> None:
        super().__init__(ranking, ranking.arrival_rank.__getitem__)
        self._on_time = [SortedList(key=ranking.arrival_rank.__getitem__) for _ in range(CLASS_COUNT)]

    def add(self, lease: int) -> None:
        """Add a waiting lease."""
        super().add(lease)
        self._on_time[self._ranking.class_index[lease]].add(lease)

    def remove(self, lease: int) -> None:
        """Remove a waiting lease."""
        super().remove(lease)
        self._on_time[self._ranking.class_index[lease]].discard(lease)

    def choose(self, now: float) -> int:
        """Return the class's oldest lease that can start on time at `now`, or else its oldest lease."""
        class_index = self._find_max_penalty_class()
        on_time = self._on_time[class_index]
        while on_time and self._ranking.latest_on_time_start[on_time[0]] < now:
            on_time.pop(0)
        return (on_time or self._classes[class_index])[0]


class RpcaQueue(_ClassQueue):
    """Serves by score during the sample period, and then by penalty within the class of greatest total penalty."""

    def __init__(self, ranking: Ranking, sample_seconds: float) -> None:
        super().__init__(ranking, lambda lease: (-ranking.penalty[lease], ranking.arrival_rank[lease]))
        self._by_score = SortedList(key=lambda lease: (-ranking.score[lease], ranking.arrival_rank[lease]))
        self._sample_end = ranking.first_arrival + sample_seconds * SECOND
        self._is_sampling = True

    def add(self, lease: int) -> None:
        """Add a waiting lease."""
        super().add(lease)
        if self._is_sampling:
            self._by_score.add(lease)

    def remove(self, lease: int) -> None:
        """Remove a waiting lease."""
        super().remove(lease)
        if self._is_sampling:
            self._by_score.remove(lease)

    def choose(self, now: float) -> int:
        """Return the first lease in the order that applies at `now`."""
        self._is_sampling = now < self._sample_end
        # The classes are ranges of score, so the one with the highest mean score also holds the highest score.
        return (self._by_score if self._is_sampling else self._classes[self._find_max_penalty_class()])[0]
