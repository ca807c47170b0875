"""Selects a type for each of very many requests, so that each type's total load has the proportions of its capacity.

Each type's price is divided among its resources, and each request selects a type by a softmin of its cost shares.
Multiplicative updates shift the price to the resources that are scarce on the type. Unlike the allocation of
`price_allocation`, which maximizes a lower bound, this one is fitted together with the softmin that it is used with.
"""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.bounds import compute_min_launch_costs
from slaplan.problems.placement.instance import Instance

SAMPLE_SIZE = 2000  # the requests on which the resource weights are fitted
MAX_TYPE_COUNT = 6
FRAGMENTATION_FACTOR = 0.3  # the capacity that is wasted beside a request, relative to its own fraction of the VM
COARSE_TEMPERATURES = np.geomspace(0.1, 0.02, 30)  # of the softmin, with all types
FINE_TEMPERATURES = np.geomspace(0.02, 0.006, 150)  # with the types that remain
STEP_SIZE = 10  # relative to the temperature
INFEASIBLE_COST = 1e100


def draw_balanced_types(instance: Instance, requests: Ints, rng: np.random.Generator) -> Ints:
    """Return a feasible type for each of `requests`."""
    sample = rng.permutation(requests)[:SAMPLE_SIZE]
    mean_duration = (instance.request_arrays.end - instance.request_arrays.start)[sample].mean()
    price = instance.price_per_tick * mean_duration + compute_min_launch_costs(instance) + instance.types.peak_fee
    price = price / (price.max() or 1) + 1e-9
    types, weights = _fit_resource_weights(instance, sample, price)
    fraction, vm_cost = _compute_fractions(instance, requests, types, price)
    cumulative = _compute_probabilities(fraction, vm_cost, weights, FINE_TEMPERATURES[-1]).cumsum(axis=0)
    selected = types[(cumulative >= rng.random(len(requests)) * (1 - 1e-9)).argmax(axis=0)]
    infeasible = np.flatnonzero(~instance.fits[requests, selected])
    selected[infeasible] = select_cheapest_types(instance, instance.fits[requests[infeasible]])
    return selected


def select_cheapest_types(instance: Instance, is_feasible: Bools) -> Ints:
    """Return the cheapest feasible type for each row of `is_feasible`, which is (rows, types)."""
    by_price = np.argsort(instance.types.price, kind="stable")
    return by_price[is_feasible[:, by_price].argmax(axis=1)]


def _fit_resource_weights(instance: Instance, sample: Ints, price: Floats) -> tuple[Ints, Floats]:
    """Return the types with the highest spending, and (types, resources) the fraction of the price on each resource."""
    types = np.arange(len(instance.types))
    weights = np.full(instance.usable_capacity.shape, 1 / len(instance.resources))
    for temperatures in (COARSE_TEMPERATURES, FINE_TEMPERATURES):
        fraction, vm_cost = _compute_fractions(instance, sample, types, price)
        for temperature in temperatures:
            probability = _compute_probabilities(fraction, vm_cost, weights, temperature)
            load = np.einsum("tn,trn->tr", probability, fraction) + 1e-300
            weights = weights * np.exp(STEP_SIZE * temperature * load / load.max(axis=1, keepdims=True))
            weights = weights / weights.sum(axis=1, keepdims=True)
        retained = np.argsort(-load.max(axis=1) * price[types], kind="stable")[:MAX_TYPE_COUNT]
        types = types[retained]
        weights = weights[retained]
    return types, weights


def _compute_fractions(instance: Instance, requests: Ints, types: Ints, price: Floats) -> tuple[Floats, Floats]:
    """Return the fractions of a VM (types, resources, requests), and its cost with fragmentation (types, requests)."""
    capacity = instance.capacity_with_tolerance[types, :, None].clip(1e-200)
    fraction = (instance.request_arrays.size[requests].T / capacity).clip(1e-9, 1)
    vm_cost = price[types, None] * (1 + FRAGMENTATION_FACTOR * fraction.max(axis=1))
    return fraction, np.where(instance.fits[:, types][requests].T, vm_cost, INFEASIBLE_COST)


def _compute_probabilities(fraction: Floats, vm_cost: Floats, weights: Floats, temperature: float) -> Floats:
    """Return (types, requests) the softmin of the cost shares over the types."""
    cost_share = vm_cost * np.einsum("tr,trn->tn", weights, fraction)
    odds = np.exp(((1 - cost_share / cost_share.min(axis=0)) / temperature).clip(-60))
    return odds / odds.sum(axis=0)
