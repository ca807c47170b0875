"""Analysis of targets that a given number of servers cannot meet: the conflicting classes and the nearest targets."""

import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from slaplan.problems.reservation.trunk_reservation import Limits, TrunkReservationSearch

MAX_CLASSES_TO_MINIMIZE = 20  # classes with targets; each needs two more searches
MAX_CLASSES_FOR_ALTERNATIVES = 4  # classes in conflict
PRECISION = 1e-5  # the relative precision of the nearest targets before they are rounded up


@dataclass(frozen=True)
class Conflict:
    """Targets that cannot be met together. Classes are identified by their zero-based indices.

    Attributes
    ----------
    servers
        The number of servers.
    classes
        The classes whose targets conflict. With up to 20 targets, the set is minimal.
    nearest
        Targets, by class, that are relaxed by one common factor until all targets can be met.
    alternatives
        Relaxed targets, by class, of which any single one resolves the conflict.
    """

    servers: int
    classes: tuple[int, ...]
    nearest: dict[int, float]
    alternatives: dict[int, float]

    def format_messages(self, names: Sequence[str]) -> tuple[str, ...]:
        """Describe the conflict and its remedies.

        Parameters
        ----------
        names
            The name of each class.

        Returns
        -------
        tuple of str
            Two or three messages.
        """
        name_list = ", ".join(repr(names[i]) for i in self.classes)
        subject = f"the targets of {name_list} together" if len(self.classes) > 1 else f"the target of {name_list}"
        messages = [
            f"no limits on {self.servers:,} servers meet {subject}",
            f"the nearest targets that can be met are {format_targets(self.nearest, names, ', ')}",
        ]
        if self.alternatives and (len(self.alternatives) > 1 or self.alternatives.keys() != self.nearest.keys()):
            messages.append(f"one looser target is enough too: {format_targets(self.alternatives, names, ' or ')}")
        return tuple(messages)


def format_targets(targets: dict[int, float], names: Sequence[str], separator: str) -> str:
    """Format targets by class index, as in `5% for 'low'`."""
    return separator.join(f"{format_share(target)} for {names[i]!r}" for i, target in targets.items())


def format_share(share: float, digits: int = 4) -> str:
    """Format a share as a percentage, or in scientific notation if it is tiny."""
    return f"{100 * share:.{digits}g}%" if share >= 1e-6 else f"{share:.{digits}g}"


def round_target_up(share: float) -> float:
    """Round up to the four digits that are printed, so that a target copied from the output can be met."""
    return min(1.0, float(Context(4, ROUND_CEILING).create_decimal(repr(float(share)))))


def round_rate_down(rate: float) -> float:
    """Round down to the eight digits that are printed, so that a rate copied from the output meets the targets."""
    return float(Context(8, ROUND_FLOOR).create_decimal(repr(float(rate))))


def analyze_conflict(search: TrunkReservationSearch, servers: int) -> Conflict | None:
    """Return the conflict among the targets of `search` on `servers`, or None if all can be met."""
    if search.is_feasible(servers):
        return None
    targets = dict(enumerate(search.tolerated_rejections))
    solutions: list[tuple[list[float], Limits]] = []

    def is_feasible_with(changes: dict[int, float]) -> bool:
        changed = list((targets | changes).values())
        # The minimal limits for looser targets are a warm start.
        start = next((limits for looser, limits in reversed(solutions) if all(map(operator.ge, looser, changed))), None)
        limits = replace(search, tolerated_rejections=changed).find_min_limits(servers, start)
        if limits is not None:
            solutions.append((changed, limits))
        return limits is not None

    def relax_targets(classes: Sequence[int]) -> dict[int, float]:
        def scale_targets(log_factor: float) -> dict[int, float]:
            return {i: math.exp(min(0.0, math.log(targets[i]) + log_factor)) for i in classes}

        max_log_factor = 1 - math.log(min(search.tolerated_rejections))
        log_factor = _bisect_threshold(lambda value: is_feasible_with(scale_targets(value)), max_log_factor)
        return {i: round_target_up(target) for i, target in scale_targets(log_factor).items()}

    # Waive the loosest targets while the conflict persists, then apply a deletion filter to the others.
    targeted = sorted((i for i in targets if targets[i] < 1), key=targets.__getitem__, reverse=True)
    resolving_count = bisect_left(
        range(len(targeted) + 1), True, key=lambda count: is_feasible_with(dict.fromkeys(targeted[:count], 1.0))
    )
    waived = dict.fromkeys(targeted[: resolving_count - 1], 1.0)
    nearest = relax_targets(sorted(targeted))
    if len(targeted) <= MAX_CLASSES_TO_MINIMIZE:
        for i in targeted[resolving_count:]:
            if not is_feasible_with(waived | {i: 1.0}):
                waived[i] = 1.0
        for i in reversed(targeted):
            if is_feasible_with(others := {k: target for k, target in nearest.items() if k != i}):
                nearest = others
    classes = sorted(set(targeted) - waived.keys())
    sufficient = [i for i in classes if len(classes) <= MAX_CLASSES_FOR_ALTERNATIVES and is_feasible_with({i: 1.0})]
    return Conflict(servers, tuple(classes), nearest, {i: relax_targets([i])[i] for i in sufficient})


def _bisect_threshold(predicate: Callable[[float], bool], high: float) -> float:
    """Return the least value in [0, high] that satisfies the monotone `predicate`, to within `PRECISION`."""
    low = 0.0
    while high - low > PRECISION:
        middle = (low + high) / 2
        if predicate(middle):
            high = middle
        else:
            low = middle
    return high
