"""Validates a scenario's `[catalogue]`, and turns the selected types into the table `vm_types`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.settings import TableSettings
from slaplan.io.tables import Column, Table, apply_edits
from slaplan.io.tables.table import MAX_ROWS_PER_FAULT
from slaplan.problems.placement.readers.catalogue import (
    EXCLUSION_REASONS,
    SPOT_CAVEAT,
    FilteredCatalogue,
    match_patterns,
)
from slaplan.problems.placement.readers.catalogue_offerings import add_labels, expand_offerings
from slaplan.problems.placement.readers.catalogue_settings import Capacity, Catalogue
from slaplan.problems.placement.readers.overhead import PODS
from slaplan.problems.placement.readers.price_list import SIZE_COLUMNS, PriceList
from slaplan.problems.placement.readers.type_names import get_families
from slaplan.problems.placement.settings import Settings

MAX_LISTED_TYPES = 8
DEFAULT_CAPACITIES = {  # by the resource's name in lower case
    **dict.fromkeys(["cpu", "cpus", "vcpu", "vcpus", "cores"], Capacity(column="vCPUs")),
    **dict.fromkeys(["memory", "mem", "ram", "memory_gib", "memorygib"], Capacity(column="MemoryGiB")),
    **dict.fromkeys(["gpu", "gpus"], Capacity(column="AcceleratorCount")),
}


def read_catalogue(keys: Catalogue, resources: tuple[str, ...], settings: Settings) -> FilteredCatalogue:
    """Read the catalogue that `keys` name, and raise `InputError` unless they select at least one type."""
    if isinstance(keys.file, PriceList):
        price_list = keys.file
    elif isinstance(keys.file, str | Path | pd.DataFrame):
        price_list = PriceList.read(keys.file, settings)
    else:
        message = f"it is {keys.file!r}, but should be a file's path or a DataFrame."
        raise InputError(Fault(message, "catalogue.file", key="catalogue.file"))
    if edits := {key: value for key, value in settings.edits.items() if key.partition(".")[0] == "vm_types"}:
        price_list = replace(price_list, edits=(*price_list.edits, edits))
    defaults = {name: DEFAULT_CAPACITIES[name.lower()] for name in resources if name.lower() in DEFAULT_CAPACITIES}
    named = {name: Capacity(column=header) for name in resources if (header := price_list.find_column(name))}
    capacities = named | defaults | _resolve_capacity_columns(keys, price_list)
    price_list = price_list.with_columns(
        [capacity.column for capacity in capacities.values() if capacity.column], settings
    )
    catalogue = FilteredCatalogue(keys.model_copy(update={"file": None}), price_list, capacities, settings.zones)
    if faults := [
        *(list(_check_zones(catalogue)) or _check_location(catalogue)),
        *_check_patterns(catalogue),
        *_check_families(catalogue),
        *_check_resources(catalogue, resources, settings.has_pod_limits),
    ]:
        raise InputError(*faults)
    if (catalogue.types["reason"] != "").all():
        message = f"no type is left for {catalogue.where}."
        raise InputError(Fault(message, price_list.source_name, remedy=_describe_exclusions(catalogue)))
    return catalogue


def build_type_table(
    catalogue: FilteredCatalogue, fleet: pd.DataFrame, columns: tuple[Column, ...], settings: TableSettings
) -> Table:
    """Return the offered types and those of the initial fleet, with the edits applied.

    `fleet` has the type, zone and market of each VM of the initial fleet. The number of its VMs of an excluded type
    becomes the quota of that type.
    """
    vm_counts = fleet["type"].value_counts()
    types = catalogue.types[(catalogue.types["reason"] == "") | catalogue.types.index.isin(vm_counts.index)]
    retired = types[types["reason"] != ""]
    on_demand_names = retired.index[~(retired["price"] > 0) & (retired["Price"] > 0)]
    price = types["price"].mask(types.index.isin(on_demand_names), types["Price"]).fillna(0)
    if faults := list(_check_duplicate_rows(catalogue, types.index)):
        raise InputError(*faults)
    frame = pd.DataFrame({"type": types.index.to_series(), "price": price, "boot_seconds": catalogue.keys.boot_seconds})
    frame = frame.join(catalogue.get_capacities(types))
    retired_counts = vm_counts[retired.index].astype("float64")
    if len(retired):
        frame["quota"] = retired_counts
    table = Table(f"{catalogue.price_list.source_name} for {catalogue.where}", frame.reset_index(drop=True))
    type_columns = tuple(replace(column, unique=column.name == "type") for column in columns)
    for edits in catalogue.price_list.edits:
        _check_edited_types(catalogue, edits, types.index)
        table = apply_edits(table, "vm_types", type_columns, settings.model_copy(update={"edits": edits}))
    if len(retired):  # An edit may lower such a quota, but only `allow` removes it.
        max_quota = table.frame["type"].map(retired_counts).astype("float64")
        table = replace(table, frame=table.frame.assign(quota=np.fmin(table.frame["quota"], max_quota)))
    if faults := list(_check_missing_values(catalogue, table, retired)):
        raise InputError(*faults)
    table = expand_offerings(add_labels(table, catalogue), price, catalogue, fleet, columns, settings)
    notes = _iterate_notes(catalogue, retired, on_demand_names, has_fleet=len(vm_counts) > 0)
    return replace(table, notes=(*notes, *catalogue.price_list.notes, *dict.fromkeys(table.notes)))


def _resolve_capacity_columns(keys: Catalogue, price_list: PriceList) -> dict[str, Capacity]:
    """Return `keys.resources` with the catalogue's own spelling of each column."""
    capacities = {}
    for name, capacity in keys.resources.items():
        header = capacity.column and price_list.find_column(capacity.column)
        if capacity.column is not None and not header:
            extra_headers = () if price_list.extra_cells is None else price_list.extra_cells.columns
            message = f"{price_list.source_name} has no column {capacity.column!r} with sizes."
            remedy = suggest_name(capacity.column, [*SIZE_COLUMNS, *extra_headers])
            raise InputError(_build_key_fault(f"catalogue.resources.{name}.column", message, remedy))
        capacities[name] = capacity.model_copy(update={"column": header})
    return capacities


def _check_zones(catalogue: FilteredCatalogue) -> Iterator[Fault]:
    """Yield a fault for each of the scenario's zones that the catalogue lacks. One without zones accepts any names."""
    if catalogue.zones and catalogue.keys.zone:
        yield _build_key_fault("catalogue.zone", "zones and catalogue.zone both select zones.", "Remove one.")
        return
    rows = catalogue.price_list.rows
    regions = rows["Region"][catalogue.is_selected & (rows["AvailabilityZone"] != "")].unique()
    if catalogue.zones and len(regions) > 1:
        message = f"the zones lie in several regions: {', '.join(regions)}."
        yield _build_key_fault("zones", message, "List the zones of one region, and set catalogue.region to it.")
    known_zones = sorted(set(rows["AvailabilityZone"][catalogue.is_in_region].unique()) - {""})
    for zone in catalogue.zones if known_zones else ():
        if zone.lower() not in map(str.lower, known_zones):
            region_clause = f" in {catalogue.keys.region}" if catalogue.keys.region else ""
            message = f"{catalogue.price_list.source_name} has no zone {zone!r}{region_clause}."
            yield _build_key_fault("zones", message, suggest_name(zone, known_zones))


def _check_families(catalogue: FilteredCatalogue) -> Iterator[Fault]:
    if not catalogue.keys.speed:
        return
    families = sorted(set(get_families(catalogue.price_list.rows["InstanceType"].drop_duplicates())))
    for family in catalogue.keys.speed:
        if family.lower() not in families:
            message = f"{catalogue.price_list.source_name} has no family {family!r}."
            yield _build_key_fault("catalogue.speed", message, suggest_name(family, families))


def _check_location(catalogue: FilteredCatalogue) -> Iterator[Fault]:
    keys = catalogue.keys
    rows = catalogue.price_list.rows
    source_name = catalogue.price_list.source_name
    regions = sorted(rows["Region"].unique())
    if keys.region is None and keys.zone is None and rows["Region"][catalogue.is_selected].nunique() > 1:
        remedy = f"Set catalogue.region to one of: {', '.join(regions)}."
        yield Fault(f"{source_name} has {len(regions)} regions.", key="catalogue.region", remedy=remedy)
    elif not catalogue.is_in_region.any():
        message = f"{source_name} has no region {keys.region!r}."
        yield _build_key_fault("catalogue.region", message, suggest_name(str(keys.region), regions))
    elif not catalogue.is_selected.any():
        zones = sorted(set(rows["AvailabilityZone"][catalogue.is_in_region].unique()) - {""})
        region_clause = f" in {keys.region}" if keys.region else ""
        message = f"{source_name} has no zone {keys.zone!r}{region_clause}."
        yield _build_key_fault("catalogue.zone", message, suggest_name(str(keys.zone), zones))
    elif rows["Region"][catalogue.is_selected].nunique() > 1:
        message = f"several regions of {source_name} have a zone {keys.zone!r}."
        yield _build_key_fault("catalogue.zone", message, "Set catalogue.region too.")


def _check_patterns(catalogue: FilteredCatalogue) -> Iterator[Fault]:
    names = pd.Index(catalogue.price_list.rows["InstanceType"].unique())
    for key, patterns in (("include", catalogue.keys.include), ("exclude", catalogue.keys.exclude)):
        for pattern in patterns:
            if not match_patterns(names, [pattern]).any():
                message = f"{pattern!r} matches no type of {catalogue.price_list.source_name}."
                remedy = f"A pattern covers the whole name, with * for any text. {suggest_name(pattern, names)}"
                yield _build_key_fault(f"catalogue.{key}", message, remedy)


def _check_resources(catalogue: FilteredCatalogue, resources: tuple[str, ...], has_pod_limits: bool) -> Iterator[Fault]:
    for name in resources:
        if name not in catalogue.capacities and not (has_pod_limits and name.lower() == PODS):
            message = f"The catalogue does not say how much {name} a type has."
            example = f'[catalogue.resources] {name} = {{ column = "vCPUs", times = 1000 }}'
            yield Fault(message, key="catalogue.resources", remedy=f"Name its column and unit, as in {example}.")
    for name in catalogue.keys.resources.keys() - set(resources):
        message = f"{name!r} is not among the scenario's resources."
        yield _build_key_fault("catalogue.resources", message, suggest_name(name, resources))


def _build_key_fault(key: str, message: str, remedy: str) -> Fault:
    return Fault(message, source=key, key=key, remedy=remedy)


def _check_edited_types(catalogue: FilteredCatalogue, edits: Mapping[str, object], offered_names: pd.Index) -> None:
    for key in edits:
        name = key.partition(".")[2].rpartition(".")[0]
        if name in catalogue.types.index and name not in offered_names:
            reason = EXCLUSION_REASONS[catalogue.get_exclusion_reason(name)]
            message = f"{name!r} is left out of the types for {catalogue.where} ({reason})."
            remedy = f"Remove the edit, or {catalogue.get_inclusion_remedy(name)}."
            raise InputError(_build_key_fault(key, message, remedy))


def _check_duplicate_rows(catalogue: FilteredCatalogue, names: pd.Index) -> Iterator[Fault]:
    """Yield a fault for rows with one type and zone that differ in a value that the scenario uses."""
    rows = catalogue.price_list.rows[catalogue.is_selected]
    size_columns = {capacity.column for capacity in catalogue.capacities.values() if capacity.column}
    key = ["InstanceType", "AvailabilityZone"]
    for column in (catalogue.price_column, *sorted(size_columns)):
        checked_names = names.difference(catalogue.user_priced_types) if column == catalogue.price_column else names
        distinct = rows[rows["InstanceType"].isin(checked_names)].dropna(subset=column).drop_duplicates([*key, column])
        conflicts = distinct[distinct.duplicated(key, keep=False)].groupby(key)
        for (name, zone), conflict in islice(conflicts, MAX_ROWS_PER_FAULT):
            values = " and ".join(f"{value:g}" for value in conflict[column].head(MAX_ROWS_PER_FAULT))
            message = f"the type {name!r} is duplicated in {zone or catalogue.where}, with {column} {values}."
            remedy = "Keep one row, or add the type to catalogue.exclude."
            yield Fault(message, catalogue.price_list.source_name, column=column, remedy=remedy)


def _check_missing_values(catalogue: FilteredCatalogue, table: Table, retired: pd.DataFrame) -> Iterator[Fault]:
    """Yield a fault for each type without a size, and for each retired type without a usable price."""
    types = table.frame.set_index("type")
    allowed_reasons = catalogue.keys.allow

    def build_fault(name: str, column: str, predicate: str) -> Fault:
        subject = "today's fleet runs on" if name in retired.index else "an edit prices"
        key = f"vm_types.{name}.{column}"
        remedy = f"Give it one: --set {key}=..."
        return Fault(f"{subject} {name!r}, which {predicate}.", table.source_name, key=key, remedy=remedy)

    for column in catalogue.capacities:
        for name in types.index[types[column].isna()]:
            yield build_fault(name, column, f"has no {column} there")
    price_reasons = [reason for reason in ("gpu", "promo", "price-outlier") if reason not in allowed_reasons]
    for name in retired.index.difference(catalogue.user_priced_types, sort=False):
        if types.loc[name, "price"] == 0 and "free" not in allowed_reasons:
            yield build_fault(name, "price", "has no price there")
        elif reason := next((reason for reason in price_reasons if retired.loc[name, reason]), None):
            yield build_fault(name, "price", f"has no reliable price there ({EXCLUSION_REASONS[reason]})")


def _describe_exclusions(catalogue: FilteredCatalogue) -> str:
    """Return sentences that count the location's excluded types by reason, and say how to allow them."""
    counts = catalogue.types["reason"].value_counts().drop(["", "elsewhere"], errors="ignore")
    price_name = "spot price" if catalogue.keys.prices == "spot" else "price"
    descriptions = EXCLUSION_REASONS | {"unpriced": f"without a {price_name} or a size"}
    reasons = [reason for reason in EXCLUSION_REASONS if reason in counts]
    if not reasons:
        return ""
    summary = "Left out: " + ", ".join(f"{counts[reason]:,} {descriptions[reason]}" for reason in reasons) + "."
    allowable_reasons = [reason for reason in reasons if reason not in ("patterns", "unpriced")]
    if not allowable_reasons:
        return summary
    quoted_reasons = ", ".join(f'"{reason}"' for reason in [*catalogue.keys.allow, *allowable_reasons])
    return f"{summary} To bring a kind back, list it in [catalogue] allow = [{quoted_reasons}]."


def _iterate_notes(
    catalogue: FilteredCatalogue, retired: pd.DataFrame, on_demand_names: pd.Index, has_fleet: bool
) -> Iterator[str]:
    reason = catalogue.types["reason"]
    location = catalogue.where
    offered_names = reason.index[reason == ""]
    markets = "on-demand and spot" if catalogue.keys.prices == "both" else catalogue.keys.prices
    yield (
        f"The catalogue offers {len(offered_names):,} of its {(reason != 'elsewhere').sum():,} types for "
        f"{location}, at {markets} prices. {_describe_exclusions(catalogue)}"
    ).rstrip()
    if len(outliers := reason.index[reason == "price-outlier"]):
        yield f"Left out, because their prices in {location} are far below those elsewhere: {_format_names(outliers)}."
    zones = catalogue.price_list.rows[catalogue.is_selected].groupby(["InstanceType", "AvailabilityZone"])
    has_several_prices = zones[catalogue.price_column].max().groupby("InstanceType").nunique() > 1
    if not catalogue.zones and has_several_prices[offered_names].any():
        yield "Prices differ between the zones, so each type has its highest one. Set catalogue.zone for one."
    if catalogue.keys.prices == "both":
        yield "Only the tenants that tolerate `spot` may use spot VMs, and interruptions are ignored."
    if catalogue.keys.speed:
        factors = ", ".join(f"{factor:g} for {family}" for family, factor in catalogue.keys.speed.items())
        yield f"By catalogue.speed, a vCPU counts as {factors}."
    if catalogue.keys.prices == "spot":
        yield SPOT_CAVEAT
        if has_fleet:
            yield "Today's VMs have spot prices too, so the saving leaves out that of changing from on-demand."
    unpriced_gpu_names = offered_names[catalogue.types.loc[offered_names, "gpu"]]
    for names, remark in (
        (retired.index, "Today's fleet runs on left-out types, of which no more may run than now"),
        (retired.index[retired["reason"] == "elsewhere"], f"Not offered in {location}, so priced as elsewhere"),
        (on_demand_names, "Without a spot price, so priced on demand"),
        (unpriced_gpu_names.difference(catalogue.user_priced_types), "Priced without their GPUs or TPUs"),
    ):
        if len(names):
            yield f"{remark}: {_format_names(names)}."


def _format_names(names: pd.Index) -> str:
    listed = ", ".join(names[:MAX_LISTED_TYPES])
    return f"{listed} and {len(names) - MAX_LISTED_TYPES:,} more" if len(names) > MAX_LISTED_TYPES else listed
