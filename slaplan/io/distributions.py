"""The entries of `[uncertainty.distributions]`, each of which draws a factor or a value for scenario keys."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.literals import parse_factor, parse_percentage
from slaplan.core.settings import MAX_MAGNITUDE, REJECT_BOOLEAN, NonNegative, SettingsModel, validate_settings

SIGNIFICANT_DIGITS = 6  # of a draw, so that the table of futures shows exactly what was solved
MAX_SIGMA = 10.0
MIN_TRUNCATED_MASS = 1e-9
_MODES = ("factor", "value")
_SHARED_KEYS = ("problem", "uncertainty", "variant", "variants")


def _convert_percentage(value: object) -> object:
    share = parse_percentage(value)
    return value if share is None else share


Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE), REJECT_BOOLEAN]
Probability = Annotated[NonNegative, BeforeValidator(_convert_percentage)]


class Shape(SettingsModel):
    """The parameters of one distribution."""

    @abstractmethod
    def compute_quantile(self, probability: float) -> object:
        """Return the value below which a draw lies with `probability`, which is strictly between 0 and 1."""


class _Interval(Shape):
    low: Number
    high: Number

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low is {self.low:g}, which is above high, {self.high:g}. Exchange them.")
        return self


class _Uniform(_Interval):
    def compute_quantile(self, probability: float) -> float:
        return self.low + probability * (self.high - self.low)


class _Integers(_Interval):
    low: int
    high: int

    def compute_quantile(self, probability: float) -> int:
        return self.low + math.floor(probability * (self.high - self.low + 1))


class _Triangular(_Interval):
    mode: Number

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if not self.low <= self.mode <= self.high:
            raise ValueError(f"mode is {self.mode:g}. It should be from low, {self.low:g}, to high, {self.high:g}.")
        return self

    def compute_quantile(self, probability: float) -> float:
        width = self.high - self.low
        if probability * width <= self.mode - self.low:
            return self.low + math.sqrt(probability * width * (self.mode - self.low))
        return self.high - math.sqrt((1 - probability) * width * (self.high - self.mode))


class _Normal(_Interval):
    mean: Number
    std: Annotated[Number, Field(gt=0)]
    low: Number = 0.0
    high: Number = MAX_MAGNITUDE

    @model_validator(mode="after")
    def _check_mass(self) -> Self:
        normal = NormalDist(self.mean, self.std)
        if normal.cdf(self.high) - normal.cdf(self.low) < MIN_TRUNCATED_MASS:
            raise ValueError(f"mean is {self.mean:g}, so no draw lies between low and high. Widen that range.")
        return self

    def compute_quantile(self, probability: float) -> float:
        normal = NormalDist(self.mean, self.std)
        lower_mass = normal.cdf(self.low)
        mass = lower_mass + probability * (normal.cdf(self.high) - lower_mass)
        return min(max(normal.inv_cdf(min(mass, math.nextafter(1, 0))), self.low), self.high)


class _Lognormal(Shape):
    median: Annotated[Number, Field(gt=0)]
    sigma: Annotated[Number, Field(gt=0, le=MAX_SIGMA)]

    def compute_quantile(self, probability: float) -> float:
        return self.median * math.exp(self.sigma * NormalDist().inv_cdf(probability))


class Choice(Shape):
    """A draw among listed values, which have equal weights by default."""

    values: Annotated[tuple[bool | int | float | str, ...], Field(min_length=1)]
    weights: tuple[Probability, ...] | None = None

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.values):
            raise ValueError(f"it has {len(self.values)} values and {len(self.weights)} weights. Give one for each.")
        if self.weights is not None:
            check_weight_sum(self.weights)
        return self

    def compute_quantile(self, probability: float) -> object:
        """Return the first value whose cumulative weight exceeds `probability`."""
        cumulative = np.cumsum(self.weights or np.ones(len(self.values)))
        return self.values[int(np.searchsorted(cumulative, probability * cumulative[-1], "right"))]


SHAPES: dict[str, type[Shape]] = {
    "uniform": _Uniform,
    "triangular": _Triangular,
    "normal": _Normal,
    "lognormal": _Lognormal,
    "integers": _Integers,
    "choice": Choice,
}
WEIGHT_SUM_TOLERANCE = 1.001e-3  # 0.333 three times adds up


def check_weight_sum(weights: tuple[float, ...]) -> None:
    """Raise `ValueError` unless `weights` add up to 1."""
    if abs(sum(weights) - 1) > WEIGHT_SUM_TOLERANCE:
        terms = " + ".join(f"{weight:g}" for weight in weights[:10]) + (" + ..." if len(weights) > 10 else "")
        raise ValueError(f"the weights add up to {sum(weights):.6g} ({terms}). They should add up to 1.")


@dataclass(frozen=True)
class Distribution:
    """One random quantity. All of `keys` receive the same draw."""

    keys: tuple[str, ...]
    is_factor: bool  # whether a draw multiplies the scenario's values, or replaces them
    shape: Shape

    def draw_value(self, probability: float) -> object:
        """Return the quantile at `probability`, rounded."""
        value = self.shape.compute_quantile(probability)
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}") if isinstance(value, float) else value


def parse_distributions(section: Mapping[str, object], source_name: str, prefix: str = "") -> list[Distribution]:
    """Return the distributions of the section. An unquoted key with dots arrives as nested tables."""
    distributions = []
    for name, entry in section.items():
        is_nested = isinstance(entry, dict) and entry and all(isinstance(inner, dict) for inner in entry.values())
        if isinstance(entry, dict) and is_nested:
            distributions += parse_distributions(entry, source_name, f"{prefix}{name}.")
        else:
            distributions.append(_parse_distribution(prefix + name, entry, source_name))
    return distributions


def _parse_distribution(key: str, entry: object, source_name: str) -> Distribution:
    location = f"uncertainty.distributions.{key}"

    def build_error(message: str, remedy: str) -> InputError:
        return InputError(Fault(f"{location} {message}", source_name, key=location, remedy=remedy))

    parameters = dict(entry) if isinstance(entry, dict) else {}
    modes = [mode for mode in _MODES if mode in parameters]
    if len(modes) != 1:
        remedy = 'Write { factor = "uniform", low = 0.9, high = 1.4 } to multiply, or value in place of factor to set.'
        raise build_error("needs either factor or value.", remedy)
    shape_name = str(parameters.pop(modes[0]))
    if shape_name.lower() not in SHAPES:
        raise build_error(f"has the unknown distribution {shape_name!r}.", suggest_name(shape_name, SHAPES))
    other_keys = parameters.pop("also", [])
    other_keys = [other_keys] if isinstance(other_keys, str) else other_keys
    if not isinstance(other_keys, list | tuple) or not all(isinstance(other, str) for other in other_keys):
        raise build_error(f"has also = {other_keys!r}.", 'It should be a list of keys, as in ["requests.memory"].')
    for name in (key, *other_keys):
        if name.partition(".")[0] in _SHARED_KEYS:
            remedy = "Remove that key. To draw a variant, use uncertainty.weights."
            raise build_error(f"cannot draw {name}, which is not an input of a single future.", remedy)
    is_factor = modes[0] == "factor"
    parameters = {name: _convert_parameter(name, value, is_factor) for name, value in parameters.items()}
    shape = validate_settings(SHAPES[shape_name.lower()], parameters, source_name, f"{location}.")
    if is_factor:
        draws = shape.values if isinstance(shape, Choice) else [shape.compute_quantile(MIN_TRUNCATED_MASS)]
        if any(isinstance(draw, str | bool) or float(str(draw)) < 0 for draw in draws):
            raise build_error("has a factor that is not a number of at least 0.", 'Write 10% less as 0.9 or "-10%".')
    return Distribution((key, *other_keys), is_factor, shape)


def _convert_parameter(name: str, value: object, is_factor: bool) -> object:
    """Read `+20%` as the factor 1.2, and `20%` as 0.2 where it cannot mean that factor."""
    if name == "weights" or (name == "values" and not is_factor):
        return value
    if isinstance(value, list):
        return [_convert_parameter(name, item, is_factor) for item in value]
    if not isinstance(value, str):
        return value
    is_location_of_factor = is_factor and name not in ("std", "sigma")
    number = parse_factor(value) if is_location_of_factor else parse_percentage(value)
    return value if number is None else number
