"""Prices that vary in time, such as a spot price history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import TableSettings, normalize_header
from slaplan.io.tables import FaultCollector, Table, apply_edits
from slaplan.problems.commitments.terms import SPOT_NAME
from slaplan.problems.scaling.readers.price_history import COLUMNS, PriceHistory
from slaplan.problems.scaling.readers.workload import Workload
from slaplan.problems.scaling.settings import Settings
from slaplan.problems.scaling.timeline import Timeline

MAX_PRICES = 30_000_000
MIN_STALE_SECONDS = 7 * 86400.0
SPOT_NOTE = (
    "Interruptions of spot VMs are ignored: the cost assumes that no VM is reclaimed and that capacity is available."
)
PRICES_FROM_REMEDY = "set prices_from to the time in this table at which the workload starts."


@dataclass(frozen=True)
class PriceEdit:
    """An edit of `vm_types.price`, which also applies to the price history."""

    key: str
    value: object
    exempt_markets: tuple[str, ...]  # glob patterns of the markets whose history was edited at the same time


def find_price_edits(settings: Settings) -> tuple[PriceEdit, ...]:
    """Return the edits of `vm_types.price` in `settings`, under our column name."""

    def find_row_patterns(table: str) -> dict[str, str]:
        headers = {"price", normalize_header(settings.columns.get(table, {}).get("price", "price"))}
        keys = {key: key.split(".") for key in settings.edits}
        return {
            key: ".".join(parts[1:-1]) or "*"
            for key, parts in keys.items()
            if parts[0] == table and normalize_header(parts[-1]) in headers
        }

    exempt = tuple(find_row_patterns("prices").values())
    return tuple(
        PriceEdit(f"vm_types.{pattern}.price", settings.edits[key], exempt)
        for key, pattern in find_row_patterns("vm_types").items()
    )


def build_timelines(
    workload: Workload, vm_types: Table, prices: PriceHistory | None, edits: Sequence[PriceEdit], settings: Settings
) -> tuple[Timeline, Timeline | None, Bools, list[str]]:
    """Return the timeline from time 0, the one before it, whether each type's history has several prices, and notes."""
    list_prices = vm_types.get_values("price")
    start_index = int(workload.edges.searchsorted(0.0))
    history = (
        Timeline.from_fixed_prices(workload.edges[: start_index + 1], workload.rate[:start_index], list_prices)
        if start_index
        else None
    )
    timeline = Timeline.from_fixed_prices(workload.edges[start_index:], workload.rate[start_index:], list_prices)
    if prices is None:
        spot_notes = [SPOT_NOTE] if has_spot_name(vm_types).any() else []
        return timeline, history, np.zeros(len(list_prices), dtype=bool), spot_notes

    market_names = vm_types.get_strings("market").where(lambda name: name != "", vm_types.get_strings("type"))
    markets = market_names.groupby(market_names.map(normalize_header)).transform("first").tolist()
    quotes, notes = _build_quotes(prices.select_series(settings.series.prices), vm_types, markets, workload, settings)
    edges = np.unique(
        np.concatenate([timeline.edges, *(item.index.to_numpy().clip(0, timeline.end) for item in quotes.values())])
    )
    if len(edges) * len(list_prices) > MAX_PRICES:
        message = f"with prices that vary, samples × types may be {MAX_PRICES:,} at most."
        remedy = "Use fewer types, or choose a part with `from` and `until`."
        raise InputError(Fault(message, prices.table.source_name, remedy=remedy))
    table = np.empty((len(edges) - 1, len(list_prices)))
    for index, (name, market) in enumerate(zip(vm_types.get_strings("type"), markets, strict=True)):
        market_rows = quotes.get(market, pd.Series([], index=pd.Index([], dtype=float), dtype=float))
        type_prices = _apply_edits(market_rows.to_numpy(), name, market, vm_types, edits)
        table[:, index] = np.append(list_prices[index], type_prices)[
            market_rows.index.searchsorted(edges[:-1], side="right")
        ]
    is_volatile = np.array([market in quotes and quotes[market].nunique() > 1 for market in markets])
    timeline = Timeline(edges, timeline.load[timeline.find_segments(edges[:-1])], table)
    return timeline, history, is_volatile, [*notes, SPOT_NOTE]


def has_spot_name(vm_types: Table) -> Bools:
    """Return whether each type's name, provider or market says that it is a spot VM."""
    rows = zip(*(vm_types.get_strings(column) for column in ("type", "provider", "market")), strict=True)
    return np.array([any(map(SPOT_NAME.search, names)) for names in rows])


def _apply_edits(prices: Floats, name: str, market: str, vm_types: Table, edits: Sequence[PriceEdit]) -> Floats:
    """Edit one type's history as its row of `vm_types` was edited."""

    def is_match(pattern: str, text: str) -> bool:
        return pattern == text or fnmatchcase(text, pattern)

    type_names = set(vm_types.get_strings("type"))
    for edit in edits if len(prices) else ():
        pattern = edit.key.removeprefix("vm_types.").removesuffix(".price")
        is_target = pattern == name if pattern in type_names else is_match(pattern, name)
        if is_target and not any(
            is_match(normalize_header(item), normalize_header(market)) for item in edit.exempt_markets
        ):
            table = Table(f"the price history of {name!r}", pd.DataFrame({"price": prices}))
            prices = apply_edits(
                table, "vm_types", COLUMNS[-1:], TableSettings(edits={"vm_types.price": edit.value})
            ).get_values("price")
    return prices


def _convert_to_seconds(prices: Table, workload: Workload, settings: Settings) -> Floats:
    clock = workload.clock
    origin = workload.origin
    if settings.prices_from is not None:
        clock = Clock.from_times(prices.frame["time"], settings.time_unit, settings.time_zone)
        origin = clock.to_tick(settings.prices_from, "prices_from")
    try:
        return (clock.to_ticks(prices.frame["time"], prices.source_name) - origin) * clock.seconds_per_tick
    except InputError as error:
        faults = (replace(fault, remedy=f"{fault.remedy} Or {PRICES_FROM_REMEDY}") for fault in error.details)
        raise InputError(*faults) from None


def _build_quotes(
    prices: PriceHistory, vm_types: Table, markets: Sequence[str], workload: Workload, settings: Settings
) -> tuple[Mapping[str, pd.Series], list[str]]:
    """Return each market's price by the second from which it holds, and notes."""
    prices, market_codes, notes = _select_markets(prices, vm_types, markets)
    source = prices.table.source_name
    seconds = _convert_to_seconds(prices.table, workload, settings)
    series_codes = prices.get_series_codes(seconds, market_codes, settings.series.prices)
    rows = pd.DataFrame(
        {"market": market_codes, "series": series_codes, "time": seconds, "price": prices.table.get_values("price")}
    )
    notes += _check_period(rows, workload.edges[-1], source, settings)
    quotes = {}
    has_several_series = False
    for _, market_rows in rows.groupby("market"):
        if market_rows["time"].nunique() * market_rows["series"].nunique() > MAX_PRICES:
            message = f"times × series of one type may be {MAX_PRICES:,} at most."
            raise InputError(Fault(message, source, remedy="Select fewer with [series.prices] select."))
        # Each series holds its own price until its own next row.
        by_series = market_rows.groupby(["time", "series"])["price"].max().unstack()
        quotes[markets[int(market_rows["market"].iloc[0])]] = by_series.ffill().max(axis=1)
        has_several_series |= by_series.shape[1] > 1 or len(market_rows[["time", "price"]].drop_duplicates()) > len(
            by_series
        )
    if has_several_series:
        notes.append(f"{source}: a type has several prices at one time, as for zones. The highest is used.")
    return quotes, notes


def _select_markets(
    prices: PriceHistory, vm_types: Table, markets: Sequence[str]
) -> tuple[PriceHistory, np.ndarray, list[str]]:
    """Return the rows of the pool's markets, the index in `markets` of each, and notes."""
    source = prices.table.source_name
    types = prices.table.frame["type"]
    faults = FaultCollector()
    indices = {normalize_header(name): index for index, name in enumerate(markets)}
    codes = types.map({name: indices.get(normalize_header(name), -1) for name in types.unique()}).to_numpy()
    examples = ", ".join(map(repr, types.unique()[:5]))
    has_rows = np.isin([indices[normalize_header(name)] for name in markets], codes)
    faults.add_rows(
        vm_types,
        (vm_types.get_strings("market") != "").to_numpy() & ~has_rows,
        lambda index: f"{source} has no type {markets[index]!r}.",
        column="market",
        remedy=f"Choose from: {examples}.",
    )
    faults.raise_if_any()
    if not (is_used := codes >= 0).any():
        message = f"no row is for a type of {vm_types.source_name}; its types include {examples}."
        raise InputError(
            Fault(message, source, remedy="Use the same names, or give vm_types a column 'market' with these.")
        )
    notes = []
    if not is_used.all():
        others = ", ".join(map(repr, types[~is_used].unique()[:5]))
        notes.append(f"{source}: ignored {(~is_used).sum():,} rows for types outside the pool, such as {others}.")
    return prices.select_rows(is_used), codes[is_used], notes


def _check_period(rows: pd.DataFrame, end: float, source: str, settings: Settings) -> list[str]:
    """Refuse a history of another period. A price list with old effective dates is not one."""
    times = np.unique(rows["time"])
    if times[0] >= end:
        message = "every price is from after the workload's end."
        raise InputError(Fault(message, source, key="prices_from", remedy=f"To replay them, {PRICES_FROM_REMEDY}"))
    if times[-1] >= 0:
        return []
    has_changes = (rows.groupby("series")["price"].nunique() > 1).any() and len(times) > 1
    if has_changes and settings.gaps != "hold" and -times[-1] > max(MIN_STALE_SECONDS, 10 * np.diff(times).max()):
        message = f"the price history ends {-times[-1] / 86400:,.0f} days before the workload starts."
        remedy = f'To keep its last prices, set gaps = "hold". To replay it, {PRICES_FROM_REMEDY}'
        raise InputError(Fault(message, source, key="prices_from", remedy=remedy))
    return [f"{source}: every price is from before the workload, so the last ones hold throughout."]
