"""The columns of placement's tables, without the scenario's resources.

A column that a rule reads belongs in `TENANT_ATTRIBUTES` or `TYPE_ATTRIBUTES`, which are passed on to `Source`.
"""

from slaplan.io.tables import Column
from slaplan.problems.commitments.reader import COMMITMENT_COLUMNS
from slaplan.problems.placement.labels import ON_DEMAND, SPOT

COMPANY_TYPES = ("small", "medium", "large")

# Each describes the tenant, so one row may state it for all of the tenant's rows.
TENANT_ATTRIBUTES = (
    Column("pinned", "flag", optional=True, nullable=True),
    Column("apart", "text", optional=True, nullable=True),
    Column("group", "text", optional=True, nullable=True),
    Column("max_per_vm", "whole", optional=True, nullable=True, synonyms=("max_per_(node|host)",)),
    Column("max_skew", "whole", optional=True, nullable=True),
    Column("needs", "text", optional=True, nullable=True),
    Column("tolerates", "text", optional=True, nullable=True),
)
TYPE_ATTRIBUTES = (
    Column("labels", "text", optional=True, nullable=True),
    Column("taints", "text", optional=True, nullable=True),
    Column(
        "quota",
        "whole",
        optional=True,
        nullable=True,
        synonyms=("limit|available|count|quantity|max(_vms|_count|_instances)?",),
    ),
)

REQUEST_COLUMNS = (
    Column("tenant", "text"),
    Column("start", "time", optional=True, synonyms=("(valid_)?from|begins?|arrival(_time)?|creation_time",)),
    Column(
        "end",
        "time",
        optional=True,
        nullable=True,
        synonyms=("(valid_)?(to|until)|(stop|finish|departure|deletion)(_time)?|expir(y|es)(_date)?",),
    ),
    Column("edition", "text", optional=True, nullable=True),
    Column("data_gb", optional=True),
    Column("company_type", "text", optional=True, nullable=True, choices=COMPANY_TYPES),
    # In the paper, nothing is reserved for a tenant that states no interest or has no history.
    Column("future_interest", optional=True, nullable=True),
    Column("credit_factor", optional=True, nullable=True),
    Column("replicas", "whole", optional=True, nullable=True),
    *TENANT_ATTRIBUTES,
)
TYPE_COLUMNS = (
    Column("type", "text"),
    Column("price"),
    Column("boot_seconds", optional=True, synonyms=("start_?up(_time|_seconds)?",)),
    Column("editions", "text", optional=True, nullable=True),
    Column("launch_fee", optional=True),
    Column("peak_fee", optional=True),
    Column("zones", "text", optional=True, nullable=True),
    *TYPE_ATTRIBUTES,
)
ZONE_COLUMN = Column("zone", "text", optional=True, nullable=True, synonyms=("availability_?zone|az",))
MARKET_COLUMN = Column("market", "text", optional=True, nullable=True, choices=(ON_DEMAND, SPOT))
FLEET_COLUMNS = (
    Column("vm", "text"),
    Column("type", "text"),
    Column("tenant", "text", nullable=True, unique=True),
    ZONE_COLUMN,
    MARKET_COLUMN,
)
WORD_LIST_COLUMNS = ("needs", "tolerates", "labels", "taints")  # Spaces separate the words in their cells.
# A scenario that lists one of these in `ignore_columns`, or among its resources, uses the header for something else.
IGNORABLE_COLUMNS = (*WORD_LIST_COLUMNS, "replicas", "group", "max_per_vm", "max_skew", "zones", "zone", "market")

# The first column of each table holds the names of its entities.
TABLE_COLUMNS = {
    "requests": REQUEST_COLUMNS,
    "vm_types": TYPE_COLUMNS,
    "today": FLEET_COLUMNS,
    "commitments": COMMITMENT_COLUMNS,
}
