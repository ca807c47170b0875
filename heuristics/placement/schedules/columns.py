"""The requests as rows of a set partitioning problem, and VM schedules as its columns."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.vm_sequences import LaunchCosts

MAX_INTEGER_CAPACITY = 1 << 14  # leaves room in 16 bits for a load whose rounded sizes exceed the capacity


@dataclass(frozen=True)
class Items:
    """Requests in the order of `RequestArrays`. The first axis of each array is (items,)."""

    request_index: Ints
    start: Floats
    end: Floats
    size: np.ndarray  # (items, dimensions) in the integer type of `Catalogue.capacity`
    fits: Bools  # (items, types)
    move_cost: Floats  # applies if the tenant's previous request is on another VM; 0 if there is none
    launch_cost: Floats  # (items, types) of a VM that is launched for the item, in addition to `move_cost`
    cost_share: Floats  # an estimate of the item's dual price, which only guides the pricing
    hash_key: Floats  # a random integer; their sum identifies a set of items

    def __len__(self) -> int:
        """Return the number of items."""
        return len(self.start)

    def take(self, indices: Ints) -> "Items":
        """Return the items at the ascending `indices`."""
        return Items(**{name: array[indices] for name, array in vars(self).items()})


@dataclass(frozen=True)
class Catalogue:
    """The VM types."""

    capacity: np.ndarray  # (types, dimensions) in the narrowest integer type, on which the pricing is fastest
    price_per_tick: Floats  # (types,)


@dataclass(frozen=True)
class Columns:
    """VM schedules. No schedule is empty."""

    matrix: sparse.csr_array  # (columns, items) with sorted indices
    type: Ints  # (columns,)
    start: Floats
    end: Floats
    cost: Floats

    def __len__(self) -> int:
        """Return the number of columns."""
        return len(self.type)

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, is_feasible: Bools, items: Items, catalogue: Catalogue) -> "Columns":
        """Give each row of `matrix` the cheapest of the types that (columns, types) `is_feasible` allows."""
        matrix.sort_indices()
        offsets = matrix.indptr[:-1]
        members = matrix.indices
        by_start = np.argsort(items.start, kind="stable")
        first = by_start[np.minimum.reduceat(np.argsort(by_start)[members], offsets)]
        end = np.maximum.reduceat(items.end[members], offsets)
        follows_previous = np.diff(items.request_index[members], prepend=0) == 1
        follows_previous[offsets] = False
        move_cost = np.add.reduceat(np.where(follows_previous, 0.0, items.move_cost[members]), offsets)
        costs = np.outer(end - items.start[first], catalogue.price_per_tick) + items.launch_cost[first]
        costs[~is_feasible] = np.inf
        return cls(matrix, costs.argmin(axis=1), items.start[first], end, costs.min(axis=1) + move_cost)

    @classmethod
    def from_typed_matrix(
        cls, matrix: sparse.csr_array, vm_type: Ints, items: Items, catalogue: Catalogue
    ) -> "Columns":
        """Return the rows of `matrix` that are not empty, on their `vm_type`."""
        rows = np.flatnonzero(np.diff(matrix.indptr))
        return cls.from_matrix(
            matrix[rows], vm_type[rows, None] == np.arange(len(catalogue.capacity)), items, catalogue
        )

    @classmethod
    def concatenate(cls, parts: list["Columns"]) -> "Columns":
        """Return the columns of all `parts`, which must have the same items."""
        arrays = zip(*((part.type, part.start, part.end, part.cost) for part in parts), strict=True)
        return cls(sparse.vstack([part.matrix for part in parts], format="csr"), *map(np.concatenate, arrays))

    def take(self, indices: Ints) -> "Columns":
        """Return the columns at `indices`."""
        return Columns(
            self.matrix[indices], self.type[indices], self.start[indices], self.end[indices], self.cost[indices]
        )

    def expand_items(self, item_indices: Ints, item_count: int) -> "Columns":
        """Return the same schedules over `item_count` items, among which these items have the `item_indices`."""
        arrays = (self.matrix.data, item_indices[self.matrix.indices], self.matrix.indptr)
        return Columns(
            sparse.csr_array(arrays, shape=(len(self), item_count)), self.type, self.start, self.end, self.cost
        )


def build_items(instance: Instance, cost_share: Floats, rng: np.random.Generator) -> tuple[Items, Catalogue]:
    """Return the requests and types. Sizes that need more than 14 bits are rounded up, and capacities down."""
    requests = instance.request_arrays
    sizes = instance.integer_sizes
    step = sizes.capacity.max(axis=0) // MAX_INTEGER_CAPACITY + 1
    capacity = sizes.capacity // step
    integer_type = np.int8 if capacity.max() <= np.iinfo(np.int8).max else np.int16
    kind = requests.kind
    transfer_seconds = requests.start_transfer_seconds
    move_penalty = instance.start_costs.compute_penalty(kind, transfer_seconds)[0]
    launch = LaunchCosts.from_requests(instance, np.arange(len(capacity)), kind[:, None], transfer_seconds[:, None])
    items = Items(
        request_index=np.arange(len(requests)),
        start=requests.start - instance.first_instant,
        end=requests.end - instance.first_instant,
        size=np.minimum(-(-sizes.size // step), capacity.max(axis=0)).astype(integer_type),
        fits=instance.fits,
        move_cost=np.where(requests.continues, move_penalty + instance.start_costs.move_fee, 0.0),
        launch_cost=launch.cost - move_penalty[:, None],
        cost_share=cost_share,
        hash_key=rng.integers(1, 2**44, len(requests)).astype(float),
    )
    return items, Catalogue(capacity.astype(integer_type), instance.price_per_tick)
