"""Combines the VMs and their use from a scenario's `usage`, `vms` and `[[traces]]`."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.io.series import NEGLIGIBLE_SHARE
from slaplan.io.tables import FaultCollector, Table, apply_edits
from slaplan.problems.federation.readers.columns import RESOURCE_COLUMNS, TABLE_COLUMNS
from slaplan.problems.federation.readers.scenario import resolve_names
from slaplan.problems.federation.readers.usage_edits import (
    apply_usage_changes,
    check_names_unchanged,
    compute_usage_changes,
    has_edits,
)
from slaplan.problems.federation.readers.usage_table import read_usage_table
from slaplan.problems.federation.settings import Settings, Trace
from slaplan.problems.federation.usage import MAX_AMOUNT, MILLI, Usage, concatenate_usage

RESAMPLING_KEYS = {"usage", "traces", "tick_seconds", "time_unit", "gaps", "max_gap_seconds"}


@dataclass(frozen=True, eq=False)
class LoadedUsage:
    """The usage as it was read and edited, which `Federation.replace` reuses so that each edit applies exactly once.

    A copy of the problem reads again only the fields that are None, and then applies the recorded changes.
    """

    usage: Usage | None = None  # before `skip_ticks` and `ticks` select the period
    generated_rows: pd.DataFrame | None = None  # a row of `vms` for each VM of a trace that `vms` does not list
    usage_changes: tuple[pd.DataFrame, ...] = ()
    trace_changes: tuple[pd.DataFrame, ...] = ()
    trace_names: tuple[pd.Index, ...] = ()  # the VM names of each trace
    max_source_ticks: int = 0  # the length of the longest source; `usage` has that of the shortest

    def invalidate_keys(self, keys: Set[str]) -> "LoadedUsage":
        """Return a copy without what depends on the scenario `keys`. A replaced source loses its recorded edits."""
        loaded = self
        if keys & RESAMPLING_KEYS:
            loaded = replace(loaded, usage=None)
        if "usage" in keys:
            loaded = replace(loaded, usage_changes=())
        if "traces" in keys:
            loaded = replace(loaded, generated_rows=None, trace_changes=())
        return loaded


def load_usage(
    tables: Mapping[str, Table], usage_arrays: Usage | None, previous: LoadedUsage, settings: Settings, source_name: str
) -> tuple[LoadedUsage, Table]:
    """Return the usage of all VMs and the `vms` table in the same order, both with the scenario's edits applied."""
    listed_vms = tables.get("vms") or Table("vms", pd.DataFrame({"vm": pd.Series(dtype="str")}))
    _check_references(tables, listed_vms, settings, source_name)
    loaded = previous
    if loaded.usage is None:
        loaded = _read_sources(tables.get("usage", usage_arrays), previous, settings, source_name)
    usage = loaded.usage
    assert usage is not None
    _check_source_lengths(usage.ticks, loaded.max_source_ticks, settings, source_name)
    generated_rows = [] if loaded.generated_rows is None else [loaded.generated_rows]
    for trace, names in zip(settings.traces, loaded.trace_names, strict=True):
        if trace.provider and trace.category:
            generated_rows.append(_assign_round_robin(trace, names))
    vms = _apply_vm_edits(_align_vm_rows(usage, listed_vms, generated_rows, source_name), usage, settings)
    changes = compute_usage_changes(usage.names, settings)
    new_changes = (changes,) if len(changes) else ()
    loaded = replace(
        loaded,
        usage=apply_usage_changes(usage, changes),
        generated_rows=vms.frame[~vms.frame["vm"].isin(listed_vms.frame["vm"])],
        usage_changes=loaded.usage_changes + new_changes,
        trace_changes=loaded.trace_changes + new_changes,
    )
    return loaded, vms


def _read_sources(
    source: Table | Usage | None, previous: LoadedUsage, settings: Settings, source_name: str
) -> LoadedUsage:
    """Read `source` and the traces, and apply the changes that `previous` has recorded."""
    parts = []
    if source is not None:
        usage = read_usage_table(source, settings) if isinstance(source, Table) else source
        if usage.tick_seconds not in (None, settings.tick_seconds):
            message = (
                f"usage has ticks of {usage.tick_seconds:g} seconds, but tick_seconds is {settings.tick_seconds:g}."
            )
            remedy = f"Set tick_seconds = {usage.tick_seconds:g}. For a trace, read_trace also takes tick_seconds."
            raise InputError(Fault(message, source_name, key="tick_seconds", remedy=remedy))
        parts.append(reduce(apply_usage_changes, previous.usage_changes, usage))
    trace_names = []
    faults = FaultCollector()
    for trace in settings.traces:
        from slaplan.problems.federation.readers.traces import read_trace

        with faults.catch_errors():
            parts.append(reduce(apply_usage_changes, previous.trace_changes, read_trace(trace, settings)))
            trace_names.append(parts[-1].names)
    faults.raise_if_any()
    if not parts:
        raise InputError(
            Fault("the key 'usage' is missing.", source_name, key="usage", remedy="Add it, or [[traces]].")
        )
    usage = concatenate_usage(parts)
    if usage.names.has_duplicates:
        message = f"two VMs are named {usage.names[usage.names.duplicated()][0]!r}."
        remedy = "Give each of the [[traces]] its own prefix."
        raise InputError(Fault(message, source_name, key="traces.prefix", remedy=remedy))
    max_source_ticks = max(part.ticks for part in parts)
    return replace(previous, usage=usage, trace_names=tuple(trace_names), max_source_ticks=max_source_ticks)


def _check_source_lengths(min_ticks: int, max_ticks: int, settings: Settings, source_name: str) -> None:
    """Refuse to truncate the longer sources, unless `ticks` selects the period."""
    if settings.ticks is None and max_ticks - min_ticks > max(1, NEGLIGIBLE_SHARE * max_ticks):
        message = f"the usage and traces last from {min_ticks:,} to {max_ticks:,} ticks, so some end early."
        tick_count = max(1, min_ticks - settings.skip_ticks)
        remedy = f"Set ticks = {tick_count} to plan for the part that all of them cover, or extend the shorter ones."
        raise InputError(Fault(message, source_name, key="ticks", remedy=remedy))


def _align_vm_rows(usage: Usage, listed_vms: Table, generated_rows: list[pd.DataFrame], source_name: str) -> Table:
    """Return, for each VM of `usage`, its row in `listed_vms` or else its first generated row."""
    faults = FaultCollector()
    frame = listed_vms.frame
    faults.add_rows(
        listed_vms,
        ~frame["vm"].isin(usage.names).to_numpy(),
        lambda index: f"VM {frame['vm'].iloc[index]!r} has no samples.",
        column="vm",
        remedy="Add some, or remove the row.",
    )
    for rows in generated_rows:
        new_rows = rows[~rows["vm"].isin(frame["vm"])]
        if len(new_rows):
            first_label = int(frame.index.max()) + 1 if len(frame) and frame.index.dtype.kind == "i" else len(frame)
            frame = pd.concat([frame, new_rows.set_axis(pd.RangeIndex(first_label, first_label + len(new_rows)))])
    positions = pd.Index(frame["vm"]).get_indexer(usage.names)
    if len(unlisted := usage.names[positions < 0]):
        message = f"{len(unlisted):,} VMs, such as {unlisted[0]!r}, have no provider and category."
        remedy = "List them in vms, or give their trace both keys."
        faults.faults.append(Fault(message, source_name, key="vms", remedy=remedy))
    faults.raise_if_any()
    return Table(listed_vms.source_name, frame.iloc[positions])


def _apply_vm_edits(vms: Table, usage: Usage, settings: Settings) -> Table:
    """Apply the edits to `vms`, including its generated rows and the sizes that come from a trace."""
    if not has_edits(settings, "vms"):
        return vms
    frame = vms.frame.copy()
    for column, size in zip(RESOURCE_COLUMNS, usage.size.T, strict=True):
        if size.any():
            frame[column] = np.where(np.isnan(vms.get_values(column)), size / MILLI, vms.get_values(column))
    vms = apply_edits(Table(vms.source_name, frame), "vms", TABLE_COLUMNS["vms"], settings)
    check_names_unchanged(vms.frame, usage.names, "vms")
    return vms


def select_period(usage: Usage, settings: Settings, source_name: str) -> Usage:
    """Return the ticks of `usage` that `skip_ticks` and `ticks` select."""
    end = settings.skip_ticks + (settings.ticks or 1)
    if end > usage.ticks:
        message = f"skip_ticks and ticks need {end:,} ticks, and there are {usage.ticks:,}."
        raise InputError(Fault(message, source_name, key="ticks", remedy="Lower them."))
    usage = usage.select(ticks=slice(settings.skip_ticks, end if settings.ticks else None))
    if not usage.live.any():
        message = f"no VM is live in the {usage.ticks:,} ticks from skip_ticks = {settings.skip_ticks}."
        raise InputError(Fault(message, source_name, key="skip_ticks", remedy="Change skip_ticks or ticks."))
    if usage.use.max(axis=2).sum(axis=0).max() > MAX_AMOUNT:
        message = "the VMs' peaks add up to over two million GHz or GB."
        raise InputError(Fault(message, source_name, key="usage", remedy="Check the columns' units."))
    return usage


def _check_references(tables: Mapping[str, Table], listed_vms: Table, settings: Settings, source_name: str) -> None:
    """Check that the VMs in `usage`, and the providers and categories in `[[traces]]`, are listed in their tables."""
    faults = FaultCollector()
    if "usage" in tables:
        resolve_names(tables["usage"], "vm", pd.Index(listed_vms.frame["vm"]), faults, "row in vms for")
    references = (
        ("provider", "providers", [name for trace in settings.traces for name in trace.provider]),
        ("category", "categories", [name for trace in settings.traces for name in trace.category]),
    )
    for column, table_name, names in references:
        known_names = tables[table_name].frame[column].tolist()
        key = f"traces.{column}"
        faults.faults += [
            Fault(f"{key} has {name!r}.", source_name, key=key, remedy=suggest_name(name, known_names))
            for name in dict.fromkeys(names)
            if name not in known_names
        ]
    faults.raise_if_any()


def _assign_round_robin(trace: Trace, names: pd.Index) -> pd.DataFrame:
    """Assign the VMs to the trace's providers round-robin, and each provider's VMs to its categories likewise."""
    cycle, provider_index = np.divmod(np.arange(len(names)), len(trace.provider))
    category = np.take(trace.category, cycle, mode="wrap")
    return pd.DataFrame({"vm": names, "provider": np.take(trace.provider, provider_index), "category": category})
