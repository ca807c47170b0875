"""The keys of a placement scenario."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from enum import IntEnum
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from slaplan.core.arrays import Bools, Floats
from slaplan.core.clock import TimeUnit
from slaplan.core.errors import suggest_name
from slaplan.core.literals import parse_percentage
from slaplan.core.settings import (
    MAX_MAGNITUDE,
    REJECT_BOOLEAN,
    Count,
    NonNegative,
    SettingsModel,
    TableSettings,
    normalize_header,
)
from slaplan.io.tables.quantities import parse_size
from slaplan.problems.placement.readers.catalogue_settings import Catalogue

GRACE_SECONDS = 1e-6  # A response may exceed its limit by this much without being a violation.
COUNTED_RESOURCE = r"(.*[/_])?(gpus?|pods)|gpu_count"  # the resources that a single share of headroom leaves whole


def _convert_percentage(value: object) -> object:
    share = parse_percentage(value) if isinstance(value, str) else None
    return value if share is None else share


HeadroomShare = Annotated[float, Field(ge=0, lt=1), BeforeValidator(_convert_percentage)]


class Kind(IntEnum):
    """The kind of a request, which selects its response time limit.

    Attributes
    ----------
    RENT
        The start of a contract.
    RESIZE
        A new size within a contract.
    UPGRADE
        A new edition within a contract.
    MOVE
        A move that the tenant did not request, and the first row of a tenant of today's fleet.
    """

    RENT = 0
    RESIZE = 1
    UPGRADE = 2
    MOVE = 3


def compute_delay_penalty(delay_seconds: Floats, rate: Floats, fixed_penalty: float) -> tuple[Floats, Bools]:
    """Return the penalty (eq. 10) for responses that exceed their limits by `delay_seconds`, and the violations."""
    is_violation = delay_seconds > GRACE_SECONDS
    return np.where(is_violation, fixed_penalty + rate * np.maximum(delay_seconds, 0.0), 0.0), is_violation


class Limit(SettingsModel):
    """The response time limit for one kind of request.

    Attributes
    ----------
    limit_seconds : float
        The longest response that is not a violation.
    penalty_per_second : float
        The penalty for each second above the limit.
    """

    limit_seconds: NonNegative
    penalty_per_second: NonNegative = 0.0


class Sla(SettingsModel):
    """The scenario's `[sla]`. Online policies see it as `fleet.sla`.

    Attributes
    ----------
    fixed_penalty : float
        The penalty for each violation, in addition to that for its delay.
    rent, resize, upgrade, move : Limit or None
        The limit for each `Kind`, or None for no limit.
    """

    fixed_penalty: NonNegative = 0.0
    rent: Limit | None = None
    resize: Limit | None = None
    upgrade: Limit | None = None
    move: Limit | None = None

    @property
    def limits(self) -> Floats:
        """The limit in seconds for each `Kind`, which is infinite if there is none."""
        return np.array([limit.limit_seconds if limit else np.inf for limit in self._limit_by_kind])

    @property
    def rates(self) -> Floats:
        """The penalty per second for each `Kind`."""
        return np.array([limit.penalty_per_second if limit else 0.0 for limit in self._limit_by_kind])

    @property
    def _limit_by_kind(self) -> tuple[Limit | None, ...]:
        return self.rent, self.resize, self.upgrade, self.move

    def compute_penalty(self, kind: ArrayLike, response_seconds: ArrayLike) -> tuple[Floats, Bools]:
        """Compute the penalties for response times.

        Parameters
        ----------
        kind : array_like
            The `Kind` of each response.
        response_seconds : array_like
            The response times.

        Returns
        -------
        penalty : numpy.ndarray
            The penalty for each response.
        is_violation : numpy.ndarray
            Whether each response exceeds its limit.
        """
        kinds = np.asarray(kind)
        return compute_delay_penalty(response_seconds - self.limits[kinds], self.rates[kinds], self.fixed_penalty)


class Rules(SettingsModel):
    """The scenario's `[rules]`. Online policies see it as `fleet.rules`.

    Attributes
    ----------
    moves : {"none", "own", "any"}
        When a tenant may move: never, at its own requests, or whenever any request starts or ends.
    prelaunch : bool
        Whether a VM may be launched before its first stay.
    idle : bool
        Whether a VM may be empty.
    move_fee : float
        The cost of each move.
    headroom : float or dict
        The share of each capacity that stays free, by resource. A single share does not apply to GPUs and pods.
    max_types : int or None
        The most distinct VM types in a plan.
    scheduler : {"none", "kubernetes"}
        With "kubernetes", `auto`, `exact` and `search` add VMs until a simulated kube-scheduler places every tenant.
    survive : {"none", "vm", "zone"}
        The failure that a plan must outlast: that of any one VM, or of any one zone.
    max_moves, max_violations : int or None
        Limits over the whole plan.
    max_parallel_moves : int
        The most moves in one wave of a snapshot's migration.
    """

    moves: Literal["none", "own", "any"] = "own"
    prelaunch: bool = False
    idle: bool = True
    move_fee: NonNegative = 0.0
    headroom: HeadroomShare | dict[str, HeadroomShare] = 0.0
    max_types: Annotated[int, Field(ge=1), REJECT_BOOLEAN] | None = None
    scheduler: Literal["none", "kubernetes"] = "none"
    survive: Literal["none", "vm", "zone"] = "none"
    max_moves: Count | None = None
    max_violations: Count | None = None
    max_parallel_moves: Annotated[int, Field(ge=1), REJECT_BOOLEAN] = 10

    def list_headroom(self, resources: Iterable[str]) -> Floats:
        """Return the share of headroom for each of `resources`."""
        if isinstance(self.headroom, dict):
            return _list_by_resource(self.headroom, resources)
        is_counted = [bool(re.fullmatch(COUNTED_RESOURCE, normalize_header(name))) for name in resources]
        return np.where(is_counted, 0.0, self.headroom)

    @field_validator("headroom", mode="wrap")
    @classmethod
    def _parse_headroom(cls, value: object, _: Callable[[object], object]) -> object:
        """Report the errors of the one member of the union that applies."""
        return TypeAdapter(dict[str, HeadroomShare] if isinstance(value, Mapping) else HeadroomShare).validate_python(
            value
        )

    @model_validator(mode="after")
    def _check_prelaunch(self) -> Self:
        if self.prelaunch and not self.idle:
            raise ValueError("a VM that is launched early is idle. Set prelaunch = false or idle = true.")
        return self


class Overhead(SettingsModel):
    """The scenario's `[overhead]`: an amount for each resource, and a provider's preset that is added to them."""

    model_config = ConfigDict(extra="allow")

    __pydantic_extra__: dict[str, NonNegative] = Field(init=False)
    preset: Literal["gke", "eks", "aks"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _parse_units(cls, values: object) -> object:
        if not isinstance(values, Mapping):
            return values
        sizes = {name: parse_size(value, str(name)) for name, value in values.items() if isinstance(value, str)}
        return {**values, **{name: size for name, size in sizes.items() if not math.isnan(size)}}

    def list_amounts(self, resources: Iterable[str]) -> Floats:
        """Return the stated amount for each of `resources`, without the preset."""
        return _list_by_resource(self.__pydantic_extra__, resources)


def _list_by_resource(values: Mapping[str, float], resources: Iterable[str]) -> Floats:
    by_header = {normalize_header(name): value for name, value in values.items()}
    return np.array([by_header.get(normalize_header(name), 0.0) for name in resources])


class Settings(TableSettings):
    """The keys of a placement scenario, without its tables."""

    resources: tuple[str, ...] = Field(min_length=1)
    time_unit: TimeUnit = "hours"
    transfer_seconds_per_gb: NonNegative = 0.0
    until: Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)] | datetime | date | None = None
    skip_zero_length: bool = False
    case_sensitive_names: bool = False
    catalogue: Catalogue | None = None
    zones: tuple[str, ...] = ()
    currency: str = ""
    max_pods: Count | None = None
    overhead: Overhead = Overhead()
    sla: Sla = Sla()
    rules: Rules = Rules()

    @property
    def has_pod_limits(self) -> bool:
        """Whether `max_pods` or a preset gives a pod limit to each type that states none."""
        return self.max_pods is not None or self.overhead.preset is not None

    @field_validator("until", mode="wrap")
    @classmethod
    def _parse_until(cls, value: object, parse: Callable[[object], object]) -> object:
        """Report one error for the whole union, not one for each of its members."""
        with suppress(ValidationError):
            if not isinstance(value, bool):
                return parse(value)
        raise ValueError(f"{value!r} is not a time. Write a plain number, or a timestamp such as 2027-01-31T00:00:00.")

    @field_validator("zones", mode="before")
    @classmethod
    def _convert_zone_numbers(cls, zones: object) -> object:
        """Accept the zones 1, 2 and 3 of Azure as integers, and a list that is written as one string."""
        if isinstance(zones, str):
            return zones.replace(",", " ").split()
        return [str(zone) if type(zone) is int else zone for zone in zones] if isinstance(zones, list) else zones

    @field_validator("zones")
    @classmethod
    def _check_zones(cls, zones: tuple[str, ...]) -> tuple[str, ...]:
        for index, zone in enumerate(zones):
            if not re.fullmatch(r"[^\s,;=!|<>()]+", zone):
                raise ValueError(f"{zone!r} is not a zone's name. Write one word, such as us-east-1a.")
            if zone.lower() in map(str.lower, zones[:index]):
                raise ValueError(f"the zone {zone!r} is listed twice. List each once.")
        return zones

    @field_validator("rules")
    @classmethod
    def _check_zone_failure(cls, rules: Rules, info: ValidationInfo) -> Rules:
        if rules.survive == "zone" and "zones" in info.data and len(info.data["zones"]) < 2:
            raise ValueError('survive = "zone" needs at least two zones. List them in zones, or set survive = "vm".')
        return rules

    @field_validator("overhead", "rules")
    @classmethod
    def _check_resource_keys(cls, table: Overhead | Rules, info: ValidationInfo) -> Overhead | Rules:
        by_resource = table.headroom if isinstance(table, Rules) else table.model_extra
        if isinstance(by_resource, dict) and (resources := info.data.get("resources")):
            overhead = table if isinstance(table, Overhead) else info.data.get("overhead")
            if (overhead and overhead.preset) or info.data.get("max_pods") is not None:
                resources = (*resources, "pods")
            for name in by_resource:
                if normalize_header(name) not in map(normalize_header, resources):
                    subject = f"{name!r} in headroom" if isinstance(table, Rules) else repr(name)
                    raise ValueError(f"{subject} is not among the resources. {suggest_name(name, resources)}")
        return table

    @field_validator("resources")
    @classmethod
    def _check_resources(cls, resources: tuple[str, ...]) -> tuple[str, ...]:
        headers = [normalize_header(name) for name in resources]
        if not all(headers):
            raise ValueError("a resource has no name. Name a column of the tables.")
        for index, header in enumerate(headers):
            if header in headers[:index]:
                raise ValueError(f"the resource {resources[index]!r} is listed twice. List each once.")
        return resources
