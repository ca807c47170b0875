"""Selects the VM types that one region of a cloud catalogue offers, with the reason for each exclusion."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools
from slaplan.core.literals import parse_factor, parse_increment
from slaplan.problems.placement.compiler import compute_usable_capacity
from slaplan.problems.placement.infeasibility import MAX_LISTED_CAUSES
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.readers.catalogue_settings import Capacity, Catalogue
from slaplan.problems.placement.readers.names import resolve_names
from slaplan.problems.placement.readers.price_list import (
    EXTRA_PREFIX,
    PRICE_COLUMNS,
    SIZE_COLUMNS,
    PriceList,
    summarize_types,
)
from slaplan.problems.placement.readers.type_names import get_speed_factors

# A type's reason is the first that applies. `catalogue.allow` accepts all but the first three.
EXCLUSION_REASONS = {
    "elsewhere": "not offered there",
    "patterns": "ruled out by include or exclude",
    "unpriced": "without a price or size",
    "free": "priced at 0",
    "gpu": "with an unpriced GPU or TPU",
    "promo": "promotional, with unreliable prices",
    "price-outlier": "priced far below the other regions",
    "non-gpu": "with an accelerator that is not a GPU",
    "shared-core": "shared-core or burstable",
    "arm": "Arm",
}
# The reasons that make a type's price unusable, until an edit sets it or `allow` accepts it.
PRICE_REASONS = ("unpriced", "free", "gpu", "promo", "price-outlier")
SPOT_CAVEAT = "The prices are spot prices, and interruptions are ignored: every VM is assumed to run as planned."


@dataclass(frozen=True, eq=False)
class FilteredCatalogue:
    """A cloud catalogue under the filters of a scenario's `[catalogue]`. It is the value of `Placement.offer`.

    Attributes
    ----------
    keys : Catalogue
        The keys of `[catalogue]`, without `file`.
    price_list : PriceList
        The catalogue's rows for all regions.
    capacities : mapping
        For each resource, how its capacity follows from the catalogue's columns.
    zones : tuple of str
        The scenario's `zones`.
    """

    keys: Catalogue
    price_list: PriceList
    capacities: Mapping[str, Capacity]
    zones: tuple[str, ...] = ()

    @property
    def where(self) -> str:
        """The name of the selected zone or region."""
        return (
            ", ".join(self.zones)
            or self.keys.zone
            or self.keys.region
            or self.price_list.rows["Region"].iloc[0]
            or "its one region"
        )

    @property
    def price_column(self) -> str:
        """The catalogue's column for the selected prices."""
        return "SpotPrice" if self.keys.prices == "spot" else "Price"

    @cached_property
    def is_in_region(self) -> pd.Series:
        """Whether each row of `price_list` matches `catalogue.region`."""
        return _match_cells(self.price_list.rows["Region"], self.keys.region)

    @cached_property
    def is_selected(self) -> pd.Series:
        """Whether each row of `price_list` matches `catalogue.region`, and `catalogue.zone` or one of `zones`."""
        zone_cells = self.price_list.rows["AvailabilityZone"]
        is_selected = self.is_in_region & _match_cells(zone_cells, self.keys.zone)
        if self.zones and (zone_cells[self.is_in_region] != "").any():
            is_selected &= zone_cells.str.lower().isin([zone.lower() for zone in self.zones])
        return is_selected

    @cached_property
    def types(self) -> pd.DataFrame:
        """Every type of the catalogue, with its `price` and the `reason` for its exclusion, which is "" if offered."""
        keys = self.keys
        rows = self.price_list.rows
        extra_columns = self.price_list.extra_columns
        local_types = summarize_types(rows[self.is_selected], self.price_column, extra_columns)
        # The initial fleet may need the other types: at the region's prices, or else at the median of all regions.
        regional_rows = rows[rows["Region"].isin(rows["Region"][self.is_selected])]
        regional_types = summarize_types(regional_rows, self.price_column, extra_columns)
        all_types = summarize_types(rows, self.price_column, extra_columns)
        all_types[PRICE_COLUMNS] = rows.groupby("InstanceType")[PRICE_COLUMNS].median()
        types = pd.concat([local_types, regional_types, all_types])
        types = types[~types.index.duplicated()]
        price = types[self.price_column]
        uses_accelerators = any(capacity.column == "AcceleratorCount" for capacity in self.capacities.values())
        is_included = match_patterns(types.index, keys.include or ("*",)) & ~match_patterns(types.index, keys.exclude)
        flags = types.assign(
            elsewhere=~types.index.isin(local_types.index),
            patterns=~is_included,
            unpriced=price.isna() | types[["vCPUs", "MemoryGiB"]].isna().any(axis=1),
            free=price == 0,
        )
        flags["non-gpu"] &= uses_accelerators
        flags.loc[types.index.isin(self.user_priced_types), list(PRICE_REASONS)] = False
        reasons = [reason for reason in EXCLUSION_REASONS if reason not in keys.allow]
        return types.assign(price=price, reason=np.select([flags[reason] for reason in reasons], reasons, ""))

    @cached_property
    def user_priced_types(self) -> list[str]:
        """The types whose price an edit sets to an absolute value."""
        return [
            match[1]
            for edits in self.price_list.edits
            for key, value in edits.items()
            if (match := re.fullmatch(r"vm_types\.(.+)\.(?i:price)", key))
            and parse_factor(value) is None
            and parse_increment(value) is None
        ]

    def get_capacities(self, types: pd.DataFrame) -> pd.DataFrame:
        """Return a column for each resource, for some rows of `self.types`."""
        types = types.assign(vCPUs=types["vCPUs"] * get_speed_factors(types.index.to_series(), self.keys.speed))
        columns: dict[str, pd.Series | float] = {}
        for name, capacity in self.capacities.items():
            prefix = "" if capacity.column in SIZE_COLUMNS else EXTRA_PREFIX
            columns[name] = capacity.times * (types[f"{prefix}{capacity.column}"] if capacity.column else 1.0)
        return pd.DataFrame(columns, index=types.index)

    def get_exclusion_reason(self, name: str) -> str:
        """Return the key in `EXCLUSION_REASONS` for the type `name`, or "" if it is offered."""
        return str(self.types.loc[name, "reason"])

    def get_inclusion_remedy(self, name: str) -> str:
        """Return the change of settings that makes the excluded type `name` available."""
        reason = self.get_exclusion_reason(name)
        if reason == "elsewhere":
            return "change catalogue.region or " + ("zones" if self.zones else "catalogue.zone")
        if reason == "patterns":
            return "change catalogue.include or catalogue.exclude"
        if reason == "unpriced":
            return f"set vm_types.{name}.price to its hourly price"
        if reason in PRICE_REASONS:
            return f'set vm_types.{name}.price to its hourly price, or add "{reason}" to catalogue.allow'
        return f'add "{reason}" to catalogue.allow'

    def resolve_type_names(self, references: pd.Series) -> pd.Series:
        """Return `references` in the catalogue's letter case."""
        return resolve_names(references, self.types.index)


def suggest_excluded_types(instance: Instance, catalogue: FilteredCatalogue) -> Iterator[str]:
    """Yield, for each request that fits no offered type, the cheapest excluded type that is large enough."""
    requests = instance.request_arrays
    excluded = catalogue.types[~catalogue.types["reason"].isin(["", "elsewhere"])].sort_values("price")
    capacity = catalogue.get_capacities(excluded).reindex(columns=list(instance.resources), fill_value=np.inf)
    min_overhead = instance.source.types.overhead.min(axis=0)
    usable_capacity = compute_usable_capacity(capacity.to_numpy() - min_overhead, instance.source)
    for request in np.flatnonzero(~instance.fits.any(axis=1))[:MAX_LISTED_CAUSES]:
        names = excluded.index[(requests.size[request] <= usable_capacity).all(axis=1)]
        if len(names):
            reason = EXCLUSION_REASONS[catalogue.get_exclusion_reason(names[0])]
            yield (
                f"{names[0]!r} would host tenant {instance.tenants[requests.tenant[request]]!r}, but is left out "
                f"({reason}); {catalogue.get_inclusion_remedy(names[0])}"
            )


def match_patterns(names: pd.Index, patterns: Iterable[str]) -> Bools:
    """Return whether each name matches any of the glob `patterns`, in any letter case."""
    return np.array([any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns) for name in names])


def _match_cells(cells: pd.Series, expected: str | None) -> pd.Series:
    """Return whether each cell equals `expected` in any letter case. None matches every cell."""
    return cells.notna() if expected is None else cells.str.lower() == expected.lower()
