"""Builds an instance from a scenario's tables, with the checks that involve several cells."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints, concatenate_ranges
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.io.tables import FaultCollector, Table, TableSource, read_tables
from slaplan.io.tables.names import check_case_variants
from slaplan.problems.federation.instance import Centres, Hosts, Instance, Providers, Terms, Vms
from slaplan.problems.federation.readers.columns import RESOURCE_COLUMNS, SIGNIFICANT_COLUMNS, TABLE_COLUMNS
from slaplan.problems.federation.settings import FEDERATION_ACCOUNT, Settings
from slaplan.problems.federation.usage import MAX_AMOUNT, MILLI, Usage, check_array_size, to_milli

MAX_PROVIDERS = 1_000
MAX_HOSTS = 100_000
MAX_SUGGESTION_CANDIDATES = 1_000
REQUIRED_TABLES = ("providers", "hosts", "categories")
# The partners in the paper's experiments use these strategies.
DEFAULT_STRATEGIES = {"scheduler": "mmwf", "broker": "first-fit", "cloud_broker": "fair-fit"}
DEFAULT_IDLE_BID = 0.6
DEFAULT_FULL_BID = 1.2
SECONDS_PER_MINUTE = 60


def read_scenario_tables(
    sources: Mapping[str, TableSource], settings: Settings, is_usage_loaded: bool, source_name: str
) -> dict[str, Table]:
    """Read and edit the tables. The edits to `usage` and `vms` are deferred until the traces have been read."""
    if missing := [name for name in REQUIRED_TABLES if name not in sources]:
        raise InputError(
            *(Fault(f"the key {name!r} is missing.", source_name, key=name, remedy="Add it.") for name in missing)
        )
    edits = settings.without_table("usage").without_table("vms").edits
    table_settings = settings.without_table("usage") if is_usage_loaded else settings
    tables = read_tables(
        {name: (source, TABLE_COLUMNS[name]) for name, source in sources.items()},
        table_settings.model_copy(update={"edits": edits}),
        SIGNIFICANT_COLUMNS,
    )
    if empty := [table.source_name for name, table in tables.items() if name != "terms" and not len(table)]:
        raise InputError(*(Fault("there are no rows below the header.", name, remedy="Add some.") for name in empty))
    return tables


def build_instance(tables: Mapping[str, Table], usage: Usage, settings: Settings, source_name: str) -> Instance:
    """Validate the tables and convert them to arrays. `tables["vms"]` lists the VMs in the order of `usage`."""
    faults = FaultCollector()
    providers = _build_providers(tables["providers"], faults)
    if settings.account != FEDERATION_ACCOUNT and settings.account not in providers.name:
        remedy = suggest_name(settings.account, [FEDERATION_ACCOUNT, *providers.name])
        faults.faults.append(Fault(f"account is {settings.account!r}.", source_name, key="account", remedy=remedy))
    centres, hosts = _build_hosts(tables["hosts"], providers.name, settings.tick_hours, faults)
    check_array_size(len(hosts.name), usage.ticks, tables["hosts"].source_name, "hosts")
    price_factor = settings.tick_hours * settings.scale.outsourcing_price
    terms = _build_terms(tables.get("terms"), providers.name, price_factor, faults)
    vms = _build_vms(tables["vms"], tables["categories"], providers.name, hosts, usage, settings, faults)
    faults.raise_if_any()
    seller = hosts.provider[vms.first_host]
    faults.add_rows(
        tables["vms"],
        (vms.first_host >= 0) & (seller != vms.owner) & ~terms.exist[vms.owner, seller],
        lambda index: f"its host belongs to {providers.name[seller[index]]!r}, which has no terms with its provider.",
        column="host",
        remedy="Add a row to terms.",
    )
    faults.raise_if_any()
    return Instance(settings, providers, centres, hosts, vms, terms, usage)


def resolve_names(table: Table, column: str, known_names: pd.Index, faults: FaultCollector, noun: str = "") -> Ints:
    """Return the index in `known_names` of each cell, or -1 for an empty one. An unknown name adds a fault."""
    names = pd.Index(table.get_strings(column))
    indices = known_names.get_indexer(names)
    candidates = known_names[:MAX_SUGGESTION_CANDIDATES]
    faults.add_rows(
        table,
        (indices < 0) & (names != ""),
        lambda index: f"there is no {noun or column} {names[index]!r}. {suggest_name(names[index], candidates)}",
        column=column,
    )
    return indices


def _stack_resource_columns(table: Table, suffix: str) -> Floats:
    """Return the columns `cpu_{suffix}` and `ram_{suffix}` with shape (rows, 2)."""
    return np.column_stack([table.get_values(f"{resource}_{suffix}", 0.0) for resource in ("cpu", "ram")])


def _build_providers(table: Table, faults: FaultCollector) -> Providers:
    if len(table) > MAX_PROVIDERS:
        message = f"there are {len(table):,} providers, and the limit is {MAX_PROVIDERS:,}."
        raise InputError(Fault(message, table.source_name, remedy="Merge some."))
    names = pd.Index(table.frame["provider"])
    faults.add_rows(
        table,
        names == FEDERATION_ACCOUNT,
        lambda _: f"the name {FEDERATION_ACCOUNT!r} is reserved for the account of all providers.",
        column="provider",
        remedy="Choose another name.",
    )
    strategies = [table.get_values(level, default).tolist() for level, default in DEFAULT_STRATEGIES.items()]
    idle_bid = table.get_values("idle_bid", DEFAULT_IDLE_BID)
    full_bid = table.get_values("full_bid", DEFAULT_FULL_BID)
    return Providers(names, tuple(zip(*strategies, strict=True)), idle_bid, full_bid)


def _build_hosts(
    table: Table, provider_names: pd.Index, tick_hours: float, faults: FaultCollector
) -> tuple[Centres, Hosts]:
    """Expand each row to `count` hosts, sorted by provider and data centre."""
    count = table.get_values("count", 1.0)
    if not 1 <= count.sum() <= MAX_HOSTS:
        message = f"there are {count.sum():,.0f} hosts."
        raise InputError(Fault(message, table.source_name, column="count", remedy=f"Give from 1 to {MAX_HOSTS:,}."))
    provider = resolve_names(table, "provider", provider_names, faults)
    check_case_variants(table, "data_centre", faults)
    capacity = np.column_stack([table.get_values("cores") * table.get_values("ghz"), table.get_values("ram_gb")])
    faults.add_rows(
        table,
        ((capacity < 1 / MILLI) | (capacity > MAX_AMOUNT / MILLI)).any(axis=1),
        lambda index: f"the host has {capacity[index, 0]:g} GHz and {capacity[index, 1]:g} GB.",
        remedy="Give from 0.001 to two million.",
    )
    faults.raise_if_any()
    centre_names = table.frame["data_centre" if "data_centre" in table else "provider"]
    row_centre, _ = pd.MultiIndex.from_arrays([provider, centre_names]).factorize()
    order = np.lexsort((row_centre, provider))
    position, number = concatenate_ranges(np.ones(len(table), int), count[order].astype(int))
    row = order[position]
    names = pd.Index(table.frame["host"])[row]
    names = names.where(count[row] == 1, names + "-" + pd.Index(number).astype("str"))
    faults.add_rows(
        table,
        row[names.duplicated()],
        lambda _: "numbering the hosts of a row with count > 1 gives two hosts the same name.",
        column="host",
        remedy="Rename one.",
    )
    faults.raise_if_any()
    centre = pd.factorize(row_centre[row])[0]
    _, first_host = np.unique(centre, return_index=True)
    price = table.get_values("price")[row] * tick_hours
    power_price = table.get_values("power_price", 0.0)[row] * tick_hours
    return (
        Centres(pd.Index(centre_names)[row[first_host]], provider[row[first_host]]),
        Hosts(names, provider[row], centre, to_milli(capacity[row]), price, power_price),
    )


def _build_terms(table: Table | None, provider_names: pd.Index, price_factor: float, faults: FaultCollector) -> Terms:
    """Build the terms. `price_factor` converts the table's hourly prices to prices per tick."""
    shape = len(provider_names), len(provider_names)
    terms = Terms(np.zeros(shape, bool), np.zeros((*shape, 2)), np.zeros(shape))
    if table is None:
        return terms
    seller = resolve_names(table, "seller", provider_names, faults, "provider")
    buyer = resolve_names(table, "buyer", provider_names, faults, "provider")
    compensation = table.get_values("compensation")
    price = _stack_resource_columns(table, "price") * price_factor / MILLI
    is_duplicate = pd.MultiIndex.from_arrays([table.get_strings("seller"), table.get_strings("buyer")]).duplicated()
    faults.add_rows(table, is_duplicate, lambda _: "an earlier row has the same seller and buyer.", remedy="Keep one.")
    faults.add_rows(
        table, (seller == buyer) & (seller >= 0), lambda _: "the seller is the buyer.", remedy="Remove the row."
    )
    faults.add_rows(
        table,
        compensation > 1,
        lambda index: f"compensation is {compensation[index]:g}.",
        column="compensation",
        remedy="Write a share such as 0.5 or 50%.",
    )
    has_buyer = buyer >= 0
    # Terms with a named buyer are written last, so they override the seller's general terms.
    for rows, buyers in ((~has_buyer, slice(None)), (has_buyer, buyer[has_buyer])):
        terms.exist[buyers, seller[rows]] = True
        terms.price[buyers, seller[rows]] = price[rows]
        terms.compensation[buyers, seller[rows]] = compensation[rows]
    for matrix in (terms.exist, terms.price, terms.compensation):
        matrix[np.diag_indices(len(provider_names))] = 0
    return terms


def _build_vms(
    table: Table,
    categories: Table,
    provider_names: pd.Index,
    hosts: Hosts,
    usage: Usage,
    settings: Settings,
    faults: FaultCollector,
) -> Vms:
    scale = settings.scale
    tick_hours = settings.tick_hours
    availability = categories.get_values("availability")
    faults.add_rows(
        categories,
        availability > 1,
        lambda index: f"availability is {availability[index]:g}.",
        column="availability",
        remedy="Write a share such as 0.999 or 99.9%.",
    )
    category = resolve_names(table, "category", pd.Index(categories.frame["category"]), faults)
    listed_size = np.column_stack([table.get_values(column) for column in RESOURCE_COLUMNS]).clip(
        max=MAX_AMOUNT / MILLI
    )
    downtime_penalty = categories.get_values("downtime_penalty")[category] / SECONDS_PER_MINUTE
    shortage_penalty = _stack_resource_columns(categories, "penalty")[category] * tick_hours / MILLI
    return Vms(
        owner=resolve_names(table, "provider", provider_names, faults),
        first_host=resolve_names(table, "host", hosts.name, faults),
        size=np.where(np.isnan(listed_size), usage.size, to_milli(np.nan_to_num(listed_size))),
        rank=np.lexsort((categories.get_values("price"), availability)).argsort()[category],
        allowed_downtime=(1 - availability[category]) * usage.ticks * settings.tick_seconds,
        max_migrations=categories.get_values("max_migrations", np.inf)[category],
        price=categories.get_values("price")[category] * tick_hours,
        use_price=_stack_resource_columns(categories, "price")[category] * tick_hours / MILLI,
        downtime_penalty=downtime_penalty * scale.downtime_penalty,
        migration_penalty=categories.get_values("migration_penalty")[category] * scale.migration_penalty,
        shortage_penalty=shortage_penalty * scale.shortage_penalty,
    )
