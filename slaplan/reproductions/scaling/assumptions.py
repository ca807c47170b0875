"""What the scaling paper leaves out, and the points that allow two readings."""

from typing import Annotated, Literal

from pydantic import Field

from slaplan.core.settings import SettingsModel, Share
from slaplan.problems.scaling.generators import BASE_LOAD, PEAK_LOAD, SPIKE_LOAD, TROUGH_LOAD, Load

Seconds = Annotated[int, Field(ge=5, le=600)]


class Assumptions(SettingsModel):
    """The named settings of the scaling reproduction."""

    trough_load: Load = Field(
        TROUGH_LOAD,
        description="The operations per second between the peaks of the periodic workload. §V-B states that one VM "
        "handles them, and a VM with four cores handles over 6,000 in our profile.",
    )
    peak_load: Load = Field(
        PEAK_LOAD,
        description="The operations per second at its peak. The default needs four VMs, because the baseline uses "
        "most of the six (§V-A). The other reading is 12000, because two VMs 'handle the workload' in Fig. 5.",
    )
    base_load: Load = Field(
        BASE_LOAD, description="The operations per second outside the spikes of Fig. 7. The initial VMs handle them."
    )
    spike_load: Load = Field(SPIKE_LOAD, description="The operations per second during the spikes of Fig. 7.")
    window_seconds: Seconds = Field(
        60, description="The look-ahead. §V-A states 60 s, and §IV-B asks for a few complete transitions."
    )
    decision_seconds: Seconds = Field(60, description="The time between decisions. Each applies at most one change.")
    planning_grid: Literal["seconds", "decisions"] = Field(
        "seconds",
        description="When the changes that a window plans may start. 'seconds': as soon as the previous one ends, as "
        "in Algorithm 1. 'decisions': only when they can be applied, so a 60 s window holds one change.",
    )
    allow_swaps: bool = Field(
        False,
        description="Whether one change may both add and remove a VM. §V-A says 'add/remove 1 VM', and Fig. 5 "
        "replaces two VMs in four changes, but the formula for moved shards in §III-B covers swaps.",
    )
    drop_model: Literal["fitted", "constant"] = Field(
        "fitted",
        description="'fitted' regresses DROP on our synthetic profile, where it decreases with the VM count (§III-B). "
        "'constant' gives every cluster the DROP of the initial one, because §III-A finds no clear trend.",
    )
    baseline_forecast: Literal["perfect", "current"] = Field(
        "perfect",
        description="What SLA-cost minimization knows: the load in its window, like the cost model (§V-A), or only "
        "the current load, because §V-C calls it 'oblivious of what lies ahead'.",
    )
    payback_share: Share = Field(
        1.0,
        description="The share of Table II's paybacks that is refunded. At 1, violations are free on pub1-a alone.",
    )
