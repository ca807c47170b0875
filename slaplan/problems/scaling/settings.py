"""The keys of a scaling scenario."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field, ValidationError, WrapValidator

from slaplan.core.clock import TimeUnit
from slaplan.core.settings import MAX_MAGNITUDE, REJECT_BOOLEAN, Count, NonNegative, SettingsModel, Share, TableSettings
from slaplan.io.series import Gaps, LabelValue

GRACE_SECONDS = 1e-6  # times this close count as equal
MAX_VMS = 20_000
MAX_SAMPLES = 5_000_000
MAX_TIMESTAMP_SECONDS = 6e9  # an invalid plan may have a later time, which no timestamp can hold
OVERLAP_STEP_SECONDS = 15.0  # the default sync period of Kubernetes' HorizontalPodAutoscaler


def _validate_time(value: object, parse: Callable[[object], object]) -> object:
    """Report one error for the key, instead of one for each member of the union type."""
    try:
        return parse(value)
    except ValidationError:
        raise ValueError(
            f"it is {value!r}. Write a plain number, or a timestamp such as 2027-01-31T14:00:00."
        ) from None


Seconds = Annotated[float, Field(ge=1e-3, le=1e10)]
Time = Annotated[
    Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE), REJECT_BOOLEAN] | datetime | date,
    WrapValidator(_validate_time),
]
ValueKind = Literal["rate", "count", "counter"]


class Transition(SettingsModel):
    """`[transition]`: the duration and overhead of a change, as in the paper's Table I.

    The defaults describe a stateless service.

    Attributes
    ----------
    boot_seconds, shutdown_seconds
        The delay before added VMs serve, and before removed VMs are no longer paid for.
    seconds_per_shard, overhead_per_shard
        The time, and the operations per second, that moving one shard takes.
    shards
        The number of shards in the cluster.
    max_added, max_removed
        The limits on the VMs in one change, or None.
    min_nodes
        The minimum number of VMs in a configuration. With 0, a service without shards may scale to zero.
    overlap
        Whether a change may start at any step, while earlier ones are in progress. An added VM is then paid for from
        its request, and serves `boot_seconds` later. A removed VM, the newest first, stops serving at once, and is paid
        for `shutdown_seconds` more. It requires a service without shards.
    """

    boot_seconds: NonNegative = 0.0
    shutdown_seconds: NonNegative = 0.0
    seconds_per_shard: NonNegative = 0.0
    overhead_per_shard: NonNegative = 0.0
    shards: Count = 0
    max_added: Count | None = None
    max_removed: Count | None = None
    min_nodes: Count = 1
    overlap: bool = False

    @property
    def has_rebalance(self) -> bool:
        """Whether a change spends time on moving shards."""
        return self.shards * self.seconds_per_shard > 0

    @property
    def change_limits(self) -> tuple[int, int]:
        """`max_added` and `max_removed` as integers, with MAX_VMS for no limit."""
        added, removed = (MAX_VMS if cap is None else min(cap, MAX_VMS) for cap in (self.max_added, self.max_removed))
        return added, removed


class Performance(SettingsModel):
    """`[performance]`: the constant drop rate, and whether a fitted model is extrapolated."""

    drop: Share = 0.0
    extrapolate: bool = False


class Limits(SettingsModel):
    """`[limits]`: constraints over the entire workload."""

    max_violation_share: NonNegative | None = None
    budget: NonNegative | None = None
    max_changes: Count | None = None


class Prometheus(SettingsModel):
    """`[prometheus]`: the selection and aggregation of a Prometheus response's series."""

    labels: dict[str, LabelValue] = Field(default_factory=dict)
    combine: Literal["sum"] | None = None


class WorkloadSeries(SettingsModel):
    """`[series.workload]`: which series make up the load, and what their values mean."""

    select: dict[str, LabelValue] = Field(default_factory=dict)
    combine: Literal["sum"] | None = None
    values: ValueKind | None = None
    accept_partial: bool = False


class PriceSeries(SettingsModel):
    """`[series.prices]`: which series of a price history apply."""

    select: dict[str, LabelValue] = Field(default_factory=dict)
    combine: Literal["max"] | None = None


class SeriesSettings(SettingsModel):
    """`[series]`: the options of each table that holds time series."""

    workload: WorkloadSeries = WorkloadSeries()
    prices: PriceSeries = PriceSeries()


class Settings(TableSettings):
    """The top-level keys of a scaling scenario, other than its tables."""

    penalty_per_violation: NonNegative | None = None
    since: Time | None = Field(None, alias="from")
    until: Time | None = None
    gaps: Gaps | None = None
    time_unit: TimeUnit = "seconds"
    prices_from: Time | None = None
    step_seconds: Seconds | None = None
    horizon_seconds: Seconds | None = None
    season_seconds: Seconds = 86400.0
    performance: Performance = Performance()
    transition: Transition = Transition()
    limits: Limits = Limits()
    prometheus: Prometheus = Prometheus()
    series: SeriesSettings = SeriesSettings()
