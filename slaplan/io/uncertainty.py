"""The section `[uncertainty]`, and the futures that it describes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.literals import parse_factor
from slaplan.core.problem import Problem
from slaplan.core.settings import REJECT_BOOLEAN, Count, SettingsModel, flatten_keys, validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.distributions import Choice, Distribution, Probability, check_weight_sum, parse_distributions
from slaplan.io.scenario_file import BASE_VARIANT

SECTION = "uncertainty"
MAX_FUTURES = 2000
MAX_TOP_UP = 1e6
_PLANNING_STREAM = 0
_VALIDATION_STREAM = 1
_MIN_PROBABILITY = 1e-12  # Quantile functions are undefined at 0 and 1.


def _check_weights(weights: dict[str, float]) -> dict[str, float]:
    check_weight_sum(tuple(weights.values()))
    return weights


class UncertaintySettings(SettingsModel):
    """The keys of `[uncertainty]`."""

    weights: Annotated[dict[str, Probability], Field(max_length=MAX_FUTURES), AfterValidator(_check_weights)] | None = (
        None
    )
    fixed: Literal["fleet", "commitments"] | None = None
    objective: Literal["expected", "worst"] = "expected"
    top_up: Annotated[float, Field(ge=1, le=MAX_TOP_UP), REJECT_BOOLEAN] = 1.3
    distributions: SettingValues = Field(default_factory=dict)
    samples: Annotated[Count, Field(ge=1, le=MAX_FUTURES)] = 20
    validation_samples: Annotated[Count, Field(le=MAX_FUTURES)] = 30
    seed: Count = 0


@dataclass(frozen=True)
class Future:
    """One variant of a scenario, with the values that were drawn for it."""

    name: str
    weight: float
    variant: str
    draws: SettingValues = field(default_factory=dict)  # overrides by key


@dataclass(frozen=True)
class Uncertainty:
    """A scenario with its futures."""

    scenario: Path | Problem  # a problem stands for a scenario that has no file
    overrides: SettingValues  # They apply to every future.
    variants: Mapping[str, SettingValues]
    edits: SettingValues  # the scenario's own `[edits]`
    settings: UncertaintySettings
    distributions: tuple[Distribution, ...]

    @classmethod
    def from_section(
        cls,
        section: object,
        scenario: Path | Problem,
        overrides: SettingValues,
        variants: Mapping[str, SettingValues],
        edits: SettingValues,
    ) -> "Uncertainty":
        """Validate the section, or raise `InputError`."""
        source_name = _get_source_name(scenario)
        if not isinstance(section, dict):
            raise InputError(Fault("uncertainty should be a table, as in [uncertainty].", source_name, key=SECTION))
        section = dict(section)
        if isinstance(section.get("weights"), dict):
            section["weights"] = flatten_keys(section["weights"])  # An unquoted name may have dots.
        settings = validate_settings(UncertaintySettings, section, source_name, f"{SECTION}.")
        faults = [
            Fault(
                f"uncertainty.weights names the unknown variant {name!r}.",
                source_name,
                key=f"uncertainty.weights.{name}",
                remedy=suggest_name(name, variants),
            )
            for name in settings.weights or ()
            if name not in variants
        ]
        distributions = tuple(parse_distributions(settings.distributions, source_name))
        keys = [key for distribution in distributions for key in distribution.keys]
        faults += [
            Fault(
                f"{key} has two distributions.", source_name, key=f"uncertainty.distributions.{key}", remedy="Keep one."
            )
            for key in dict.fromkeys(keys)
            if keys.count(key) > 1
        ]
        if not distributions:
            remedy = "Add [uncertainty.distributions], or remove it."
            faults += [
                Fault(f"uncertainty.{key} has no distribution to draw from.", source_name, key=key, remedy=remedy)
                for key in ("samples", "validation_samples")
                if key in settings.model_fields_set
            ]
        if faults:
            raise InputError(*faults)
        return cls(scenario, overrides, variants, edits, settings, distributions)

    @property
    def source_name(self) -> str:
        """The name of the scenario in messages."""
        return _get_source_name(self.scenario)

    @property
    def is_worst_case(self) -> bool:
        """Whether the objective is the highest of the futures' costs."""
        return self.settings.objective == "worst"

    @property
    def variant_weights(self) -> dict[str, float]:
        """The weights, scaled to add up to 1. By default, distributions apply to `base`, or all variants are equal."""
        weights = self.settings.weights or dict.fromkeys([BASE_VARIANT] if self.distributions else self.variants, 1.0)
        total = sum(weights.values())
        return {name: weight / total for name, weight in weights.items()}

    def list_futures(self) -> list[Future]:
        """Return the futures that a decision is made for: the weighted variants, or a Latin hypercube sample."""
        self._check_overrides()
        if not self.distributions:
            return [Future(name, weight, name) for name, weight in self.variant_weights.items()]
        count = self.settings.samples
        random = np.random.default_rng([self.settings.seed, _PLANNING_STREAM])
        strata = random.permuted(np.tile(np.arange(count), (len(self.distributions) + 1, 1)), axis=1).T
        return self._draw_futures("sample", (strata + random.random(strata.shape)) / count)

    def list_validation_futures(self) -> list[Future]:
        """Return independent samples, none of which the decision is made for."""
        count = self.settings.validation_samples if self.distributions else 0
        random = np.random.default_rng([self.settings.seed, _VALIDATION_STREAM])
        return self._draw_futures("validation", random.random((count, len(self.distributions) + 1)))

    def _draw_futures(self, prefix: str, probabilities: np.ndarray) -> list[Future]:
        """Return a future for each row of `probabilities`, whose first column selects the variant."""
        weights = self.variant_weights
        variants = Choice(values=tuple(weights), weights=tuple(weights.values()))
        digit_count = len(str(len(probabilities)))
        futures = []
        for index, row in enumerate(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY).tolist()):
            variant = str(variants.compute_quantile(row[0]))
            draws = {}
            for distribution, probability in zip(self.distributions, row[1:], strict=True):
                value = distribution.draw_value(probability)
                for key in distribution.keys:
                    draws[key] = self._compound_factor(variant, key, value) if distribution.is_factor else value
            futures.append(Future(f"{prefix}-{index + 1:0{digit_count}}", 1 / len(probabilities), variant, draws))
        return futures

    def _compound_factor(self, variant: str, key: str, drawn_factor: object) -> object:
        """Return the override that multiplies the key's value. It replaces any earlier change with the same key."""
        factor = float(str(drawn_factor))
        earlier_change = (self.edits | flatten_keys(self.variants[variant]) | self.overrides).get(key)
        if isinstance(earlier_change, int | float) and not isinstance(earlier_change, bool):
            return float(f"{earlier_change * factor:.12g}")
        earlier_factor = 1.0 if earlier_change is None else parse_factor(earlier_change)
        if earlier_factor is None:
            message = f"{key} has a random factor, and is also changed by {earlier_change!r}."
            raise InputError(Fault(message, self.source_name, key=key, remedy="Make that change a number or a factor."))
        return f"x{earlier_factor * factor:.12g}"

    def _check_overrides(self) -> None:
        """Refuse an override that would replace what distinguishes the futures."""
        varied_keys = {
            key: f"the variant {name!r}" for name in self.variant_weights for key in flatten_keys(self.variants[name])
        }
        for distribution in self.distributions:
            if not distribution.is_factor:
                varied_keys |= dict.fromkeys(distribution.keys, "a distribution")
        faults = [
            Fault(
                f"{key} is set for every future, and also by {varied_keys[key]}.",
                key=key,
                remedy="Keep one of the two.",
            )
            for key in self.overrides
            if key in varied_keys
        ]
        if faults:
            raise InputError(*faults)


def _get_source_name(scenario: Path | Problem) -> str:
    return str(scenario) if isinstance(scenario, Path) else type(scenario).__name__


class UncertainProblem:
    """The base class of the problems for which `decide` can make a decision."""

    _uncertainty: Uncertainty | None = None  # Studies omit private attributes from a problem's checksum.

    @property
    def uncertainty(self) -> Uncertainty | None:
        """The futures, if `load` read a scenario with `[uncertainty]` and selected no variant."""
        return self._uncertainty

    def set_uncertainty(self, uncertainty: Uncertainty) -> None:
        """Record the futures of the scenario that this problem was read from."""
        self._uncertainty = uncertainty
