"""The keys of a leases scenario."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from slaplan.core.clock import TimeUnit
from slaplan.core.settings import REJECT_BOOLEAN, Count, SettingsModel, Share, TableSettings

Positive = Annotated[float, Field(gt=0, le=1e15), REJECT_BOOLEAN]
Period = Annotated[float, Field(ge=1e-3, le=1e9), REJECT_BOOLEAN]
Factor = Annotated[float, Field(ge=0, le=1e9), REJECT_BOOLEAN]


class Rules(SettingsModel):
    """The `[rules]` section.

    Attributes
    ----------
    max_hops
        The maximum number of times that a lease may be forwarded, or None for no limit.
    least_grant
        The share of each requested term that a lease needs in order to run.
    memory_steps
        The number of memory sizes below the request that may be agreed.
    """

    max_hops: Count | None = None
    least_grant: Annotated[float, Field(ge=1e-9, le=1), REJECT_BOOLEAN] = 0.5
    memory_steps: Annotated[int, Field(ge=1, le=16), REJECT_BOOLEAN] = 1


class Monitoring(SettingsModel):
    """The `[monitoring]` section, which sets how nodes announce free resources. The defaults are the paper's.

    Attributes
    ----------
    policy
        `"pbm"`, `"actc"` (no precedence) or `"live"` (every change is announced immediately).
    timer_seconds
        The period of the timer that announces deferred changes.
    window_seconds
        The length of the window over which announced changes are averaged.
    min_threshold
        The share of `threshold_base` up to which a change is not announced.
    max_threshold
        The initial dynamic threshold, as a share of capacity.
    threshold_base
        What `min_threshold` is a share of: the `"available"` capacity that the node last announced, or its `"total"`.
    urgent_precedence
        Under PBM, a node whose precedence is at most this never defers a change.
    """

    policy: Literal["pbm", "actc", "live"] = "pbm"
    timer_seconds: Period = 30.0
    window_seconds: Period = 5 * 3600.0
    min_threshold: Share = 0.2
    max_threshold: Share = 0.5
    threshold_base: Literal["available", "total"] = "available"
    urgent_precedence: Annotated[int, Field(ge=0, le=10), REJECT_BOOLEAN] = 3

    @model_validator(mode="after")
    def _check_threshold_order(self) -> "Monitoring":
        if self.min_threshold > self.max_threshold:
            raise ValueError(
                f"min_threshold {self.min_threshold:g} is above max_threshold {self.max_threshold:g}. "
                "Lower the first or raise the second."
            )
        return self


class Swf(SettingsModel):
    """The `[swf]` section, which supplies the lease terms that a Standard Workload Format log lacks."""

    site_by: Literal["partition", "queue", "group", "user"] = "partition"
    cpu: Positive | None = None  # by default, the slowest node's speed
    memory: Positive | None = None  # where the log has none; by default, the least memory per slot of any node
    memory_unit: Literal["KB", "MB", "GB"] = "GB"  # the unit of the nodes' memory
    min_wait_seconds: Factor = 60.0
    wait_factor: Factor = 0.25
    deadline_factor: Annotated[float, Field(ge=1, le=1e9), REJECT_BOOLEAN] = 2.0
    price_per_hour: Positive = 1.0  # per machine
    wait_penalty_share: Factor = 0.5
    flexibility: Annotated[float, Field(ge=0, lt=1), REJECT_BOOLEAN] = 0.0


class Settings(TableSettings):
    """The keys of a leases scenario other than its tables."""

    time_unit: TimeUnit = "seconds"
    arrival_rate: Annotated[float, Field(ge=1e-3, le=1e3), REJECT_BOOLEAN] = 1.0  # a factor on the table's rate
    rules: Rules = Rules()
    monitoring: Monitoring = Monitoring()
    swf: Swf = Swf()
