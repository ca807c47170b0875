"""Formatting of numbers and users' text for a terminal or a page."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from slaplan.core.clock import SECONDS_PER_UNIT

# Shown as percentages, like every name that ends in _share.
MARGINS = (
    "gap",
    "saving",
    "saving_low",
    "saving_high",
    "over_optimum",
    "worst_over_optimum",
    "change_share",
    "±_share",
)
SHARES = (*MARGINS, "utilisation")


def escape_control_characters(text: object) -> str:
    """Return `text` with its control characters escaped."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def format_value(value: object, name: str = "") -> str:
    """Format a value of a result or a table. Its `name` selects the precision, and whether it is a percentage."""
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {format_value(item, name)}" for key, item in value.items())
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return str(value)
    number = float(value)
    if name in SHARES or name.endswith("_share"):
        if math.isinf(number):  # a share of a total of 0
            return "-"
        return f"{number:.2%}" if name in MARGINS or not 0 < number < 1e-4 else f"{100 * number:.2g}%"
    if name == "seconds":
        return f"{number:,.3f}"
    if name == "method_seconds":  # a one-pass heuristic may take less than a millisecond
        return f"{number:,.4f}"
    if name in ("p_value", "p_holm"):
        return f"{number:.4f}" if number >= 1e-4 else "<0.0001"
    if name == "rejection":
        return f"{number:.4g}"
    if name.endswith("/h"):  # cents are too coarse
        return f"{number:,.5f}" if number == 0 or number >= 1e-3 else f"{number:.3g}"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    return f"{number:,.2f}" if number == 0 or abs(number) >= 0.1 else f"{number:.3g}"


def format_amount(amount: float | None, currency: str) -> str:
    """Return `amount` with its currency: a symbol such as $ before it, or a code such as EUR after it."""
    return f"{format_value(amount)} {currency}" if currency.isalpha() else f"{currency}{format_value(amount)}"


def format_hourly_rate(rate: float, digit_count: int = 6) -> str:
    """Format a price per hour with that many significant digits, as in "0.25 an hour"."""
    return f"{np.format_float_positional(rate, digit_count, fractional=False, trim='-')} an hour"


def format_count(count: float, noun: str, plural: str | None = None) -> str:
    """Format a count with its noun, as in "1 VM" and "1,200 VMs"."""
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def select_time_unit(seconds: float, min_count: float = 2.0) -> tuple[str, float]:
    """Return the name and length of the longest unit, from seconds up, that fits `min_count` times in `seconds`."""
    return next(
        (unit for unit in reversed(SECONDS_PER_UNIT.items()) if seconds >= min_count * unit[1] >= min_count),
        ("seconds", 1.0),
    )


def format_duration(seconds: float) -> str:
    """Format a duration in a suitable unit, as in "90 seconds", "1 hour" and "2.5 days"."""
    unit, length = select_time_unit(seconds, 1.0 if seconds in SECONDS_PER_UNIT.values() else 2.0)
    amount = f"{seconds / length:,.0f}" if seconds >= 100 * length else f"{seconds / length:.3g}"
    return f"{amount} {unit.removesuffix('s') if amount == '1' else unit}"


@dataclass(frozen=True)
class Cells:
    """A table as text."""

    header: list[str]
    numeric: list[bool]  # by column
    rows: list[tuple[str, ...]]

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Cells":
        """Format the header and each cell of `table`."""
        columns = [(str(name), cells) for name, cells in table.items()]
        texts = [
            [format_value(None if pd.isna(cell) else cell, name) for cell in cells.tolist()] for name, cells in columns
        ]
        return cls(
            [name if "." in name else name.removesuffix("_share").replace("_", " ") for name, _ in columns],
            [is_numeric_dtype(cells) and not is_bool_dtype(cells) for _, cells in columns],
            list(zip(*texts, strict=True)),
        )
