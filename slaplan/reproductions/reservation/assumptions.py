"""What the reservation paper leaves out, or states in a way that allows two readings."""

from typing import Annotated, Literal

from pydantic import Field

from slaplan.core.settings import REJECT_BOOLEAN, SettingsModel


class Assumptions(SettingsModel):
    """The named settings of the reproduction."""

    rate_step: Annotated[float, REJECT_BOOLEAN] = Field(
        0.0,
        ge=0,
        le=10,
        description="The step of the grid on which Figs. 6 to 8 search the highest arrival rate, or 0 for the exact "
        "rate. The paper does not say how it searched.",
    )
    tie_break: Literal["fewest", "most"] = Field(
        "fewest",
        description="Which number of reserved servers Figs. 7 and 8 report when several attain the highest rate on "
        "the grid.",
    )
    require_reserve: bool = Field(
        True,
        description="Whether Figs. 6 to 8 reserve at least one server. §II assumes so, although Fig. 4 starts at 0.",
    )
    idle_class_has_target: bool = Field(
        True, description="Whether the target of a class without arrivals still applies, at the ends of Fig. 5."
    )
