"""What the leases paper leaves out, or states in a way that allows two readings."""

from typing import Annotated, Literal

from pydantic import Field

from slaplan.core.settings import REJECT_BOOLEAN, Count, NonNegative, SettingsModel
from slaplan.heuristics.leases.simulation import SchedulerOptions
from slaplan.methods.leases.heuristic import DEFAULT_SAMPLE_SECONDS


class Assumptions(SettingsModel):
    """The named settings of the reproduction."""

    underprovision: bool = Field(
        True,
        description="Whether a lease without SLA starts on too little memory or on slower nodes. §4.3.1 charges "
        "penalties for both, but also selects nodes that have enough, in which case the lease waits.",
    )
    forward_without_sla: bool = Field(
        True,
        description="Whether a lease without SLA may move to the other site. §4.3.2 counts forwarding as load "
        "balancing, and §4.1.2 as part of negotiation.",
    )
    threshold_base: Literal["available", "total"] = Field(
        "available",
        description="The capacity of which the minimum threshold is 20%. §4.2 says available capacity, and §5 gives "
        "the other threshold as a share of the node's capacity.",
    )
    live_monitoring: bool = Field(
        False, description="Whether the schedulers see every change at once, instead of PBM's or ACTC's announcements."
    )
    load: Annotated[float, REJECT_BOOLEAN] = Field(
        1.2, ge=0.01, le=100, description="The requested machine time as a multiple of the capacity of both sites."
    )
    nodes_per_site: Annotated[int, REJECT_BOOLEAN] = Field(
        3, ge=1, le=100, description="The number of four-slot nodes at each of the two sites."
    )
    give_up: bool = Field(
        False,
        description="Whether a waiting lease is refused once it cannot meet its deadline. §4.3.1 executes all leases.",
    )
    lookahead: Count = Field(
        SchedulerOptions.lookahead, description="How many leases that do not fit a site skips before it waits."
    )
    sample_seconds: NonNegative = Field(
        DEFAULT_SAMPLE_SECONDS, description="The length of RPCA's sample period, during which it serves by score."
    )
