"""The rules, quotas and limits that a scenario states, each with the overrides that lift it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from slaplan.core.types import SettingValues
from slaplan.io.tables import Table

MAX_PARTS = 500  # a column that states more restrictions is lifted only as a whole
MAX_NAMED_ROWS = 3


@dataclass(frozen=True, eq=False)
class Restriction:
    """A restriction in the user's terms."""

    description: str
    overrides: SettingValues  # as `--set` takes them
    parts: tuple["Restriction", ...] = ()  # those of single rows, which together are this one


@dataclass(frozen=True)
class UnusedType:
    """A VM type that a plan does not use."""

    name: str
    price: float  # per hour; at the start, in the cheapest zone and market
    fixed_defaults: SettingValues = field(default_factory=dict)  # overrides for the defaults that depend on the price


def list_key_restrictions(values: Mapping[str, tuple[object, object]]) -> list[Restriction]:
    """Return a restriction for each dotted key whose pair of stated and lifted values differs."""
    return [
        Restriction(f"{key} = {format_setting(stated)}", {key: lifted})
        for key, (stated, lifted) in values.items()
        if stated != lifted
    ]


def list_column_restrictions(
    name: str, table: Table, name_column: str, column: str, lifted: object, groups: pd.Series | None = None
) -> list[Restriction]:
    """Return the restriction that `column` states, if any cell differs from `lifted`, with a part for each row.

    Rows with the same value in `groups`, by default the same name, state one part together.
    """
    if column not in table:
        return []
    frame = table.frame
    is_stated = frame[column].notna() & (frame[column] != lifted)
    if not is_stated.any():
        return []
    keys = frame[name_column] if groups is None else groups.fillna(frame[name_column])
    rows = frame[is_stated]
    parts: tuple[Restriction, ...] = ()
    if keys[is_stated].nunique() <= MAX_PARTS:
        parts = tuple(
            Restriction(
                f"{column} = {format_setting(part[column].iloc[0])} of {_format_names(part[name_column])} "
                f"({table.source_name}, row {part.index[0]})",
                {f"{name}.{row_name}.{column}": lifted for row_name in part[name_column]},
            )
            for _, part in rows.groupby(keys[is_stated], sort=False)
        )
    description = f"{column} in {len(rows):,} rows of {table.source_name}"
    return [parts[0] if len(parts) == 1 else Restriction(description, {f"{name}.{column}": lifted}, parts)]


def format_setting(value: object) -> str:
    """Return a key's or a cell's value as a user writes it."""
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {format_setting(item)}" for key, item in value.items()) + "}"
    return str(value).lower() if value is None or pd.api.types.is_bool(value) else str(value)


def _format_names(names: pd.Series) -> str:
    distinct: list[Hashable] = names.unique().tolist()
    text = ", ".join(map(repr, distinct[:MAX_NAMED_ROWS]))
    return f"{text} and {len(distinct) - MAX_NAMED_ROWS:,} more" if len(distinct) > MAX_NAMED_ROWS else text
