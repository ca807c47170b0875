"""Reads a given decision: a fleet, or commitment levels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.problem import Plan
from slaplan.core.result import Result
from slaplan.core.settings import Format
from slaplan.io.plan_input import coerce_plan
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, read_plan_tables
from slaplan.io.tables.files import find_table_files
from slaplan.methods.two_stage.first_stages import Fixed
from slaplan.methods.two_stage.fleet_future import FleetFuture
from slaplan.methods.two_stage.fleet_stage import FleetStage
from slaplan.methods.two_stage.level_future import LevelFuture
from slaplan.methods.two_stage.stage import FirstStage
from slaplan.problems.placement import Placement
from slaplan.problems.placement.labels import ON_DEMAND
from slaplan.problems.placement.readers.columns import MARKET_COLUMN, ZONE_COLUMN
from slaplan.problems.placement.readers.names import resolve_names
from slaplan.problems.scaling import Scaling
from slaplan.problems.two_stage.objective import Amounts

FLEET_TABLE = "fleet"
LEVEL_TABLE = "levels"
MAX_LISTED_OFFERINGS = 10
MAX_COUNT = 10**9
FLEET_COLUMNS = (
    Column("type", "text"),
    Column("count", "whole", optional=True, synonyms=("quantity|vms|nodes|size|number",)),
    Column("vm", "text", optional=True),
    ZONE_COLUMN,
    MARKET_COLUMN,
)
LEVEL_COLUMNS = (Column("name", "text", unique=True), Column("level"))


def read_given_amounts(source: object, stage: FirstStage, base: FleetFuture | LevelFuture) -> Amounts:
    """Return the decision that `source` states, or raise `InputError`."""
    if isinstance(source, Result):
        source = source.require_plan()
    format = base.problem.settings.format if isinstance(base.problem, Placement | Scaling) else Format()
    if isinstance(base, LevelFuture):
        return _read_levels(source, base, stage.get_neutral_amounts(), format)
    assert isinstance(stage, FleetStage)
    offerings = pd.concat([terms.offerings for terms in stage.terms])
    return _read_fleet(source, offerings[~offerings.index.duplicated()], format)


def find_decision_file(source: object, fixed: Fixed) -> Path | None:
    """Return `source` if it is a file, or the table of the decision if it is a directory that has one."""
    table_names = (FLEET_TABLE, "vms", "node_pools") if fixed == "fleet" else (LEVEL_TABLE,)
    if not isinstance(source, str | Path):
        return None
    if not Path(source).is_dir():
        return Path(source)
    return next((path for path in find_table_files(Path(source), table_names).values() if path.exists()), None)


def _read_fleet(source: object, offerings: pd.DataFrame, format: Format) -> Amounts:
    """Return the counts in a table of counts or of VMs, in a directory that has one, in a plan, or in a dict.

    `offerings` has `type`, `zone` and `market`, and is indexed by the offerings' names.
    """
    table_source: object = find_decision_file(source, "fleet") if isinstance(source, str | Path) else source
    if isinstance(source, Plan):
        source = source.tables()
    if isinstance(source, Mapping):
        is_plan = isinstance(source.get("vms"), str | Path | pd.DataFrame)
        table_source = source["vms"] if is_plan else _tabulate_counts(source, offerings)
    if not isinstance(table_source, Path | pd.DataFrame) and not isinstance(source, Mapping):
        remedy = "Give the output directory of decide or solve, or a table with the columns type and count."
        raise InputError(Fault("there is no fleet here.", str(source), key="plan", remedy=remedy))
    table = _read_table(table_source, FLEET_COLUMNS, FLEET_TABLE, format)
    if "count" not in table and "vm" not in table:
        message = "the table has neither a column 'count' nor a column 'vm'."
        raise InputError(Fault(message, table.source_name, remedy="Add one of them."))
    faults = FaultCollector()
    names = _match_offerings(table, offerings, faults)
    counts = table.get_values("count", 1).astype(float)
    faults.add_rows(table, counts > MAX_COUNT, lambda row: f"count is {counts[row]:g}.", remedy="Give a smaller one.")
    faults.raise_if_any()
    if "count" not in table:  # A table such as `today` has a row for each tenant of a VM.
        counts = (~pd.DataFrame({"vm": table.get_values("vm"), "name": names}).duplicated()).to_numpy(float)
    return {str(name): int(count) for name, count in pd.Series(counts).groupby(names).sum().items() if count}


def _tabulate_counts(counts: Mapping[str, object], offerings: pd.DataFrame) -> pd.DataFrame:
    """Return a dict by the names of offerings or types as a table."""
    table = offerings.reindex(list(counts)).assign(count=pd.Series(counts))
    return table.assign(type=table["type"].fillna(table.index.to_series())).reset_index(drop=True)


def _match_offerings(table: Table, offerings: pd.DataFrame, faults: FaultCollector) -> np.ndarray:
    """Return the name of each row's offering. A zone or a market may be left out if that leaves one offering."""
    type_names = pd.Index(offerings["type"].unique())
    keys = list(
        zip(
            resolve_names(table.get_strings("type"), type_names),
            resolve_names(table.get_strings("zone"), pd.Index(offerings["zone"].unique())),
            table.get_strings("market"),
            strict=True,
        )
    )
    matches = {key: _list_matches(offerings, *key) for key in set(keys)}

    def describe_mismatch(row: int) -> str:
        type_name = keys[row][0]
        if type_name not in type_names:
            return f"the type {type_name!r} is not offered. {suggest_name(type_name, type_names)}"
        listed_names = ", ".join(offerings.index[offerings["type"] == type_name][:MAX_LISTED_OFFERINGS])
        count = len(matches[keys[row]]) or "no"
        return f"the row matches {count} offerings of {type_name!r}. Give the zone and market of one of {listed_names}."

    faults.add_rows(
        table, np.array([len(matches[key]) != 1 for key in keys], dtype=bool), describe_mismatch, column="type"
    )
    return np.array([next(iter(matches[key]), "") for key in keys], dtype=object)


def _list_matches(offerings: pd.DataFrame, type_name: str, zone: str, market: str) -> list[str]:
    is_match = (offerings["type"] == type_name) & (offerings["zone"].isin([zone, ""]) | (not zone))
    is_in_market = is_match & (offerings["market"] == (market or ON_DEMAND))
    return list(offerings.index[is_in_market if market or is_in_market.any() else is_match])


def _read_levels(source: object, base: LevelFuture, neutral: Amounts, format: Format) -> Amounts:
    """Return the levels in a table, in a directory that has one or in a dict, or those that a plan of `base` takes.

    A commitment that is not listed keeps its level in `neutral`.
    """
    table_source: object = find_decision_file(source, "commitments")
    if isinstance(source, pd.DataFrame):
        table_source = source
    elif isinstance(source, Mapping) and not source.keys() >= set(base.problem.plan_tables):
        table_source = pd.DataFrame({"name": list(source), "level": list(source.values())})
    if table_source is None:
        if isinstance(source, str | Path):
            plan_files = find_table_files(Path(source), tuple(base.problem.plan_tables))
            if not any(path.exists() for path in plan_files.values()):
                remedy = "Give the output directory of decide or solve, or a table with the columns name and level."
                raise InputError(
                    Fault("there is neither levels.csv nor a plan.", str(source), key="plan", remedy=remedy)
                )
        usage = base.measure_usage(plan := coerce_plan(base.problem, source))
        if usage is None:
            message = f"The plan is invalid: {base.problem.evaluate(plan).faults[0]}."
            raise InputError(Fault(message, key="plan", remedy="Give a table with the columns name and level."))
        return base.terms.choose_amounts(usage)
    table = _read_table(table_source, LEVEL_COLUMNS, LEVEL_TABLE, format)
    names = resolve_names(table.get_strings("name"), pd.Index(list(neutral))).tolist()
    faults = FaultCollector()
    faults.add_rows(
        table,
        [row for row, name in enumerate(names) if name not in neutral],
        lambda row: f"there is no commitment {names[row]!r}. {suggest_name(names[row], neutral)}",
        column="name",
    )
    faults.raise_if_any()
    return dict(neutral) | dict(zip(names, table.get_values("level").astype(float).tolist(), strict=True))


def _read_table(source: object, columns: tuple[Column, ...], name: str, format: Format) -> Table:
    table_source: TableSource = source if isinstance(source, pd.DataFrame) else Path(str(source))
    return read_plan_tables({name: (table_source, columns)}, format)[name]
