"""What `explain` lifts in a reservation problem."""

from slaplan.io.restrictions import Restriction, list_column_restrictions, list_key_restrictions
from slaplan.problems.reservation.problem import Reservation


def list_restrictions(problem: Reservation) -> list[Restriction]:
    """Return the fixed number of servers and the classes' targets."""
    restrictions = list_key_restrictions({"servers": (problem.servers, None)})
    for column in ("max_rejection", "max_wait_seconds"):
        restrictions += list_column_restrictions("classes", problem._table, "class", column, "")
    return restrictions
