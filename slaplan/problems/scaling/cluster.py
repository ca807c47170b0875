"""The pool of VMs: its configurations, their performance, and the changes between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.settings import MAX_MAGNITUDE
from slaplan.core.types import SettingValues
from slaplan.problems.scaling.performance import AdditiveModel, PerformanceModel
from slaplan.problems.scaling.phases import Phases, compute_violation_rate, count_vms
from slaplan.problems.scaling.settings import MAX_VMS, Transition

MAX_CONFIGURATIONS = 300_000  # a pool with more subsets is never enumerated
COUNT_DTYPE = np.int32


@dataclass(frozen=True)
class ServiceLevels:
    """The performance of several sets of serving VMs. Each array has one entry for each set."""

    throughput: Floats
    drop: Floats
    penalty: Floats  # for one violation, less the mean payback


@dataclass(frozen=True, eq=False)
class Cluster:
    """The pool of VMs and the rules for changing it. A configuration is an array with a VM count for each type.

    Attributes
    ----------
    names
        The names of the VM types. Every array of shape (types,) has this order.
    providers
        The provider of each type, or "".
    price
        The price per hour of each type at time 0.
    count
        The number of available VMs of each type.
    payback
        The provider's refund for one violation, for each type.
    penalty
        The penalty for one violation, which is 0 if the scenario has no `penalty_per_violation`.
    performance
        The model that maps configurations to throughputs and drop rates.
    transition
        The scenario's `[transition]` settings.
    step
        The number of seconds between the times at which a change may start.
    """

    names: tuple[str, ...]  # (types,)
    providers: tuple[str, ...]
    price: Floats  # per hour, at time 0
    count: Ints
    payback: Floats
    penalty: float
    performance: PerformanceModel
    transition: Transition
    step: float  # seconds

    @property
    def combination_count(self) -> int:
        """The number of subsets of the pool, including those below `min_nodes`."""
        return count_combinations(self.count)

    @property
    def rent_parts(self) -> dict[str, Bools]:
        """The (types,) mask of each key under which the cost's breakdown lists rent."""
        providers = np.array(self.providers)
        return {f"vm:{provider}" if provider else "vm": providers == provider for provider in self.providers}

    @cached_property
    def subsets(self) -> Ints:
        """The (combinations, types) counts of every subset of the pool."""
        return enumerate_subsets(self.count)

    @property
    def max_change_steps(self) -> float:
        """An upper bound on the duration of a change, in steps."""
        transition = self.transition
        return (
            max(transition.boot_seconds, transition.shutdown_seconds) + transition.shards * transition.seconds_per_shard
        ) / self.step

    @property
    def max_paid_counts(self) -> Ints:
        """The most VMs of each type that are paid for at once. With overlap, those that shut down exceed `count`."""
        shutdown_steps = math.ceil(self.transition.shutdown_seconds / self.step) if self.transition.overlap else 0
        return self.count.astype(np.int64) * (1 + shutdown_steps)

    @cached_property
    def configurations(self) -> Ints | None:
        """The subsets with at least `min_nodes` VMs, or None if there are more than MAX_CONFIGURATIONS subsets."""
        if self.combination_count > MAX_CONFIGURATIONS:
            return None
        return self.subsets[count_vms(self.subsets) >= self.transition.min_nodes]

    def compute_service(self, serving: Ints) -> ServiceLevels:
        """Evaluate the performance model on (sets, types) counts. An empty set has no throughput."""
        vm_counts = count_vms(serving)
        throughput, drop = np.zeros((2, len(serving)))
        if (is_nonempty := vm_counts > 0).any():
            throughput[is_nonempty], drop[is_nonempty] = self.performance(serving[is_nonempty])
        if not np.isfinite(throughput + drop).all():
            message = "The performance model returned a throughput or a drop rate that is not finite."
            raise InputError(Fault(message, key="performance", remedy="Return finite values for every configuration."))
        penalty = self.penalty - serving @ self.payback / np.maximum(vm_counts, 1)
        return ServiceLevels(np.maximum(throughput, 0.0), drop.clip(0.0, 1.0), np.maximum(penalty, 0.0))

    def throughput_of(self, configuration: Ints) -> float:
        """Return the throughput of one configuration.

        Parameters
        ----------
        configuration
            The VM count of each type, as an array in the order of `names`.

        Returns
        -------
        float
            Operations per second.
        """
        return float(self.compute_service(configuration[None]).throughput[0])

    def label_by_type(self, values: Floats) -> SettingValues:
        """Return (types,) values as a dict by type name."""
        return dict(zip(self.names, values.tolist(), strict=True))

    def parse_type_values(self, values_by_type: object, default: Floats, parameter: str) -> Floats:
        """Validate a user's dict by type name, and return it as an array. Absent types get their `default`."""
        values = default.astype(float)
        if not isinstance(values_by_type, Mapping | pd.Series):
            message = f"{parameter} has the type {type(values_by_type).__name__}."
            raise InputError(Fault(message, remedy=f"It should be a dict by type, such as {{{self.names[0]!r}: 2}}."))
        for name, value in values_by_type.items():
            if name not in self.names:
                remedy = suggest_name(str(name), self.names)
                raise InputError(Fault(f"there is no type {name!r}.", parameter, remedy=remedy))
            if not isinstance(value, Real) or value < 0 or not value <= MAX_MAGNITUDE:
                remedy = "It should be a number that is not negative."
                raise InputError(Fault(f"{name} is {value!r}.", parameter, remedy=remedy))
            values[self.names.index(name)] = float(value)
        return values

    def parse_counts(self, values_by_type: object, default: Ints, parameter: str) -> Ints:
        """Validate a user's VM counts by type name, and return them as a configuration."""
        counts = self.parse_type_values(values_by_type, default, parameter)
        if (counts % 1).any() or (counts > MAX_VMS).any():
            remedy = f"It needs whole counts of at most {self.label_by_type(self.count)}."
            raise InputError(Fault(f"{parameter} is {self.label_by_type(counts)}.", remedy=remedy))
        return counts.astype(COUNT_DTYPE)

    def describe_change(self, change: Ints) -> str:
        """Describe a difference of two configurations, as in "add 2 large and remove 1 small"."""
        deltas = sorted(self.label_by_type(change).items(), key=lambda item: -item[1])
        return " and ".join(
            f"{'add' if count > 0 else 'remove'} {abs(count)} {name}" for name, count in deltas if count
        )

    def find_cheapest_configuration(self, load: float, must_serve: bool = False) -> Ints:
        """Return the configuration with the lowest cost at a constant `load`.

        With `must_serve`, only those compete that handle the load, or else the largest part of it.
        If the configurations are too many to enumerate, only the greedy ones are compared.
        """
        candidates = self.greedy_configurations if self.configurations is None else self.configurations
        service = self.compute_service(candidates)
        violations = compute_violation_rate(np.array(load), service.throughput, service.drop)
        cost = candidates @ self.price / 3600 + violations * service.penalty
        if must_serve:
            overload = compute_violation_rate(np.array(load), service.throughput, np.zeros(len(candidates)))
            cost[overload > overload.min()] = np.inf
        return candidates[np.lexsort((count_vms(candidates), cost))[0]]

    @cached_property
    def efficiency_order(self) -> Ints:
        """The type indices by descending throughput per unit of price."""
        if isinstance(self.performance, AdditiveModel):
            throughput = self.performance.throughput
        else:
            throughput = self.compute_service(np.eye(len(self.names), dtype=COUNT_DTYPE)).throughput
        return np.lexsort((-throughput, self.price / np.maximum(throughput, 1e-12), throughput <= 0))

    @cached_property
    def greedy_configurations(self) -> Ints:
        """One configuration of each size from `min_nodes` upwards, filled in `efficiency_order`."""
        vm_counts = np.arange(self.transition.min_nodes, self.count.sum() + 1)
        return _take_in_order(self.count[None, :], vm_counts[:, None], self.efficiency_order)

    def step_toward(self, current: Ints, target: Ints) -> Ints:
        """Return the (..., types) configurations that one change reaches from `current` towards `target`."""
        max_added, max_removed = self.transition.change_limits
        grown = current + _take_in_order(np.maximum(target - current, 0), np.array(max_added), self.efficiency_order)
        removable_count = np.minimum(count_vms(grown) - self.transition.min_nodes, max_removed)
        return grown - _take_in_order(
            np.maximum(current - target, 0), removable_count[..., None], self.efficiency_order[::-1]
        )

    def count_change_steps(self, before: Ints, after: Ints) -> int:
        """Return the number of steps from the change from `before` to `after` until the next may start."""
        if self.transition.overlap:
            return 1
        return int(Phases.from_changes(self.transition, before[None], after[None]).count_steps(self.step)[0])

    def compute_scale_up_seconds(self, configuration: Ints) -> float:
        """Return the time that it takes to add one VM to `configuration`."""
        vm_counts = np.array([[configuration.sum()]])
        return float(Phases.from_changes(self.transition, vm_counts, vm_counts + 1).ready[0])


def count_combinations(count: Ints) -> int:
    """Return the number of subsets of a pool with `count` VMs of each type."""
    return math.prod(type_count + 1 for type_count in count.tolist())


def compute_strides(count: Ints) -> Ints:
    """Return the strides whose dot product with a subset is its index in `enumerate_subsets(count)`."""
    return count_combinations(count) // np.cumprod(count.astype(np.int64) + 1)


def enumerate_subsets(count: Ints) -> Ints:
    """Return the counts of every subset of the pool, with the last type's count changing fastest."""
    return (np.arange(count_combinations(count))[:, None] // compute_strides(count) % (count + 1)).astype(COUNT_DTYPE)


def _take_in_order(available: Ints, requested_count: Ints, order: Ints) -> Ints:
    """Return `requested_count` of the `available` VMs, taken type by type in `order`."""
    ordered = available[..., order]
    taken = np.clip(requested_count - (np.cumsum(ordered, axis=-1) - ordered), 0, ordered)
    return taken[..., np.argsort(order)].astype(COUNT_DTYPE)
