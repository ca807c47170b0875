"""Columns that placement does not read, although they could change the plan. Each pattern matches a whole header."""

import re
from collections.abc import Iterator, Mapping

import pandas as pd

from slaplan.core.errors import Fault
from slaplan.core.settings import normalize_header
from slaplan.io.tables import Table
from slaplan.io.tables.quantities import CPU_HEADER, DISK_HEADER, MEMORY_HEADER, get_plain_unit
from slaplan.io.tables.unused_columns import check_unused_columns
from slaplan.problems.commitments.reader import SIGNIFICANT_COMMITMENT_COLUMNS
from slaplan.problems.placement.settings import Settings

MIN_UNIT_RATIO = 1000  # Capacities of at least this number of cores or GiB are probably millicores or MiB.

_ADD_RESOURCE = 'Add "{column}" to resources, and give the VM types that resource under the same name.'
_USE_EDITIONS = "To restrict a tenant to some VM types, use `needs` and the types' `labels`, or `edition`."
_ONE_LOCATION = "Write one scenario for each region. Within one, list its `zones`, and write zone=NAME in `needs`."

_GPU = r".*(gpu|accelerator).*"
_LOCATION = r"(.*/)?((availability_?)?zones?|az|regions?|locations?)"
_PLATFORM = r"(.*/)?(arch(itecture)?|os|operating_?system)"
_PRICE_PERIOD = r"(price_?|billing_?)?(unit|period)|per|unit_?of_?measure"
_PRICE_TERMS = r"term(_?type)?|purchase_?option|lifecycle|market|tenancy|licen[cs]e_?model"

_DEFAULT_PLATFORM_CELL = r"linux|amd64|x86[_-]64|x64"  # what a catalogue's prices are for
_NON_HOURLY_CELL = r"(.*[\W\d])?(sec(ond)?|min(ute)?|da(y|ily)|week|mo(nth)?|y(ea)?r|annual)(s|ly)?"

SIGNIFICANT_COLUMNS = {
    "commitments": SIGNIFICANT_COMMITMENT_COLUMNS,
    "requests": {
        r"gpus?|gpu_count|accelerators?": _ADD_RESOURCE,
        r"spread|anti_?affinity(_group)?": "To separate tenants, use `apart`, `max_per_vm` or `max_skew`.",
        r"(is_)?(dedicated|exclusive|isolated)|sole_tenan(t|cy)": (
            "To give a tenant a VM of its own, set its sizes to the capacity of a VM type."
        ),
        r"node_selector|affinity": _USE_EDITIONS,
        r"tolerations?": 'If it lists taints, set [columns.requests] tolerates = "{column}".',
    },
    "vm_types": {
        r"max_?(pods|tenants|containers)": 'Add "{column}" to resources, and give each request 1 in such a column.',
        r"discount(_.*)?|(licen[cs]e|monthly|setup|upfront)_(fee|cost)s?": (
            "Include it in price, launch_fee or peak_fee."
        ),
    },
}


def check_unused_values(tables: Mapping[str, Table], settings: Settings) -> Iterator[Fault]:
    """Yield a fault for each unused column whose significance depends on its values or on the other tables."""
    requests = tables["requests"]
    remedies = _find_unused_demands(tables, settings) | _find_request_restrictions(requests, settings)
    yield from check_unused_columns(requests, "requests", (), remedies)
    if "vm_types" in tables:
        types = tables["vm_types"]
        remedies = find_incomparable_prices(types)
        if "zones" in remedies:
            remedies["zones"] = 'List the zones at the top of the scenario, as in zones = ["a", "b"].'
        yield from check_unused_columns(types, "vm_types", (), remedies)
    yield from _check_capacity_units(tables, settings)


def _check_capacity_units(tables: Mapping[str, Table], settings: Settings) -> Iterator[Fault]:
    """Yield a fault for each resource whose requests have units while its capacities appear to have another one."""
    requests = tables["requests"]
    for name in requests.columns_with_units:
        unit = get_plain_unit(name)
        if settings.catalogue:
            capacity = settings.catalogue.resources.get(name)
            times = capacity.times * unit.size / (2**30 if unit.is_bytes else 1) if capacity and capacity.column else 1
            is_mismatch = times >= MIN_UNIT_RATIO
            remedy = f"Remove `times` from catalogue.resources.{name}."
        else:
            types = tables["vm_types"]
            min_capacity = types.frame[name].min() * unit.size / (2**30 if unit.is_bytes else 1)
            is_plain = name not in types.columns_with_units and not re.fullmatch(DISK_HEADER, normalize_header(name))
            is_mismatch = is_plain and min_capacity >= MIN_UNIT_RATIO
            remedy = f"Write the unit in the cells of {types.source_name} too, as in 4000m, 16384Mi or 2048Gi."
        if is_mismatch:
            message = f"{name} has units, so plain numbers are {unit.name}, but the types seem to have a smaller unit."
            yield Fault(message, requests.source_name, column=name, remedy=remedy)


def find_incomparable_prices(types: Table) -> dict[str, str]:
    """Return a remedy, by header pattern, for each unused column under which the prices do not mean the same."""
    remedies = {}
    for pattern, values in _iterate_distinct_values(types, _PRICE_PERIOD):
        if len(values) > 1 or values.str.fullmatch(_NON_HOURLY_CELL).any():
            remedies[pattern] = "Convert every price to one for an hour, and remove the column."
    for pattern, values in _iterate_distinct_values(types, f"{_LOCATION}|{_PRICE_TERMS}|os|operating_?system"):
        if len(values) > 1:
            remedies[pattern] = "Keep the rows with one of its values."
    return remedies


def _find_unused_demands(tables: Mapping[str, Table], settings: Settings) -> dict[str, str]:
    """Return remedies for GPU demands, for other demands whose capacity the types state, and for durations."""
    resources = [normalize_header(name) for name in settings.resources]
    capacities = [normalize_header(name) for name in tables["vm_types"].unused_columns] if "vm_types" in tables else []
    # A published trace is read through [columns.requests], and its GPU columns are commonly left out on purpose.
    is_mapped_export = bool(settings.columns.get("requests"))
    remedies = {}
    for family in (CPU_HEADER, MEMORY_HEADER, DISK_HEADER, _GPU):
        is_in_catalogue = settings.catalogue is not None and family != DISK_HEADER
        has_capacity = is_in_catalogue or any(re.fullmatch(family, name) for name in capacities)
        is_significant = has_capacity or (family == _GPU and not is_mapped_export)
        if is_significant and not any(re.fullmatch(family, name) for name in resources):
            remedies[family] = _ADD_RESOURCE
    if "end" not in tables["requests"]:
        remedies[r"(duration|hours|lifetime|runtime)(_.*)?"] = "Give each row a start and an end."
    return remedies


def _find_request_restrictions(requests: Table, settings: Settings) -> dict[str, str]:
    """Return remedies for locations and platforms that differ between the requests, or from the catalogue's."""
    catalogue = settings.catalogue
    catalogue_location = ((catalogue.zone or catalogue.region or "") if catalogue else "").lower()
    remedies = {}
    for pattern, values in _iterate_distinct_values(requests, _LOCATION):
        # A zone's name begins with that of its region.
        is_elsewhere = any(
            not (value.startswith(catalogue_location) or catalogue_location.startswith(value)) for value in values
        )
        if len(values) > 1 or is_elsewhere:
            remedies[pattern] = _ONE_LOCATION
    for pattern, values in _iterate_distinct_values(requests, _PLATFORM):
        if not values.str.fullmatch(_DEFAULT_PLATFORM_CELL).all() and (len(values) > 1 or catalogue):
            remedies[pattern] = _USE_EDITIONS
    return remedies


def _iterate_distinct_values(table: Table, header_pattern: str) -> Iterator[tuple[str, pd.Series]]:
    """Yield, for each matching unused column, a pattern for its header and its non-empty values in lower case."""
    headers = [header for header in table.unused_columns if re.fullmatch(header_pattern, normalize_header(header))]
    for header, cells in table.read_unused_columns(headers).items():
        values = cells.drop_duplicates().str.strip().str.lower().drop_duplicates()
        yield re.escape(normalize_header(header)), values[values != ""]
