"""Reads the prices for a cluster from a cloud catalogue or a plain price list."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from slaplan.core.errors import InputError
from slaplan.io.tables import Column, FaultCollector, Table, read_table
from slaplan.io.tables.unused_columns import check_unused_columns, describe_unused_columns
from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.cluster import NO_ZONE, Node
from slaplan.problems.placement.labels import parse_labels
from slaplan.problems.placement.readers.attributes import check_cell_syntax
from slaplan.problems.placement.readers.catalogue import PRICE_REASONS
from slaplan.problems.placement.readers.catalogue_settings import AllowableReason, Catalogue
from slaplan.problems.placement.readers.catalogue_table import read_catalogue
from slaplan.problems.placement.readers.offerings import LABELS_REMEDY
from slaplan.problems.placement.readers.price_list import PriceList
from slaplan.problems.placement.readers.significant_columns import find_incomparable_prices
from slaplan.problems.placement.settings import Settings

AWS_ZONE_ID = "topology.k8s.aws/zone-id"  # Catalogues name Amazon's zones by this, as in use1-az1.
PLAIN_COLUMNS = {  # with the catalogue's name for each
    Column("type", "text", unique=True): "InstanceType",
    Column("price"): "Price",
    Column("cpu", allows_units=True): "vCPUs",
    Column("memory", allows_units=True): "MemoryGiB",
    Column("gpu", optional=True, nullable=True): "AcceleratorCount",
}
PLAIN_ATTRIBUTES = (
    Column("pods", "whole", optional=True, nullable=True),
    Column("labels", "text", optional=True, nullable=True),
)
PLAIN_REMEDY = "Give one hourly on-demand price for each type, and remove the column."
_SETTINGS = Settings(resources=("cpu", "memory"))


@dataclass(frozen=True)
class Prices:
    """The types of one region.

    `types` is `FilteredCatalogue.types` with the further columns `accelerator`, the GPU's model, and `zones`, those
    of the cluster's zones that offer the type. Only a plain price list states `pods` and `labels`.
    """

    types: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def offered_types(self) -> pd.DataFrame:
        """The types that no filter excludes."""
        return self.types[self.types["reason"] == ""]

    def find_type(self, instance_type: str) -> pd.Series | None:
        """Return the row of `instance_type`, in any letter case, if it has a reliable price."""
        rows = self.types[(self.types.index.str.lower() == instance_type.lower()) & (self.types["Price"] > 0)]
        return None if rows.empty or rows["reason"].iloc[0] in PRICE_REASONS else rows.iloc[0]

    def estimate_price(self, cores: float, memory_gib: float, gpu_count: float) -> float:
        """Return the lower of a fit of the prices to the sizes, and the cheapest type that is at least as large."""
        types = self.offered_types
        types = types[(types["Price"] > 0) & ((types["AcceleratorCount"] == 0) | (gpu_count > 0))]
        types = self.offered_types if types.empty else types
        sizes = types[["vCPUs", "MemoryGiB", "AcceleratorCount"]].to_numpy(float)
        price = types["Price"].to_numpy(float)
        size = np.array([cores, memory_gib, gpu_count])
        # The fit minimizes relative errors, so that the largest types do not decide it.
        unit_prices = nnls(sizes / price.clip(min=np.finfo(float).eps)[:, None], np.ones(len(price)))[0]
        return float(price[(sizes >= size).all(axis=1)].min(initial=unit_prices @ size))


def read_prices(keys: Catalogue, nodes: Collection[Node]) -> Prices:
    """Read the catalogue `keys.file` for the region and the zones of `nodes`."""
    price_list, plain_list = _read_price_list(keys)
    rows = price_list.rows
    notes = []
    region = keys.region
    if region is None:
        node_region = Counter(node.labels.get(selectors.REGION, "").lower() for node in nodes).most_common(1)[0][0]
        type_counts = rows.groupby("Region")["InstanceType"].nunique()
        region = next((name for name in type_counts.index if name.lower() == node_region), None)
        if region is None:
            region = str(type_counts.idxmax())
            if region:
                notes.append(f"The catalogue has no region of the nodes, so all prices are for {region}. See --region.")
    regional_rows = rows[rows["Region"].str.lower() == region.lower()]
    known_zones = set(regional_rows["AvailabilityZone"])
    zone_names = {  # the catalogue's name for each of the cluster's zones
        node.zone: name for node in nodes for name in (node.zone, node.labels.get(AWS_ZONE_ID)) if name in known_zones
    }
    zones = sorted({node.zone for node in nodes})
    zones = [zone for zone in zones if zone != NO_ZONE] or zones
    selected_zones = tuple(dict.fromkeys(filter(None, zone_names.values()))) if len(zone_names) >= len(zones) else ()
    # The node pools decide the architecture, and a user's own list has no type that needs to be excluded.
    allow = get_args(AllowableReason) if plain_list is not None else (*keys.allow, "arm")
    keys = keys.model_copy(update={"file": price_list, "region": region, "allow": allow})
    catalogue = read_catalogue(keys, ("cpu", "memory", "gpu"), _SETTINGS.model_copy(update={"zones": selected_zones}))
    offers = set(zip(regional_rows["InstanceType"], regional_rows["AvailabilityZone"], strict=True))
    type_zones = [
        tuple(zone for zone in zones if not selected_zones or (name, zone_names[zone]) in offers)
        for name in catalogue.types.index
    ]
    accelerator = rows.groupby("InstanceType")["AcceleratorName"].max()
    types = catalogue.types.assign(zones=pd.Series(type_zones, index=catalogue.types.index), accelerator=accelerator)
    attributes = pd.DataFrame({"pods": np.nan, "labels": ""}, index=types.index)
    if plain_list is not None:
        attributes = pd.DataFrame({"pods": plain_list.get_values("pods"), "labels": plain_list.get_strings("labels")})
        attributes = attributes.set_index(plain_list.frame["type"])
        notes += describe_unused_columns(plain_list)
    return Prices(types.join(attributes), tuple(notes))


def _read_price_list(keys: Catalogue) -> tuple[PriceList, Table | None]:
    """Return the rows of the file, and its table if it is a plain price list, which has no column InstanceType."""
    source = keys.file if isinstance(keys.file, pd.DataFrame) else str(keys.file)
    try:
        return PriceList.read(source, _SETTINGS), None
    except InputError as error:
        if not any(fault.column == "InstanceType" for fault in error.details):
            raise
    table = read_table(source, [*PLAIN_COLUMNS, *PLAIN_ATTRIBUTES], "catalogue", renamable=False)
    faults = FaultCollector()
    for fault in check_unused_columns(table, "catalogue", (), find_incomparable_prices(table)):
        faults.faults.append(replace(fault, remedy=PLAIN_REMEDY))
    check_cell_syntax(table, "labels", parse_labels, LABELS_REMEDY, True, faults)
    faults.raise_if_any()
    frame = table.frame.drop(columns=[column.name for column in PLAIN_ATTRIBUTES], errors="ignore")
    frame = frame.rename(columns={column.name: name for column, name in PLAIN_COLUMNS.items()})
    return replace(PriceList.read(frame.assign(Region=""), _SETTINGS), source_name=table.source_name), table
