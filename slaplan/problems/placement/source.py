"""A scenario's rules in the user's terms: the input of the compiler, and what the evaluator checks plans against."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.labels import ON_DEMAND, SPOT, parse_conditions, parse_labels, split_words
from slaplan.problems.placement.primitives import SECONDS_PER_HOUR
from slaplan.problems.placement.settings import Rules, Sla


@dataclass(frozen=True, eq=False)
class VmTypes:
    """The table of VM types as arrays. Online policies see it as `fleet.types`.

    It has one entry for each offering, which is a type in one zone and one market.

    Attributes
    ----------
    name : pandas.Index
        (types,) The unique names, such as `small`, or `small (a)` in the zone `a`.
    price : numpy.ndarray
        (types,) The price per hour.
    capacity : numpy.ndarray
        (types, resources) The capacities, before overhead and headroom are subtracted.
    boot_seconds, launch_fee, peak_fee : numpy.ndarray
        (types,) The columns of these names, with 0 where the table has none.
    supports_edition : numpy.ndarray
        (types, editions) Whether the type hosts the edition. Edition 0 stands for a request without one.
    full_package : numpy.ndarray
        (types,) Whether the type hosts every edition that any type lists.
    attributes : pandas.DataFrame
        The other columns that rules read, with one row for each type.
    overhead : numpy.ndarray
        (types, resources) The part of `capacity` that `[overhead]` takes.
    type_name : pandas.Index
        (types,) The name in the column `type`.
    zone : numpy.ndarray
        (types,) The index in the scenario's `zones`, or 0 without zones.
    is_spot : numpy.ndarray
        (types,) Whether the offering has the taint `spot`.
    quota_group : numpy.ndarray
        (types,) Equal for the offerings that share one quota.
    """

    name: pd.Index
    price: Floats
    capacity: Floats
    boot_seconds: Floats
    launch_fee: Floats
    peak_fee: Floats
    supports_edition: Bools
    full_package: Bools
    attributes: pd.DataFrame
    overhead: Floats
    type_name: pd.Index
    zone: Ints
    is_spot: Bools
    quota_group: Ints

    def __len__(self) -> int:
        """Return the number of types."""
        return len(self.price)

    def take(self, indices: Ints) -> "VmTypes":
        """Return the types at `indices`."""
        return VmTypes(*(getattr(self, field.name).take(indices, axis=0) for field in fields(self)))

    @cached_property
    def setup_cost(self) -> Floats:
        """(types,) The cost of launching and booting one VM, without any tenant's penalty."""
        return self.launch_fee + self.price * self.boot_seconds / SECONDS_PER_HOUR

    @cached_property
    def quota(self) -> Floats:
        """(types,) The most VMs of the type that may run at once in all zones and markets, or infinity."""
        return self.attributes["quota"].fillna(np.inf).to_numpy(float)

    @cached_property
    def taints(self) -> list[list[str]]:
        """The taints of each offering."""
        return [split_words(text) for text in _list_texts(self.attributes["taints"])]


def _list_texts(column: pd.Series) -> list[str]:
    """Return the cells of a categorical column, with "" for an empty one."""
    texts = [*column.cat.categories, ""]
    return [texts[code] for code in column.cat.codes.tolist()]


@dataclass(frozen=True, eq=False)
class Source:
    """The keys and columns that state a scenario's rules.

    In `requests` and `types.attributes`, a text column is categorical, a flag is Boolean, and a number is a float.
    An empty cell, and every cell of a column that the table lacks, is NaN, or False for a flag.
    """

    requests: pd.DataFrame  # `edition` and the tenants' attributes, indexed by `DemandArrays.source_index`
    types: VmTypes
    rules: Rules
    sla: Sla
    headroom: Floats  # (resources,) `rules.headroom` for each resource
    zones: tuple[str, ...]  # empty for one unnamed zone
    has_markets: bool  # whether a type is offered both on demand and as spot, so that plans state the market
    is_case_sensitive: bool  # if false, the cells of `needs`, `labels`, `taints` and `tolerates` are in lower case
    currency: str
    table_row: Ints | None = None  # with replicas, the row of `Placement.requests` for each row of `requests`

    @cached_property
    def request_values(self) -> dict[str, np.ndarray]:
        """The columns of `requests` as arrays. A text column holds indices into `request_labels`, or -1 if empty."""
        return {
            str(name): (column.cat.codes if name in self.request_labels else column).to_numpy()
            for name, column in self.requests.items()
        }

    @cached_property
    def request_labels(self) -> dict[str, pd.Index]:
        """The distinct values of each text column of `requests`."""
        return {str(name): column.cat.categories for name, column in self.requests.select_dtypes("category").items()}

    @cached_property
    def offering_table(self) -> pd.DataFrame:
        """The columns that identify each offering in a plan: `type`, and `zone` and `market` where they apply."""
        table = pd.DataFrame({"type": self.types.type_name})
        if self.zones:
            table["zone"] = pd.Index(self.zones, dtype="str")[self.types.zone]
        if self.has_markets:
            table["market"] = np.where(self.types.is_spot, SPOT, ON_DEMAND)
        return table

    @cached_property
    def offering_labels(self) -> list[dict[str, str]]:
        """The labels of each offering, including `type`, `market` and, with zones, `zone`."""
        types = self.types
        offering_labels = []
        for index, text in enumerate(_list_texts(types.attributes["labels"])):
            labels = {
                "type": self._fold_case(types.type_name[index]),
                "market": SPOT if types.is_spot[index] else ON_DEMAND,
            }
            if self.zones:
                labels["zone"] = self._fold_case(self.zones[types.zone[index]])
            offering_labels.append(labels | parse_labels(text))
        return offering_labels

    @cached_property
    def needs_backup(self) -> Bools:
        """(requests,) Whether `rules.survive` applies: the tenant is not pinned, or confined to a zone that fails."""
        needs_backup = ~self.request_values["pinned"] & (self.rules.survive != "none")
        if self.rules.survive == "zone":
            needs_backup &= (self._is_zone_allowed.sum(axis=1) > 1)[self.request_values["needs"]]
        return needs_backup

    @cached_property
    def _is_zone_allowed(self) -> Bools:
        """(texts + 1, zones) Whether each text of `needs` allows the zone. The last row is for an empty cell."""
        texts = [*self.request_labels["needs"], ""]
        is_allowed = np.ones((len(texts), len(self.zones)), dtype=bool)
        for index, text in enumerate(texts):
            for condition in parse_conditions(text):
                if condition.key == "zone":
                    is_allowed[index] &= [condition.is_satisfied_by(self._fold_case(zone)) for zone in self.zones]
        return is_allowed

    @cached_property
    def is_group_zone(self) -> Bools:
        """(groups, zones) Whether the `needs` of any tenant of the group allow the zone."""
        is_group_zone = np.zeros((len(self.request_labels["group"]), len(self.zones)), dtype=bool)
        is_member = self.request_values["group"] >= 0
        member_needs = self.request_values["needs"][is_member]
        np.logical_or.at(is_group_zone, self.request_values["group"][is_member], self._is_zone_allowed[member_needs])
        return is_group_zone

    def get_group_values(self, column: str) -> Floats:
        """Return `max_per_vm` or `max_skew` for each of `request_labels["group"]`, with infinity for no limit."""
        values = np.full(len(self.request_labels["group"]), np.inf)
        has_value = ~np.isnan(self.request_values[column])
        values[self.request_values["group"][has_value]] = self.request_values[column][has_value]
        return values

    def _fold_case(self, name: str) -> str:
        return name if self.is_case_sensitive else name.lower()
