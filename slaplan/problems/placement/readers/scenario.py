"""Reads a scenario's tables, checks them across rows and tables, and compiles them to an instance."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints, mark_run_starts, sort_by_group_and_time
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.core.formatting import format_count
from slaplan.core.settings import normalize_header
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, read_tables
from slaplan.io.tables.unused_columns import describe_unused_columns
from slaplan.problems.placement.compiler import compile_instance
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.labels import parse_conditions
from slaplan.problems.placement.primitives import NO_VM, SECONDS_PER_HOUR, DemandArrays
from slaplan.problems.placement.readers import columns
from slaplan.problems.placement.readers.attributes import check_cell_syntax, read_attributes, resolve_groups
from slaplan.problems.placement.readers.catalogue import FilteredCatalogue
from slaplan.problems.placement.readers.catalogue_table import build_type_table, read_catalogue
from slaplan.problems.placement.readers.initial_fleet import read_initial_fleet
from slaplan.problems.placement.readers.names import find_ambiguous_names
from slaplan.problems.placement.readers.offerings import (
    EDITION_PATTERN,
    describe_unknown_labels,
    describe_untolerated_taints,
    has_both_markets,
    read_offerings,
)
from slaplan.problems.placement.readers.overhead import PODS, find_resource, get_overhead_header
from slaplan.problems.placement.readers.previous_plan import find_plan_files, read_previous_plan
from slaplan.problems.placement.readers.replicas import expand_replicas, truncate_at_next_row
from slaplan.problems.placement.readers.significant_columns import SIGNIFICANT_COLUMNS, check_unused_values
from slaplan.problems.placement.readers.times import read_times
from slaplan.problems.placement.settings import Kind, Settings
from slaplan.problems.placement.source import Source

SNAPSHOT_HOURS = 730.0
MAX_REQUESTS = 5_000_000
DESCRIPTIVE_COLUMNS = ("namespace", "workload", "reason")  # columns of the requests that are for reports and readers
RESOURCE_TABLES = ("requests", "vm_types")  # They have a column for each resource, and at least one row.
NEEDS_REMEDY = "Write conditions such as disk=ssd, zone=a|b or arch!=arm, separated by spaces."


def read_scenario_tables(
    sources: Mapping[str, TableSource], settings: Settings
) -> tuple[dict[str, Table], FilteredCatalogue | None]:
    """Return the parsed and edited tables, and the filtered catalogue if the types come from one."""
    _check_resource_names(settings)
    if isinstance(sources["requests"], pd.DataFrame):
        check_request_count(len(sources["requests"]), "requests")
    plan_files = find_plan_files(sources.get("today"))
    table_specs = {
        name: (source, _select_columns(name, settings))
        for name, source in sources.items()
        if name != "today" or not plan_files
    }
    faults = FaultCollector()
    tables: dict[str, Table] = {}
    catalogue = None
    with faults.catch_errors():
        table_settings = _remove_catalogue_settings(settings) if settings.catalogue else settings
        tables = read_tables(table_specs, table_settings, SIGNIFICANT_COLUMNS, max_rows={"requests": MAX_REQUESTS})
        faults.faults += check_unused_values(tables, settings)
    for name, table in tables.items():
        if name in RESOURCE_TABLES and not len(table):
            faults.faults.append(Fault("there are no rows below the header.", table.source_name, remedy="Add some."))
    if settings.catalogue:
        with faults.catch_errors():
            catalogue = read_catalogue(settings.catalogue, settings.resources, settings)
    faults.raise_if_any()
    tables["requests"] = _omit_descriptive_columns_from_notes(tables["requests"])
    if plan_files:
        tables["today"] = read_previous_plan(plan_files, tables["requests"], settings.format)
    if catalogue:
        today = tables.get("today", Table("today", pd.DataFrame()))
        fleet = pd.DataFrame({name: today.get_strings(name) for name in ("vm", "type", "zone", "market")})
        fleet = fleet.drop_duplicates("vm").reset_index(drop=True)
        fleet["type"] = catalogue.resolve_type_names(fleet["type"])
        tables["vm_types"] = build_type_table(catalogue, fleet, _select_columns("vm_types", settings), settings)
    return tables, catalogue


def _select_columns(table_name: str, settings: Settings) -> tuple[Column, ...]:
    """Return the columns to read from a table, including its resources."""
    skipped_names = {name for name in columns.IGNORABLE_COLUMNS if settings.is_column_ignored(table_name, name)}
    skipped_names.update(map(normalize_header, settings.resources))
    if not settings.zones:
        skipped_names.update(("zone", "zones"))
    selected = [column for column in columns.TABLE_COLUMNS[table_name] if column.name not in skipped_names]
    for name in settings.resources if table_name in RESOURCE_TABLES else ():
        # A request is one pod by default, and `max_pods` or a preset has a pod limit for each type.
        has_default = normalize_header(name) == PODS and (table_name == "requests" or settings.has_pod_limits)
        selected.append(Column(name, optional=has_default, nullable=has_default, allows_units=True))
        if table_name == "vm_types" and normalize_header(header := get_overhead_header(name)) not in skipped_names:
            selected.append(Column(header, optional=True, nullable=True, allows_units=True))
    return tuple(selected)


def check_request_count(request_count: int, source_name: str) -> None:
    """Raise `InputError` for more than `MAX_REQUESTS` requests."""
    if request_count > MAX_REQUESTS:
        message = f"a scenario may have {MAX_REQUESTS:,} requests at most."
        raise InputError(Fault(message, source_name, remedy="Split the period."))


def _check_resource_names(settings: Settings) -> None:
    reserved_names = {column.name for column in columns.REQUEST_COLUMNS + columns.TYPE_COLUMNS}
    reserved_names.difference_update(columns.IGNORABLE_COLUMNS)
    faults = [
        Fault(f"{name!r} is a column with another meaning.", "resources", key="resources", remedy="Choose another.")
        for name in settings.resources
        if normalize_header(name) in reserved_names
    ]
    if faults:
        raise InputError(*faults)


def _remove_catalogue_settings(settings: Settings) -> Settings:
    """Return the settings for the other tables. `[columns.vm_types]` stays in them, so that it is refused."""
    renamed_columns = {name: renamed for name, renamed in settings.columns.items() if name != "catalogue"}
    return settings.without_table("vm_types").model_copy(update={"columns": renamed_columns})


def build_instance(tables: Mapping[str, Table], settings: Settings) -> tuple[Instance, Bools, list[str]]:
    """Return the instance, the mask of the requests that have a positive length, and notes for the user."""
    faults = FaultCollector()
    requests = tables["requests"]
    check_request_count(len(requests), requests.source_name)
    if pods := find_resource(settings, PODS):
        requests = replace(requests, frame=requests.frame.assign(**{pods: requests.get_values(pods, 1.0)}))
    if "start" in requests or "end" in requests:
        clock, start, end = read_times(requests, settings, faults)
        notes = []
    else:
        clock, start, end = _build_snapshot_times(len(requests), settings)
        notes = [_describe_snapshot(settings)]
    notes += [note for table in tables.values() for note in table.notes]
    has_length = start != end
    if not has_length.any():
        faults.raise_if_any()
        raise InputError(
            Fault("every row ends when it starts.", requests.source_name, remedy="Give the rows a length.")
        )
    if not has_length.all():
        notes.append(f"{requests.source_name}: skipped {format_count((~has_length).sum(), 'row')} of zero length.")
        requests = replace(requests, frame=requests.frame[has_length])
        start = start[has_length]
        end = end[has_length]

    tenant, tenants = pd.factorize(requests.frame["tenant"])
    if not settings.case_sensitive_names:
        for name, table in tables.items():
            known_names = tenants if name == "requests" and has_length.all() else None
            faults.faults += find_ambiguous_names(table, columns.TABLE_COLUMNS[name][0].name, known_names)
    source = _read_source(requests, tables["vm_types"], tenant, settings, faults)
    order, sorted_tenant, sorted_start = sort_by_group_and_time(tenant, start)
    _check_duplicate_starts(requests, order, sorted_tenant, sorted_start, faults)
    stated_end = end
    if "replicas" in requests or not source.types.name.is_unique:
        faults.raise_if_any()
    if "replicas" in requests:
        replicas = expand_replicas(requests, tenant, tenants, MAX_REQUESTS)
        tenants = replicas.tenants
        stated_end = end[replicas.row]
        end = truncate_at_next_row(tenant, start, end)[replicas.row]
        requests = replace(requests, frame=requests.frame.iloc[replicas.row])
        attributes = source.requests.iloc[replicas.row].reset_index(drop=True)
        source = replace(source, requests=attributes, table_row=replicas.row)
        order, sorted_tenant, sorted_start = sort_by_group_and_time(replicas.tenant, start[replicas.row])
    first_start = sorted_start[mark_run_starts(sorted_tenant)]
    fleet, tenant_vm = read_initial_fleet(tables.get("today"), source, tenants, first_start, clock, faults)
    faults.raise_if_any()
    editions = source.request_values["edition"]
    demand = _build_demand(requests, settings, order, sorted_tenant, sorted_start, end, stated_end, editions, tenant_vm)
    if len(settings.zones) < 2 and "max_skew" in requests and requests.frame["max_skew"].notna().any():
        notes.append("max_skew has no effect, because the scenario does not list several zones.")
    notes += describe_unknown_labels(source) + describe_untolerated_taints(source)
    return compile_instance(source, demand, fleet, clock, tenants, settings.resources), has_length, notes


def _read_source(requests: Table, types: Table, tenant: Ints, settings: Settings, faults: FaultCollector) -> Source:
    """Return the rules, with one row of `Source.requests` for each row of `requests`."""
    is_case_sensitive = settings.case_sensitive_names
    editions = _read_editions(requests, types, faults)
    offerings = read_offerings(types, settings, editions.categories, faults)
    attributes = read_attributes(requests, columns.TENANT_ATTRIBUTES, is_case_sensitive, faults, tenant)
    resolve_groups(requests, attributes, is_case_sensitive, faults)
    check_cell_syntax(requests, "needs", parse_conditions, NEEDS_REMEDY, is_case_sensitive, faults)
    return Source(
        requests=attributes.assign(edition=editions),
        types=offerings,
        rules=settings.rules,
        sla=settings.sla,
        headroom=settings.rules.list_headroom(settings.resources),
        zones=settings.zones,
        has_markets=has_both_markets(offerings.type_name, offerings.is_spot),
        is_case_sensitive=is_case_sensitive,
        currency=settings.currency,
    )


def _build_snapshot_times(request_count: int, settings: Settings) -> tuple[Clock, Floats, Floats]:
    clock = Clock.from_times(pd.Series([0.0]), settings.time_unit)
    month_ticks = SNAPSHOT_HOURS * SECONDS_PER_HOUR / clock.seconds_per_tick
    return clock, np.zeros(request_count), np.full(request_count, month_ticks)


def _describe_snapshot(settings: Settings) -> str:
    note = f"The requests have no start and end, so they are priced as one month of {SNAPSHOT_HOURS:.0f} hours."
    return note if settings.until is None else f"{note} `until` has no effect on them."


def _read_editions(requests: Table, types: Table, faults: FaultCollector) -> pd.Categorical:
    """Return each request's edition in lower case, with the categories in order of appearance."""
    if "edition" not in requests:
        return pd.Categorical.from_codes(np.full(len(requests), -1), pd.Index([], dtype="str"))
    spelling_codes, spellings = pd.factorize(requests.get_strings("edition"))
    edition_codes, names = pd.factorize(spellings.str.lower().where(spellings != ""))
    codes = edition_codes[spelling_codes]
    if (types.get_strings("editions") != "").any():
        invalid_codes = [code for code, name in enumerate(names) if not re.fullmatch(EDITION_PATTERN, name)]
        faults.add_rows(
            requests,
            np.isin(codes, invalid_codes),
            lambda row: f"the edition {names[codes[row]]!r} cannot stand in a type's list of editions.",
            column="edition",
            remedy="Write it as one word in both tables, as in pro-plus.",
        )
    return pd.Categorical.from_codes(codes, names)


def _check_duplicate_starts(requests: Table, order: Ints, tenant: Ints, start: Floats, faults: FaultCollector) -> None:
    """Report the rows that repeat a tenant and a start. `tenant` and `start` are sorted by `order`."""
    is_duplicate = (tenant[1:] == tenant[:-1]) & (start[1:] == start[:-1])
    duplicates = order[1:][is_duplicate]
    earlier_row = dict(zip(duplicates.tolist(), requests.frame.index[order[:-1][is_duplicate]], strict=True))
    predicate = "has the same start" if "start" in requests else "is also"
    faults.add_rows(
        requests,
        np.sort(duplicates),
        lambda row: f"tenant {requests.frame['tenant'].iloc[row]!r} {predicate} in row {earlier_row[row]}.",
        column="tenant",
        remedy="Keep one row, with the tenant's total sizes, or give each its own name.",
    )


def _build_demand(
    requests: Table,
    settings: Settings,
    order: Ints,
    tenant: Ints,
    start: Floats,
    unsorted_end: Floats,
    unsorted_stated_end: Floats,
    unsorted_edition: Ints,
    tenant_vm: Ints,
) -> DemandArrays:
    """Return the requests in `order`, by which `tenant` and `start` are already sorted."""
    end = unsorted_end[order]
    is_first = mark_run_starts(tenant)
    continues = ~is_first & (start <= np.roll(end, 1))
    initial_vm = np.where(is_first, tenant_vm[tenant], NO_VM)
    has_initial_vm = initial_vm != NO_VM
    changes_edition = mark_run_starts(unsorted_edition[order])
    transfer_seconds = requests.get_values("data_gb", 0.0)[order] * settings.transfer_seconds_per_gb
    company_codes, company_types = pd.factorize(requests.get_strings("company_type"))
    company_size = pd.Index(columns.COMPANY_TYPES).get_indexer(company_types).clip(0) + 1
    return DemandArrays(
        table_index=order,
        source_index=order,
        tenant=tenant,
        start=start,
        end=np.where(np.roll(continues, -1), np.roll(start, -1), end),
        stated_end=unsorted_stated_end[order],
        size=requests.frame[list(settings.resources)].to_numpy()[order],
        kind=np.select(
            [has_initial_vm, ~continues, changes_edition], [Kind.MOVE, Kind.RENT, Kind.UPGRADE], Kind.RESIZE
        ),
        continues=continues,
        initial_vm_index=initial_vm,
        start_transfer_seconds=np.select([continues, has_initial_vm], [np.roll(transfer_seconds, 1), transfer_seconds]),
        transfer_seconds=transfer_seconds,
        company_size=company_size[company_codes[order]],
        announced_growth=requests.get_values("future_interest", 0.0)[order],
        credit_factor=requests.get_values("credit_factor", 0.0)[order],
    )


def _omit_descriptive_columns_from_notes(requests: Table) -> Table:
    """Return `requests` with a note on unused columns that does not list `DESCRIPTIVE_COLUMNS`."""
    outdated_notes = describe_unused_columns(requests)
    headers = tuple(header for header in requests.unused_columns if normalize_header(header) not in DESCRIPTIVE_COLUMNS)
    new_notes = describe_unused_columns(replace(requests, unused_columns=headers))
    notes = [new_note for note in requests.notes for new_note in (new_notes if note in outdated_notes else [note])]
    return replace(requests, notes=tuple(notes))
