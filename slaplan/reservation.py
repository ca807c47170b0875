"""Reservation: the number of servers, and how many of them are reserved for priority classes."""

from typing import TYPE_CHECKING

from slaplan.problems.reservation.conflicts import Conflict
from slaplan.problems.reservation.questions import (
    Capacity,
    Range,
    Sizing,
    best_reservation,
    fewest_servers,
    find_conflict,
    highest_rate,
    rejection,
    reservation_range,
)

if TYPE_CHECKING:
    from slaplan.problems.reservation.plan import Plan
    from slaplan.problems.reservation.problem import Reservation

__all__ = [
    "Capacity",
    "Conflict",
    "Plan",
    "Range",
    "Reservation",
    "Sizing",
    "best_reservation",
    "fewest_servers",
    "find_conflict",
    "generate",
    "highest_rate",
    "rejection",
    "reservation_range",
]


def __getattr__(name: str) -> "type[Plan | Reservation]":
    # These classes import pandas, which the sizing functions do not need.
    if name in ("Plan", "Reservation"):
        from slaplan.problems.reservation.problem import Plan, Reservation

        return Plan if name == "Plan" else Reservation
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def generate(family: str = "tiers", **parameters: object) -> "Reservation":
    """Generate a seeded problem.

    Parameters
    ----------
    family
        `"tiers"` for random classes, or `"paper"` for the paper's two classes.
    **parameters
        `size` (the total load in erlangs) and `seed`; for `"tiers"` also `classes` and `priced`, and for `"paper"`
        `high_share`.

    Returns
    -------
    Reservation
        The problem, which is the same for the same arguments.

    Raises
    ------
    InputError
        If the family or a parameter is unknown, or a value is out of range.
    """
    from slaplan.io.scenario import generate_arguments
    from slaplan.problems.reservation.problem import FAMILIES, Reservation

    return Reservation(**generate_arguments(FAMILIES, {"family": family, **parameters}, "generate"))
