"""The syntax of the cells `needs`, `labels`, `taints` and `tolerates`, and the names of offerings."""

import re
from dataclasses import dataclass

import pandas as pd

SPOT = "spot"  # both the name of the market and the taint of its offerings
ON_DEMAND = "on-demand"
ANY_TAINT = "*"
ARCHITECTURE_ALIASES = {"arm64": "arm", "aarch64": "arm", "amd64": "x86", "x86_64": "x86", "x86-64": "x86"}
BUILT_IN_LABELS = ("type", "zone")

_WORD = r"[^\s=!|<>()]+"
_CONDITION = re.compile(rf"(?P<key>{_WORD})(?P<operator>!=|==?)(?P<values>(?:{_WORD}(?:\|{_WORD})*)?)")
_EXISTENCE = re.compile(rf"(?P<negation>!?)(?P<key>{_WORD})")
_LABEL = re.compile(rf"(?P<key>{_WORD})(?:=(?P<value>(?:{_WORD})?))?")


@dataclass(frozen=True)
class Condition:
    """One condition of `needs`: the label `key` has one of `values`, or exists if `values` is None."""

    text: str
    key: str
    values: frozenset[str] | None
    is_negated: bool

    def is_satisfied_by(self, value: str | None) -> bool:
        """Return whether the condition holds for the `value` of its label, which is None if the VM lacks it."""
        is_match = value is not None and (self.values is None or value in self.values)
        return is_match != self.is_negated


def split_words(text: str) -> list[str]:
    """Split a cell at spaces, commas and semicolons. Spaces on both sides of an operator do not separate."""
    joined = re.sub(r"\s+(!=|==?)\s*|\s*(\|)\s*", r"\1\2", text)
    return re.findall(r"[^\s,;]+", joined)


def parse_conditions(text: str) -> list[Condition]:
    """Return the conditions of a `needs` cell, or raise `ValueError` with the first invalid one."""
    conditions = []
    for word in split_words(text):
        if match := _CONDITION.fullmatch(word):
            values = frozenset(_normalize_value(match["key"], value) for value in match["values"].split("|"))
            conditions.append(Condition(word, match["key"], values, is_negated=match["operator"] == "!="))
        elif match := _EXISTENCE.fullmatch(word):
            conditions.append(Condition(word, match["key"], None, is_negated=bool(match["negation"])))
        else:
            raise ValueError(f"{word!r} is not a condition")
    return conditions


def parse_labels(text: str) -> dict[str, str]:
    """Return the values of a `labels` cell by key, or raise `ValueError` with the first invalid label."""
    labels: dict[str, str] = {}
    for word in split_words(text):
        if not (match := _LABEL.fullmatch(word)):
            raise ValueError(f"{word!r} is not a label")
        if match["key"] in BUILT_IN_LABELS:
            raise ValueError(f"{word!r} sets the built-in label {match['key']!r}")
        value = _normalize_value(match["key"], match["value"] or "")
        if labels.setdefault(match["key"], value) != value:
            raise ValueError(f"the label {match['key']!r} has two values")
    return labels


def _normalize_value(key: str, value: str) -> str:
    return ARCHITECTURE_ALIASES.get(value, value) if key == "arch" else value


def format_offering_names(type_names: pd.Series, zone_names: pd.Series, is_spot: pd.Series) -> pd.Series:
    """Return names such as `small`, `small (a)` and `small (spot, a)`. An unnamed zone is the empty string."""
    if not (is_spot.any() or zone_names.any()):
        return type_names
    qualifiers = zone_names.mask(is_spot, (f"{SPOT}, " + zone_names).str.removesuffix(", "))
    return type_names.where(qualifiers == "", type_names + " (" + qualifiers + ")")
