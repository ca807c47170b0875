"""The keys of a federation scenario."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from slaplan.core.clock import SECONDS_PER_UNIT, TimeUnit
from slaplan.core.settings import MAX_MAGNITUDE, REJECT_BOOLEAN, Count, NonNegative, SettingsModel, Share, TableSettings
from slaplan.io.series import Gaps

FEDERATION_ACCOUNT = "federation"  # the account of all providers together

PlacementName = Literal["worst-fit", "first-fit"]
SchedulerName = Literal["first-fit", "mmwf"]
BrokerName = Literal["first-fit", "mmlt", "lslt", "ltlt"]
CloudBrokerName = Literal["first-fit", "fair-fit", "cheapest-fit", "mrq", "auction"]
TraceFormat = Literal["bitbrains", "materna", "planetlab"]

Positive = Annotated[float, Field(gt=0, le=MAX_MAGNITUDE), REJECT_BOOLEAN]
PositiveInt = Annotated[int, Field(ge=1), REJECT_BOOLEAN]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class Triggers(SettingsModel):
    """The utilisation thresholds at which a host is rescheduled."""

    at_risk: Annotated[float, Field(gt=0, le=1), REJECT_BOOLEAN] = 0.8  # in two consecutive ticks; also the fill limit
    urgent: Positive = 0.9  # in a single tick

    @model_validator(mode="after")
    def _check_order(self) -> "Triggers":
        if self.urgent < self.at_risk:
            raise ValueError(
                f"urgent = {self.urgent:g} is below at_risk = {self.at_risk:g}. Raise urgent, or lower at_risk."
            )
        return self


class Downtime(SettingsModel):
    """The downtime of a migration in seconds, by the highest boundary that it crosses."""

    host: NonNegative = 5.0
    data_centre: NonNegative = 15.0
    provider: NonNegative = 30.0
    per_gb: NonNegative = 0.0  # additional seconds per GB of RAM in use

    @model_validator(mode="after")
    def _check_order(self) -> "Downtime":
        if not self.host <= self.data_centre <= self.provider:
            raise ValueError(
                "downtime must satisfy host <= data_centre <= provider, but "
                f"host = {self.host:g}, data_centre = {self.data_centre:g} and provider = {self.provider:g}."
            )
        return self


class Ratings(SettingsModel):
    """The parameters of partner ratings. An incident's weight is in VM-ticks of hosting without incident."""

    half_life_hours: Annotated[float, Field(ge=1e-6, le=MAX_MAGNITUDE), REJECT_BOOLEAN] = 168.0
    downtime: NonNegative = 20.0
    cpu: NonNegative = 50.0
    ram: NonNegative = 100.0
    shortlist: PositiveInt = 2  # the number of best quotes among which MRQ selects the most reliable


class Scale(SettingsModel):
    """Factors on whole groups of money columns, for what-if studies."""

    downtime_penalty: NonNegative = 1.0
    migration_penalty: NonNegative = 1.0
    shortage_penalty: NonNegative = 1.0
    outsourcing_price: NonNegative = 1.0


class Trace(SettingsModel):
    """An entry of `[[traces]]`: a directory in a published format, with a file for each VM."""

    format: TraceFormat
    folder: Path
    provider: Names = ()  # several are assigned to the files round-robin
    category: Names = ()
    prefix: str | None = None  # of the VMs' names; by default the directory's name and a slash
    cpu_ghz: Annotated[Positive, Field(le=2e6)] | None = None  # PlanetLab's files hold only percentages of CPU
    ram_gb: Annotated[NonNegative, Field(le=2e6)] | None = None


class Settings(TableSettings):
    """The keys of a federation scenario other than its tables."""

    account: str = FEDERATION_ACCOUNT
    tick_seconds: Annotated[float, Field(ge=1e-3, le=1e9), REJECT_BOOLEAN] = 300.0
    time_unit: TimeUnit = "seconds"
    gaps: Gaps | None = None  # a VM's use where samples are missing
    max_gap_seconds: NonNegative | None = None  # during a longer gap, the VM is not live
    skip_ticks: Count = 0
    ticks: PositiveInt | None = None
    second_round_cut: Share = 0.1
    traces: tuple[Trace, ...] = ()
    triggers: Triggers = Triggers()
    downtime: Downtime = Downtime()
    ratings: Ratings = Ratings()
    scale: Scale = Scale()

    @property
    def tick_hours(self) -> float:
        """The length of a tick in hours."""
        return self.tick_seconds / SECONDS_PER_UNIT["hours"]

    def hours_to_ticks(self, hours: float) -> float:
        """Convert a duration in hours to a fractional number of ticks."""
        return hours * SECONDS_PER_UNIT["hours"] / self.tick_seconds
