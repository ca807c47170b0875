"""Checks of a scaling scenario that involve several cells or keys."""

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import normalize_header
from slaplan.io.tables import FaultCollector, Table
from slaplan.problems.commitments.reader import SIGNIFICANT_COMMITMENT_COLUMNS
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.settings import MAX_VMS, Settings, Transition

MAX_TYPES = 60
MAX_STEPS = 5_000_000
MAX_CHANGE_STEPS = 100_000

_DURATION = r"(_?(time|delay|duration))?(_?(s|secs?|seconds|mins?|minutes))?"
_VM_COUNT = r"(imum)?(_?(count|nodes|vms|instances|replicas|size))?"
# Columns that are not read but could change the answer, each with its remedy.
SIGNIFICANT_COLUMNS = {
    "commitments": SIGNIFICANT_COMMITMENT_COLUMNS,
    "vm_types": {
        rf"(boot|start_?up|warm_?up|provision(ing)?){_DURATION}": "Set [transition] boot_seconds, for all types.",
        rf"(shut_?down|drain|termination){_DURATION}": "Set [transition] shutdown_seconds, for all types.",
        rf"min{_VM_COUNT}": "Set [transition] min_nodes, for the entire cluster.",
        rf"max{_VM_COUNT}|quota": "Give the number of available VMs in count.",
        r"(set_?up|upfront|fixed|one_time)_?(fee|cost|price)?(_.*)?|min(imum)?_(billing|billed|charge|term).*": (
            "Only the hourly price is modelled."
        ),
    },
    "prices": {
        r"(end|until|valid_?(to|until)|expir(es|y))(_?(time|date|at))?": (
            "A price holds until the type's next row, so add a row with the price that follows."
        )
    },
}


def check_pool(table: Table, settings: Settings) -> None:
    """Raise InputError if the rows of `vm_types` exceed the size limits or contradict the settings."""
    count = table.get_values("count")
    if len(table) > MAX_TYPES or count.sum() > MAX_VMS:
        message = (
            f"the pool has {len(table):,} types and {count.sum():,.0f} VMs, "
            f"but may have {MAX_TYPES} types and {MAX_VMS:,} VMs at most."
        )
        remedy = "List only the types that you would use, each with the largest count that you would run."
        raise InputError(Fault(message, table.source_name, column="count", remedy=remedy))
    faults = FaultCollector()
    names = table.frame["type"]
    headers = names.map(normalize_header)
    faults.add_rows(
        table,
        (headers.duplicated() | (headers == "time")).to_numpy(),
        lambda index: f"the type {names.iloc[index]!r} would have the same header as another column of a plan.",
        column="type",
        remedy="Rename it.",
    )
    payback = table.get_values("payback", 0.0)
    penalty = settings.penalty_per_violation
    if penalty is None:
        excess = "is a refund of penalty_per_violation, which is not set"
        remedy = "Set penalty_per_violation, or remove the column payback."
    else:
        excess = f"is above penalty_per_violation, {penalty:g}"
        remedy = "Lower it, or violations would earn money."
    faults.add_rows(
        table,
        payback > (penalty or 0.0),
        lambda index: f"payback {payback[index]:g} {excess}.",
        column="payback",
        remedy=remedy,
    )
    initial = table.get_values("initial", 0.0)
    faults.add_rows(
        table,
        initial > count,
        lambda index: f"initial {initial[index]:g} is above count {count[index]:g}.",
        column="initial",
        remedy="Lower initial, or raise count.",
    )
    min_nodes = settings.transition.min_nodes
    for column in ("count", "initial"):
        if column in table and (total := table.get_values(column).sum()) < min_nodes:
            message = f"{column} adds up to {total:g}, and min_nodes is {min_nodes}."
            faults.faults.append(Fault(message, table.source_name, column=column, remedy=f"Raise {column}."))
    faults.raise_if_any()


def check_objective(settings: Settings, source_name: str) -> None:
    """Raise InputError if violations have neither a penalty nor a limit."""
    if settings.penalty_per_violation is None and settings.limits.max_violation_share is None:
        remedy = "Add it, or set [limits] max_violation_share, such as 0.001 for an SLO of 99.9%."
        message = "the key 'penalty_per_violation' is missing."
        raise InputError(Fault(message, source_name, key="penalty_per_violation", remedy=remedy))


def check_stateless(transition: Transition) -> None:
    """Raise InputError if a cluster with shards has a setting that requires a stateless service."""
    if transition.shards and transition.overlap:
        message = f"transition.overlap requires a service without shards, but shards is {transition.shards}."
        remedy = "Remove overlap, or set shards = 0."
        raise InputError(Fault(message, key="transition.overlap", remedy=remedy))
    if transition.shards and not transition.min_nodes:
        message = f"transition.min_nodes is 0, but {transition.shards} shards need at least one VM."
        remedy = "Raise min_nodes, or set shards = 0."
        raise InputError(Fault(message, key="transition.min_nodes", remedy=remedy))


def check_rebalance(transition: Transition) -> None:
    """Raise InputError if a cost per shard has no effect, because another key of the rebalance is not set."""
    shard_costs = {
        "seconds_per_shard": transition.seconds_per_shard,
        "overhead_per_shard": transition.overhead_per_shard,
    }
    configured_key = next((key for key, value in shard_costs.items() if value), None)
    missing = [key for key in ("shards", "seconds_per_shard") if key not in transition.model_fields_set]
    if configured_key and missing:
        message = f"transition.{configured_key} has no effect without {' and '.join(missing)}."
        remedy = f"Set {' and '.join(missing)} in [transition], or remove {configured_key}."
        raise InputError(Fault(message, key=f"transition.{missing[0]}", remedy=remedy))


def check_step_count(cluster: Cluster, workload_seconds: float) -> None:
    """Raise InputError if the workload, or one change, has too many steps."""
    if workload_seconds / cluster.step > MAX_STEPS:
        message = f"The workload has over {MAX_STEPS:,} steps of {cluster.step:g} s."
        remedy = "Raise step_seconds, check time_unit, or choose a part with `from` and `until`."
        raise InputError(Fault(message, key="step_seconds", remedy=remedy))
    if cluster.max_change_steps > MAX_CHANGE_STEPS:
        message = f"a change may take over {MAX_CHANGE_STEPS:,} steps of {cluster.step:g} s."
        raise InputError(Fault(message, "[transition]", key="step_seconds", remedy="Raise step_seconds."))
