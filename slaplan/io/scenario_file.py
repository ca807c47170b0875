"""Finds and parses a scenario's TOML file."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from slaplan.core.errors import EXAMPLES_DIRECTORY, Fault, InputError, suggest_name
from slaplan.core.literals import quote_signed_numbers
from slaplan.core.problem_registry import PROBLEM_NAMES
from slaplan.core.settings import flatten_keys
from slaplan.core.types import SettingValues

FORMAT_VERSION = 1
MAX_SCENARIO_BYTES = 10_000_000
MAX_QUOTED_LINE_LENGTH = 80
BASE_VARIANT = "base"  # the variant that changes nothing


@dataclass(frozen=True)
class ScenarioFile:
    """The content of a scenario file, before any variant or override is applied."""

    path: Path
    kind: str  # the name of its problem
    values: SettingValues  # without `problem`, `format_version` and `variants`
    variants: dict[str, SettingValues]  # the overrides of each variant, starting with `BASE_VARIANT`


def list_examples() -> list[str]:
    """Return the names of the bundled examples."""
    return sorted(path.parent.name for path in EXAMPLES_DIRECTORY.glob("*/scenario.toml"))


def read_scenario_file(scenario: str | Path, header_overrides: SettingValues | None = None) -> ScenarioFile:
    """Read a TOML file, a directory's `scenario.toml` or a bundled example.

    `header_overrides` replaces the keys `problem` and `format_version`.
    """
    path = _find_scenario_path(scenario)
    values = _parse_toml(path) | (header_overrides or {})
    version = values.pop("format_version", 1)
    if str(version) not in (f"{FORMAT_VERSION}", f"{FORMAT_VERSION}.0"):
        message = f"format_version is {version!r}, and this release reads {FORMAT_VERSION}."
        remedy = "Upgrade slaplan." if isinstance(version, int) and version > FORMAT_VERSION else "Correct it."
        raise InputError(Fault(message, str(path), key="format_version", remedy=remedy))
    if "edits" in values:
        values["edits"] = flatten_keys(values["edits"])
    kind = values.pop("problem", None)
    if kind not in PROBLEM_NAMES:
        message = "the key 'problem' is missing." if kind is None else f"problem is {kind!r}."
        raise InputError(Fault(message, str(path), key="problem", remedy=suggest_name(str(kind), PROBLEM_NAMES)))
    variants = values.pop("variants", {})
    if not isinstance(variants, dict) or not all(isinstance(variant, dict) for variant in variants.values()):
        message = "each variant is a table of the values that it changes, as in [variants.growth]."
        raise InputError(Fault(message, str(path), key="variants"))
    if BASE_VARIANT in variants:
        message = f"the variant {BASE_VARIANT!r} is the scenario itself."
        raise InputError(Fault(message, str(path), key="variants", remedy="Choose another name."))
    return ScenarioFile(path, kind, values, {BASE_VARIANT: {}} | variants)


def _find_scenario_path(scenario: str | Path) -> Path:
    for path in (Path(scenario), Path(scenario, "scenario.toml")):
        if os.path.isfile(path):  # Path.is_file would raise for a name that is too long
            return path
    examples = list_examples()
    if str(scenario) in examples:
        return EXAMPLES_DIRECTORY / scenario / "scenario.toml"
    remedy = f"Give a TOML file or a bundled example: {', '.join(examples)}."
    if (suggestion := suggest_name(str(scenario), examples)).endswith("?"):
        remedy += f" {suggestion}"
    raise InputError(Fault("no such scenario.", str(scenario), remedy=remedy))


def _parse_toml(path: Path) -> SettingValues:
    if path.stat().st_size > MAX_SCENARIO_BYTES:
        message = f"a scenario file may have {MAX_SCENARIO_BYTES:,} bytes at most, so this is too large for a scenario."
        raise InputError(Fault(message, str(path), remedy="Give the TOML file that names the tables."))
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = tomllib.loads(text)
        if sections := values.keys() & {"edits", "variants"}:  # in these, a sign marks an increment
            signed_values = tomllib.loads(quote_signed_numbers(text))
            values |= {section: signed_values[section] for section in sections}
    except tomllib.TOMLDecodeError as error:
        match = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(match[1]) - 1].strip()[:MAX_QUOTED_LINE_LENGTH] if match else ""
        message = f"{error}, in {line!r}." if line else f"{error}."
        remedy = (
            "Write paths with / in place of \\." if "\\" in line else "A scenario is a TOML file; text needs quotes."
        )
        raise InputError(Fault(message, str(path), remedy=remedy)) from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(Fault(f"{error}.", str(path), remedy="A scenario is a TOML file in UTF-8.")) from None
    return values
