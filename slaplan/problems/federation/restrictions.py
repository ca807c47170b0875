"""What `explain` lifts in a federation."""

from slaplan.io.restrictions import Restriction, list_column_restrictions
from slaplan.io.tables import Table
from slaplan.problems.federation.problem import Federation


def list_restrictions(problem: Federation) -> list[Restriction]:
    """Return the categories' limits on downtime and on migrations."""
    categories = Table("categories", problem._tables["categories"])
    return [
        *list_column_restrictions("categories", categories, "category", "availability", 0),
        *list_column_restrictions("categories", categories, "category", "max_migrations", ""),
    ]
