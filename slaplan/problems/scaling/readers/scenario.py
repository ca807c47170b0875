"""Builds an instance from a scenario's tables, with the checks that involve several cells."""

from dataclasses import dataclass, replace

import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.core.types import SettingValues
from slaplan.io.series import mark_columns_used
from slaplan.io.tables import Column, FaultCollector, Table, read_tables
from slaplan.problems.commitments.reader import COMMITMENT_COLUMNS, build_commitments
from slaplan.problems.scaling import profile
from slaplan.problems.scaling.cluster import COUNT_DTYPE, Cluster
from slaplan.problems.scaling.instance import count_steps
from slaplan.problems.scaling.performance import AdditiveModel, PerformanceModel
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.readers import prices, workload
from slaplan.problems.scaling.readers.checks import (
    SIGNIFICANT_COLUMNS,
    check_pool,
    check_rebalance,
    check_stateless,
    check_step_count,
)
from slaplan.problems.scaling.readers.observed import ObservedHistory
from slaplan.problems.scaling.readers.price_history import COLUMNS as PRICE_COLUMNS
from slaplan.problems.scaling.readers.price_history import PriceHistory
from slaplan.problems.scaling.readers.samples import Samples
from slaplan.problems.scaling.settings import OVERLAP_STEP_SECONDS, Settings

VM_TYPES = (
    Column("type", "text", unique=True),
    Column("price"),
    Column("count", "whole"),
    Column("initial", "whole", optional=True),
    Column("payback", optional=True),
    Column("throughput", optional=True),
    Column("provider", "text", optional=True),
    Column("market", "text", optional=True, nullable=True),
    *(Column(name, optional=True) for name in profile.SPECS),
)
TABLES = {"vm_types": VM_TYPES, "prices": PRICE_COLUMNS, "profile": profile.COLUMNS, "commitments": COMMITMENT_COLUMNS}
WINDOW_CHANGES = 5  # the minimum number of changes in the default window
WINDOW_STEPS = 10  # the minimum number of steps in it


@dataclass(frozen=True, eq=False)
class Pool:
    """`vm_types` after its edits, with the price edits that `replace` must apply to the price history again."""

    frame: pd.DataFrame
    price_edits: tuple[prices.PriceEdit, ...]


def read_instance(
    sources: SettingValues, settings: Settings, model: PerformanceModel | None
) -> tuple[SettingValues, Plan | None, SettingValues, workload.Workload, list[str]]:
    """Return the fields of an Instance, the observed plan, the sources that `replace` reuses, the load, and notes."""
    pool = sources["vm_types"]
    parsed_prices = sources.get("prices")
    price_edits = prices.find_price_edits(settings)
    if isinstance(pool, Pool):
        price_edits = (*pool.price_edits, *price_edits)
    faults = FaultCollector()
    with faults.catch_errors():
        samples = Samples.from_source(sources["workload"], settings)
        load_tables, notes = samples.build_tables(settings)
    with faults.catch_errors():
        tables = _read_other_tables(sources, settings)
    faults.raise_if_any()

    vm_types = tables["vm_types"]
    check_pool(vm_types, settings)
    check_stateless(settings.transition)
    check_rebalance(settings.transition)
    is_prometheus = all(series.format == "prometheus" for series in samples.series)
    load = workload.build_workload(load_tables, settings, samples.get_min_grid_seconds(settings), is_prometheus)
    price_history = PriceHistory.from_table(tables["prices"]) if "prices" in tables else None
    if price_history and isinstance(parsed_prices, PriceHistory):
        price_history = replace(price_history, cells=parsed_prices.cells)
    timeline, history, is_volatile, price_notes = prices.build_timelines(
        load, vm_types, price_history, price_edits, settings
    )
    model = model or _build_performance_model(vm_types, tables.get("profile"), settings)
    default_step = min(load.interval, OVERLAP_STEP_SECONDS) if settings.transition.overlap else load.interval
    cluster = _build_cluster(vm_types, settings, timeline.prices[0], model, settings.step_seconds or default_step)
    check_step_count(cluster, timeline.end)
    observed_history = None
    if "observed" in sources:
        has_initial = "initial" in vm_types
        observed_history = ObservedHistory.from_source(sources["observed"], cluster, load, settings, has_initial)
    initial = _get_stated_initial(vm_types, cluster, observed_history)
    if initial is None:
        initial = cluster.find_cheapest_configuration(
            float(timeline.load[0]), must_serve=settings.penalty_per_violation is None
        )
    commitments = None
    if len(tables.get("commitments", ())):
        is_spot = prices.has_spot_name(vm_types)
        commitments = build_commitments(
            tables["commitments"], cluster.names, is_spot, timeline.end / 3600, is_default=~is_volatile
        )
    fields = {
        "cluster": cluster,
        "initial": initial,
        "timeline": timeline,
        "history": history,
        "start": load.start,
        "interval": load.interval,
        "horizon_seconds": settings.horizon_seconds or _compute_default_horizon(cluster, initial),
        "season_seconds": settings.season_seconds,
        "limits": settings.limits,
        "commitments": commitments,
    }
    profile_notes = model.notes if isinstance(model, profile.ProfileModel) else []
    if price_history:
        tables["prices"] = mark_columns_used(tables["prices"], price_history.get_used_headers(settings.series.prices))
    notes += [note for table in tables.values() for note in table.notes]
    parsed_sources: SettingValues = {name: table.frame for name, table in tables.items()}
    parsed_sources |= {"workload": samples, "vm_types": Pool(vm_types.frame, price_edits)}
    if price_history:
        parsed_sources["prices"] = price_history
    observed = None
    if observed_history:
        observed, step_notes = observed_history.build_plan(cluster, initial, load)
        parsed_sources["observed"] = observed_history.table.frame
        notes += [*observed_history.notes, *step_notes]
    return (
        fields,
        observed,
        parsed_sources,
        load,
        [*notes, *load.notes, *price_notes, *profile_notes, *_build_notes(cluster)],
    )


def _get_stated_initial(vm_types: Table, cluster: Cluster, history: ObservedHistory | None) -> Ints | None:
    """Return the column `initial`, or else the observed counts at time 0 if they are a valid configuration."""
    if "initial" in vm_types:
        return vm_types.get_values("initial").astype(COUNT_DTYPE)
    if history and (history.initial <= cluster.count).all() and history.initial.sum() >= cluster.transition.min_nodes:
        return history.initial.astype(COUNT_DTYPE)
    return None


def _read_other_tables(sources: SettingValues, settings: Settings) -> dict[str, Table]:
    """Read every table but `workload` and `observed`, from a path, a DataFrame or another problem's parsed source."""
    sources = dict(sources)
    if isinstance(sources["vm_types"], Pool):
        sources["vm_types"] = sources["vm_types"].frame
    if isinstance(sources.get("prices"), PriceHistory):
        sources["prices"] = sources["prices"].table.frame
    requested = {name: (sources[name], columns) for name, columns in TABLES.items() if name in sources}
    if "observed" in sources:
        settings = settings.without_table("observed")
    tables = read_tables(requested, settings.without_table("workload"), SIGNIFICANT_COLUMNS)
    if empty_sources := [
        table.source_name for name, table in tables.items() if not len(table) and name != "commitments"
    ]:
        message = "there are no rows below the header."
        raise InputError(*(Fault(message, source, remedy="Add at least one row.") for source in empty_sources))
    return tables


def _build_performance_model(vm_types: Table, runs: Table | None, settings: Settings) -> PerformanceModel:
    if runs is None:
        if "throughput" not in vm_types:
            remedy = (
                "Add it, in operations per second for one VM, "
                'or give measured runs: [performance] profile = "profile.csv".'
            )
            message = "there is no column 'throughput'."
            raise InputError(Fault(message, vm_types.source_name, column="throughput", remedy=remedy))
        return AdditiveModel(vm_types.get_values("throughput"), settings.performance.drop)
    if "throughput" in vm_types or "drop" in settings.performance.model_fields_set:
        remedy = (
            f"Remove the profile, or else [performance] drop and the column 'throughput' of {vm_types.source_name}."
        )
        message = "performance is both profiled and stated."
        raise InputError(Fault(message, runs.source_name, key="performance.profile", remedy=remedy))
    return profile.ProfileModel(runs, vm_types, settings.performance.extrapolate)


def _build_cluster(table: Table, settings: Settings, price: Floats, model: PerformanceModel, step: float) -> Cluster:
    return Cluster(
        names=tuple(table.frame["type"]),
        providers=tuple(table.get_strings("provider")),
        price=price,
        count=table.get_values("count").astype(COUNT_DTYPE),
        payback=table.get_values("payback", 0.0),
        penalty=settings.penalty_per_violation or 0.0,
        performance=model,
        transition=settings.transition,
        step=step,
    )


def _compute_default_horizon(cluster: Cluster, initial: Ints) -> float:
    change = max(cluster.compute_scale_up_seconds(initial), cluster.transition.shutdown_seconds)
    return max(WINDOW_CHANGES * count_steps(change, cluster.step), WINDOW_STEPS) * cluster.step


def _build_notes(cluster: Cluster) -> list[str]:
    notes = []
    transition = cluster.transition
    if not transition.has_rebalance and (
        transition.shards or transition.seconds_per_shard or transition.overhead_per_shard
    ):
        notes.append("[transition]: a rebalance takes no time, because shards or seconds_per_shard is 0.")
    return notes
