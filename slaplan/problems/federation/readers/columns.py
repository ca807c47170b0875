"""The columns of a federation scenario's tables."""

from typing import get_args

from slaplan.io.tables import Column
from slaplan.problems.federation.settings import BrokerName, CloudBrokerName, SchedulerName

RESOURCE_COLUMNS = ["cpu_ghz", "ram_gb"]
TABLE_COLUMNS = {
    "providers": (
        Column("provider", "text", unique=True),
        Column("scheduler", "text", optional=True, nullable=True, choices=get_args(SchedulerName)),
        Column("broker", "text", optional=True, nullable=True, choices=get_args(BrokerName)),
        Column("cloud_broker", "text", optional=True, nullable=True, choices=get_args(CloudBrokerName)),
        Column("idle_bid", "share", optional=True),
        Column("full_bid", "share", optional=True),
    ),
    "hosts": (
        Column("host", "text", unique=True),
        Column("provider", "text"),
        Column("data_centre", "text", optional=True, synonyms=("data_?cent(re|er)|dc|site|zone|location|region",)),
        Column("count", "whole", optional=True),
        *map(Column, ("cores", "ghz", "ram_gb", "price")),
        Column("power_price", optional=True, synonyms=("(power|energy|electricity)_?(price|cost)",)),
    ),
    "categories": (
        Column("category", "text", unique=True),
        Column("availability", "share"),
        Column("max_migrations", "whole", nullable=True),
        Column("price"),
        Column("cpu_price", optional=True),
        Column("ram_price", optional=True),
        *map(Column, ("downtime_penalty", "migration_penalty", "cpu_penalty", "ram_penalty")),
    ),
    "terms": (
        Column("seller", "text"),
        Column("buyer", "text", optional=True, nullable=True, synonyms=("customer|client",)),
        Column("cpu_price"),
        Column("ram_price"),
        Column("compensation", "share"),
    ),
    "vms": (
        Column("vm", "text", unique=True),
        Column("provider", "text"),
        Column("category", "text"),
        Column("cpu_ghz", optional=True, nullable=True),
        Column("ram_gb", optional=True, nullable=True),
        Column("host", "text", optional=True, nullable=True, synonyms=("(current|initial|first)_?host|node|server",)),
    ),
    "usage": (
        Column("vm", "text"),
        Column("time", "time"),
        *(Column(name, nullable=True) for name in RESOURCE_COLUMNS),
    ),
}
_UNMODELLED_RESOURCES = {r"(num_?)?gpus?(_.*)?|accelerators?": "Only CPU and RAM are modelled."}
SIGNIFICANT_COLUMNS = {
    "hosts": _UNMODELLED_RESOURCES | {r"sockets|cpus": "Give the number of cores of the whole host in cores."},
    "vms": _UNMODELLED_RESOURCES
    | {
        r"(start|end|arrival|departure)(_?(time|date))?": "A VM is live from its first sample in usage to its last.",
        r"apart|(anti_?)?affinity|pinned": "Constraints on the hosts of a VM are not modelled.",
    },
    "terms": {r"(fixed|setup|egress|transfer)_?(fee|price|cost)|fee|quota|limit": "Only prices for use are modelled."},
}
