"""The inputs of one live decision: a scenario without a workload, the load history and a forecast."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.core.types import SettingValues
from slaplan.io.scenario import Scenario, merge_values, parse_overrides
from slaplan.io.scenario_file import read_scenario_file
from slaplan.io.tables import Column, FaultCollector, TableSource, read_plan_tables
from slaplan.io.tables.time_units import UNIX_SECONDS_RANGE
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.problem import read_scenario
from slaplan.problems.scaling.readers.load_series import EmptySeriesFault
from slaplan.problems.scaling.settings import OVERLAP_STEP_SECONDS
from slaplan.problems.scaling.timeline import Timeline

Time = datetime | float

REPLAY_KEYS = ("workload", "observed", "from", "until")  # they describe a recording, not the live service
UNIX_EPOCH = pd.Timestamp(0, tz="UTC")
FORECAST_COLUMNS = (Column("time", "time"), Column("rate"), Column("error", optional=True))


def load_live_problem(
    scenario: str | Path, history: TableSource | None, overrides: Mapping[str, object]
) -> tuple[Scaling, bool]:
    """Return the scenario with `history` as its workload, and whether `history` has a sample."""
    file = read_scenario_file(scenario)
    if file.kind != "scaling":
        message = f"problem is {file.kind!r}."
        raise InputError(Fault(message, str(file.path), key="problem", remedy="Pass a scaling scenario."))
    values = merge_values(file.values, parse_overrides(file.kind, overrides))
    values = _drop_table({key: value for key, value in values.items() if key not in REPLAY_KEYS}, "observed")
    if history is not None and not _is_blank_file(history):
        try:
            workload = Path(history) if isinstance(history, str) else history
            return read_scenario(Scenario(file.path, {"gaps": "hold"} | values), workload), True
        except InputError as error:
            if faults := [fault for fault in error.details if not isinstance(fault, EmptySeriesFault)]:
                raise InputError(*faults) from None
    values = _drop_table(values, "workload")
    values = {key: value for key, value in values.items() if key not in ("prometheus", "time_unit")}
    if "prices_from" not in values:
        values = _drop_table({key: value for key, value in values.items() if key != "prices"}, "prices")
    idle = pd.DataFrame({"time": [0.0, OVERLAP_STEP_SECONDS], "rate": 0.0})
    return read_scenario(Scenario(file.path, values), idle), False


def _drop_table(values: SettingValues, name: str) -> SettingValues:
    """Return `values` without the column names, series options and edits of the table `name`."""
    sections = {
        section: {key: value for key, value in values[section].items() if key.partition(".")[0] != name}
        for section in ("columns", "series", "edits")
        if isinstance(values.get(section), dict)
    }
    return values | sections


def _is_blank_file(source: TableSource) -> bool:
    if not isinstance(source, str | Path) or not Path(source).is_file():
        return False
    return not Path(source).read_bytes().removeprefix(BOM_UTF8).strip()


def _is_unix_time(seconds: float) -> bool:
    return UNIX_SECONDS_RANGE[0] <= seconds < UNIX_SECONDS_RANGE[1]


def find_current_tick(clock: Clock, first_tick: float, now: Time | None, time_zone: str | None) -> float | None:
    """Return `now` on the `clock` of a table whose first time is `first_tick`.

    A timestamp without an offset is in `time_zone`, or else in UTC. The default is the system time,
    or None if the table has neither timestamps nor Unix times.
    """
    if clock.origin is None and not _is_unix_time(first_tick * clock.seconds_per_tick):
        return None if now is None else clock.to_tick(now, "now")
    if now is None:
        now = datetime.now(UTC)
    elif not isinstance(now, date):
        if clock.origin is None or not _is_unix_time(now):
            return clock.to_tick(now, "now")
        now = datetime.fromtimestamp(now, UTC)
    if clock.origin is None:
        return Clock(1e-9, UNIX_EPOCH, time_zone or "UTC").to_tick(now, "now") * 1e-9 / clock.seconds_per_tick
    origin = clock.origin if clock.origin.tz else clock.origin.tz_localize("UTC")
    return replace(clock, origin=origin, time_zone=time_zone or "UTC").to_tick(now, "now")


def read_forecast(
    source: TableSource, problem: Scaling, now: Time | None, prices: Floats, hedge: float
) -> Timeline | None:
    """Return the forecast from `now` on, or None if it does not cover `now`. Each row holds until the next."""
    if _is_blank_file(source):
        return None
    settings = problem.settings
    table = read_plan_tables({"forecast": (source, FORECAST_COLUMNS)}, settings.format)["forecast"]
    if not len(table):
        return None
    clock = Clock.from_times(table.frame["time"], settings.time_unit, settings.time_zone)
    ticks = clock.to_ticks(table.frame["time"], table.source_name)
    faults = FaultCollector()
    is_repeated = pd.Series(ticks).duplicated().to_numpy()
    faults.add_rows(table, is_repeated, lambda _: "an earlier row has the same time.", remedy="Remove one of them.")
    faults.raise_if_any()
    order = ticks.argsort()
    now_tick = find_current_tick(clock, ticks.min(), now, settings.time_zone)
    starts = (ticks[order] - (ticks.min() if now_tick is None else now_tick)) * clock.seconds_per_tick
    spacing = float(np.diff(starts).max(initial=problem.interval))
    if starts[-1] + spacing <= 0 or starts[0] > spacing:
        return None
    edges = np.concatenate([[min(starts[0], 0.0)], starts[1:], [starts[-1] + spacing]])
    error = hedge * table.get_values("error")[order] if "error" in table and hedge else None
    timeline = Timeline.from_fixed_prices(edges, table.get_values("rate")[order], prices, error)
    return timeline.slice_time(0.0, timeline.end)


def raise_first_load(forecast: Timeline, load: float, seconds: float) -> Timeline:
    """Return `forecast` with at least `load` in the segments that start in its first `seconds`."""
    return replace(
        forecast, load=np.where(forecast.edges[:-1] < seconds, np.maximum(forecast.load, load), forecast.load)
    )
