"""Expands a catalogue's table of types to one row for each zone and market, and adds its labels."""

from dataclasses import replace

import pandas as pd

from slaplan.core.settings import TableSettings
from slaplan.io.tables import Column, Table, apply_edits
from slaplan.io.tables.edits import parse_edit_key
from slaplan.problems.placement.labels import ON_DEMAND, SPOT, split_words
from slaplan.problems.placement.readers.catalogue import FilteredCatalogue
from slaplan.problems.placement.readers.price_list import summarize_types
from slaplan.problems.placement.readers.type_names import get_families

OFFERING_KEY = ["type", "zone", "market"]


def add_labels(types: Table, catalogue: FilteredCatalogue) -> Table:
    """Return `types` with the labels `arch` and `family`, except where an edit has set a label with that key."""
    names = types.frame["type"]
    architectures = catalogue.types["arm"].reindex(names).map({True: "arm", False: "x86"})
    labels = []
    for text, architecture, family in zip(types.get_strings("labels"), architectures, get_families(names), strict=True):
        words = {"arch": f"arch={architecture}", "family": f"family={family}"}
        for word in split_words(text):
            words.pop(word.partition("=")[0].lower(), None)
        labels.append(" ".join([*words.values(), text]).strip())
    return replace(types, frame=types.frame.assign(labels=pd.array(labels, dtype="str")))


def expand_offerings(
    types: Table,
    list_prices: pd.Series,
    catalogue: FilteredCatalogue,
    fleet: pd.DataFrame,
    columns: tuple[Column, ...],
    settings: TableSettings,
) -> Table:
    """Return a row of `types` for each zone and market that offers the type or in which today's `fleet` runs it.

    `list_prices` are the prices by type before any edit, for the offerings of `fleet` that the catalogue lacks.
    """
    has_markets = catalogue.keys.prices == "both"
    if not catalogue.zones and not has_markets:
        return types
    zone_names = {zone.lower(): zone for zone in catalogue.zones}
    default_zone = catalogue.zones[0] if len(catalogue.zones) == 1 else ""
    fleet = fleet.assign(
        zone=fleet["zone"].str.lower().map(zone_names).fillna(default_zone).astype("str"),
        market=fleet["market"].replace("", ON_DEMAND) if has_markets else ON_DEMAND,
    )
    fleet = fleet.loc[fleet["zone"].isin(catalogue.zones or ("",)), OFFERING_KEY]
    offerings = _list_offerings(catalogue).merge(types.frame[["type"]])
    is_retired = offerings["type"].map(catalogue.types["reason"]) != ""
    offerings = pd.concat([offerings[~is_retired], fleet.merge(offerings, how="left")]).drop_duplicates(OFFERING_KEY)
    offerings["price"] = offerings["price"].fillna(offerings["type"].map(list_prices))
    frame = types.frame.drop(columns="price").merge(offerings, on="type")
    if "zones" in frame and catalogue.zones:  # An edit has restricted some types to fewer zones.
        allowed_zones = [split_words(text.lower().replace("|", " ")) for text in frame["zones"].fillna("")]
        frame = frame[
            [not zones or zone.lower() in zones for zones, zone in zip(allowed_zones, frame["zone"], strict=True)]
        ]
    if catalogue.zones:
        frame = frame.assign(zones=frame["zone"])
    if has_markets:
        taints = replace(types, frame=frame).get_strings("taints")
        frame = frame.assign(taints=taints.mask(frame["market"] == SPOT, (taints + f" {SPOT}").str.strip()))
    table = replace(types, frame=frame.drop(columns=["zone", "market"]).reset_index(drop=True))
    for edits in catalogue.price_list.edits:
        price_edits = {
            key: value for key, value in edits.items() if parse_edit_key(key, columns, {})[1].name == "price"
        }
        table = apply_edits(table, "vm_types", columns, settings.model_copy(update={"edits": price_edits}))
    return table


def _list_offerings(catalogue: FilteredCatalogue) -> pd.DataFrame:
    """Return the type, zone, market and price of each offering with a usable price."""
    rows = catalogue.price_list.rows[catalogue.is_selected]
    # A zone without an accelerator row for a machine's GPUs does not sell that machine.
    has_gpus = rows["AcceleratorCount"] > 0
    rows = rows[has_gpus | ~rows["InstanceType"].isin(rows["InstanceType"][has_gpus])]
    price_columns = {ON_DEMAND: catalogue.price_column}
    if catalogue.keys.prices == "both":
        price_columns[SPOT] = "SpotPrice"
    allowed_reasons = catalogue.keys.allow
    frames = []
    for market, price_column in price_columns.items():
        for zone in catalogue.zones or ("",):
            zone_rows = rows[rows["AvailabilityZone"].str.lower().isin([zone.lower(), ""])] if zone else rows
            types = summarize_types(zone_rows, price_column)
            price = types[price_column]
            is_usable = price >= 0 if "free" in allowed_reasons else price > 0
            if "price-outlier" not in allowed_reasons:
                is_usable &= ~types["price-outlier"].astype(bool)
            if market == ON_DEMAND:
                is_usable |= types.index.isin(catalogue.user_priced_types)
            price = price[is_usable]
            frames.append(
                pd.DataFrame({"type": price.index, "zone": zone, "market": market, "price": price.to_numpy()})
            )
    return pd.concat(frames, ignore_index=True)
