"""The keys of a scenario's `[catalogue]`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from slaplan.core.settings import NonNegative, SettingsModel

AllowableReason = Literal["free", "gpu", "promo", "price-outlier", "non-gpu", "shared-core", "arm"]


def _split_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _expand_capacity(value: object) -> object:
    if isinstance(value, str):
        return {"column": value}
    return {"times": value} if isinstance(value, int | float) else value


class Capacity(SettingsModel):
    """A type's capacity for one resource: a catalogue column multiplied by `times`, or `times` alone."""

    column: str | None = None
    times: NonNegative = 1.0


class Catalogue(SettingsModel):
    """The catalogue file, and the filters that select VM types from it."""

    file: object = Field(exclude=True)  # a path, a DataFrame, or a `PriceList` that was read before
    region: str | None = None
    zone: str | None = None
    prices: Literal["on-demand", "spot", "both"] = "on-demand"
    include: Annotated[tuple[str, ...], BeforeValidator(_split_list)] = ()
    exclude: Annotated[tuple[str, ...], BeforeValidator(_split_list)] = ()
    allow: Annotated[tuple[AllowableReason, ...], BeforeValidator(_split_list)] = ()
    boot_seconds: NonNegative = 0.0
    speed: dict[str, Annotated[NonNegative, Field(gt=0)]] = Field(default_factory=dict)  # by family
    resources: dict[str, Annotated[Capacity, BeforeValidator(_expand_capacity)]] = Field(default_factory=dict)
