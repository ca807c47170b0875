"""The columns and size limits of the tables of a leases scenario."""

from slaplan.io.tables import Column

WEIGHTS = ("weight_memory", "weight_cpu", "weight_wait", "weight_payment")
PENALTIES = ("penalty_wait", "penalty_memory", "penalty_cpu", "penalty_machines", "penalty_payment")
PLATFORM_COLUMNS = (
    Column("os", "text", optional=True, nullable=True, synonyms=("operating_?system|platform",)),
    Column("software", "text", optional=True, nullable=True),
)
TABLES = {
    "sites": (Column("site", "text", unique=True), Column("neighbours", "text", nullable=True)),
    "nodes": (
        Column("node", "text", unique=True),
        Column("site", "text"),
        Column("speed"),
        Column("memory"),
        Column("slots", "whole"),
        *PLATFORM_COLUMNS,
        Column("precedence", "whole", optional=True),
    ),
    "leases": (
        Column("lease", "text", unique=True),
        Column("site", "text", optional=True, synonyms=("zone|region|location|cluster|data_?cent(re|er)|home",)),
        Column("arrival", "time"),
        Column("duration"),
        Column(
            "machines",
            "whole",
            optional=True,
            synonyms=(
                "(n_?|num_?)?(vms|nodes|servers|processors|instances|replicas|pods)|(vm|node|machine|instance)_?count",
            ),
        ),
        Column("cpu"),
        Column("memory"),
        Column("max_wait", optional=True, nullable=True, synonyms=("max_?(delay|queue_?time)",)),
        Column(
            "deadline",
            "time",
            optional=True,
            nullable=True,
            synonyms=("due(_?(date|time|by))?|(finish|end)_?by|latest_?end",),
        ),
        *PLATFORM_COLUMNS,
        Column("payment"),
        Column("flexibility", "share", optional=True),
        Column("pays", "flag", optional=True),
        *(Column(name, optional=True) for name in WEIGHTS + PENALTIES),
    ),
}
_UNMODELLED_RESOURCES = {
    r"(num_?)?gpus?(_.*)?|(tres|gres)(_.*)?|accelerators?|(disk|storage|bandwidth)(_.*)?": (
        "Only speed, memory and slots are modelled. To require a kind of node, use the column software."
    )
}
SIGNIFICANT_COLUMNS = {
    "nodes": _UNMODELLED_RESOURCES
    | {
        r"(hourly_)?(price|cost)(_.*)?": "The cost of running a node is not modelled.",
        r"(node_?)?(state|status)|available|enabled|online|offline|down|drain(ed|ing)?|(un)?schedulable": (
            "Every node in the table is treated as available. Remove the rows of the nodes that are not."
        ),
    },
    "leases": _UNMODELLED_RESOURCES
    | {
        r"(sla_|late_)?(penalty|penalties|fine)(_.*)?|.*_penalty": f"Rename it to one of {', '.join(PENALTIES)}.",
        r"earliest(_start)?|not_before|release(_time|_date)?": "Give the earliest start in arrival.",
        r"priority": "Express priorities through payment and the penalties.",
    },
}
MAX_ROWS = {"sites": 1_000, "nodes": 20_000, "leases": 2_000_000}
MAX_MACHINES = 100_000  # the machines of a lease, and the slots of a node
MAX_PLATFORMS = 5_000
MAX_AMOUNT = 1e15
LOWEST_PRECEDENCE = 10
