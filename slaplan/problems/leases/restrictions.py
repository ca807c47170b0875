"""What `explain` lifts in a leases problem."""

from slaplan.io.restrictions import Restriction, list_column_restrictions, list_key_restrictions
from slaplan.problems.leases.problem import Leases

MIN_LEAST_GRANT = 1e-9


def list_restrictions(problem: Leases) -> list[Restriction]:
    """Return the rules and the leases' limits on time and platform."""
    rules = problem.settings.rules
    restrictions = list_key_restrictions(
        {"rules.max_hops": (rules.max_hops, None), "rules.least_grant": (rules.least_grant, MIN_LEAST_GRANT)}
    )
    for column in ("max_wait", "deadline", "os", "software"):
        restrictions += list_column_restrictions("leases", problem._tables["leases"], "lease", column, "")
    return restrictions
