"""Expands the table of VM types to offerings, which are a type in one zone and one market."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Ints
from slaplan.core.errors import suggest_name
from slaplan.io.tables import FaultCollector, Table
from slaplan.problems.placement.labels import (
    ANY_TAINT,
    SPOT,
    format_offering_names,
    parse_conditions,
    parse_labels,
    split_words,
)
from slaplan.problems.placement.readers import columns
from slaplan.problems.placement.readers.attributes import check_cell_syntax, read_attributes
from slaplan.problems.placement.readers.overhead import fill_pod_limits
from slaplan.problems.placement.settings import Settings
from slaplan.problems.placement.source import Source, VmTypes

EDITION_PATTERN = r"""[^\s,;|\[\]'"]+"""  # one name in a type's list of editions
MAX_LISTED_CONDITIONS = 5
LABELS_REMEDY = "Write labels as key=value, separated by spaces. Every VM has the labels type and zone already."


def read_offerings(table: Table, settings: Settings, editions: pd.Index, faults: FaultCollector) -> VmTypes:
    """Return one offering for each row of `table` and each zone in which that row is offered."""
    check_cell_syntax(table, "labels", parse_labels, LABELS_REMEDY, settings.case_sensitive_names, faults)
    table, overhead = fill_pod_limits(table, settings)
    row_base_type = pd.factorize(table.frame["type"])[0]
    attributes = read_attributes(table, columns.TYPE_ATTRIBUTES, settings.case_sensitive_names, faults)
    attributes["quota"] = _read_quotas(table, row_base_type, faults)
    row, zone = np.nonzero(_read_zones(table, settings.zones, faults))
    is_spot = np.array([SPOT in split_words(text.lower()) for text in table.get_strings("taints")])[row]
    base_type = row_base_type[row]
    _check_duplicate_offerings(table, row, pd.DataFrame({"type": base_type, "zone": zone, "spot": is_spot}), faults)
    has_markets = has_both_markets(pd.Index(base_type), is_spot)
    offerings = replace(table, frame=table.frame.iloc[row].reset_index(drop=True))
    zone_names = pd.Series(settings.zones or ("",), dtype="str").iloc[zone].reset_index(drop=True)
    names = format_offering_names(offerings.frame["type"], zone_names, pd.Series(is_spot & has_markets))
    edition_sets = [set(re.findall(EDITION_PATTERN, text.lower())) for text in offerings.get_strings("editions")]
    all_editions = set().union(*edition_sets)
    supports_edition = [[True, *(not listed or name in listed for name in editions)] for listed in edition_sets]
    capacity = offerings.frame[list(settings.resources)].to_numpy()
    return VmTypes(
        name=pd.Index(names),
        price=offerings.get_values("price"),
        capacity=capacity,
        boot_seconds=offerings.get_values("boot_seconds", 0.0),
        launch_fee=offerings.get_values("launch_fee", 0.0),
        peak_fee=offerings.get_values("peak_fee", 0.0),
        supports_edition=np.array(supports_edition),
        full_package=np.array([not listed or listed == all_editions for listed in edition_sets]),
        attributes=attributes.iloc[row].reset_index(drop=True),
        overhead=overhead[row],
        type_name=pd.Index(offerings.frame["type"]),
        zone=zone,
        is_spot=is_spot,
        quota_group=base_type,
    )


def describe_unknown_labels(source: Source) -> list[str]:
    """Return a note on the negated conditions of `needs` that exclude no offering, which may be misspelled."""
    conditions = {
        condition.text: condition
        for text in source.request_labels["needs"]
        for condition in parse_conditions(text)
        if condition.is_negated
    }
    if not conditions:
        return []
    known_keys = set().union(*source.offering_labels)
    texts = [text for text, condition in conditions.items() if condition.key not in known_keys]
    if not texts:
        return []
    return [f"In needs, {', '.join(texts[:MAX_LISTED_CONDITIONS])} excludes nothing, as no type has such a label."]


def describe_untolerated_taints(source: Source) -> list[str]:
    """Return a note on the taints that no tenant tolerates, which may be misspelled."""
    tolerated = {word for text in source.request_labels["tolerates"] for word in split_words(text)}
    taints = sorted(set[str]().union(*source.types.taints) - tolerated)
    if not taints or ANY_TAINT in tolerated:
        return []
    listed = " or ".join(map(repr, taints[:MAX_LISTED_CONDITIONS]))
    return [f"No tenant tolerates {listed}, so the types with such a taint are not used."]


def has_both_markets(type_names: pd.Index, is_spot: Bools) -> bool:
    """Return whether any type has both an on-demand and a spot offering."""
    return bool(type_names[is_spot].isin(type_names[~is_spot]).any())


def _read_quotas(table: Table, base_type: Ints, faults: FaultCollector) -> np.ndarray:
    """Return the quota of each row's type, which one row may state for all the rows of the type."""
    quota = pd.Series(table.get_values("quota"), dtype=float)
    type_quota = quota.groupby(base_type).transform("first")
    faults.add_rows(
        table,
        quota.notna() & (quota != type_quota),
        lambda _: "quota differs from another row of this type.",
        column="quota",
        remedy="Give the type one quota, which counts its VMs in all zones and markets.",
    )
    return type_quota.to_numpy()


def _read_zones(table: Table, zones: tuple[str, ...], faults: FaultCollector) -> Bools:
    """Return whether each row is offered in each zone, as (rows, zones)."""
    is_offered = np.ones((len(table), max(len(zones), 1)), dtype=bool)
    if not zones or "zones" not in table:
        return is_offered
    known_names = [zone.lower() for zone in zones]
    unknown_names = {}
    for row, text in enumerate(table.get_strings("zones")):
        if names := split_words(text.lower().replace("|", " ")):
            is_offered[row] = [name in names for name in known_names]
            if unknown := [name for name in names if name not in known_names]:
                unknown_names[row] = unknown[0]
    faults.add_rows(
        table,
        list(unknown_names),
        lambda row: f"the scenario has no zone {unknown_names[row]!r}. {suggest_name(unknown_names[row], zones)}",
        column="zones",
        remedy="Add it to the scenario's zones, or remove it here.",
    )
    return is_offered


def _check_duplicate_offerings(table: Table, row: Ints, keys: pd.DataFrame, faults: FaultCollector) -> None:
    faults.add_rows(
        table,
        np.unique(row[keys.duplicated()]),
        lambda index: f"type is {table.frame['type'].iloc[index]!r}.",
        column="type",
        remedy="An earlier row has the same value. Make each value unique, or give the rows different zones.",
    )
