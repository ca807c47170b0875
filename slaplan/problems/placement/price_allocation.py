"""Allocates VM prices to requests, so that the shares of the requests on one VM never exceed its price.

Each type's price is divided among features: a request's fraction of each capacity, and the dual feasible functions
of Fekete and Schepers applied to those fractions. Every feature sums to at most 1 on a VM, so any division is valid.
A request is charged its share on the type where that share is smallest, and the division is fitted to maximize the
total charge.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats, Ints

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

DUAL_FEASIBLE_ORDERS = np.array([1, 2, 3, 4])  # The function of order k is a step function with k steps.
BREAKPOINTS = np.array([step / (order + 1) for order in DUAL_FEASIBLE_ORDERS for step in range(1, order + 1)])
FEATURES_PER_DIMENSION = 1 + len(DUAL_FEASIBLE_ORDERS)
MAX_SAMPLE_CELLS = 150_000  # requests × types × features in the sample that the allocation is fitted to
MIN_SAMPLE_SIZE = 100
CHUNK_CELLS = 100_000  # requests × types that are processed at once

ASCENT_ITERATIONS = 80
INITIAL_STEP_FUNCTION_WEIGHT = 0.02  # relative to the weight of a linear feature
SOFTMIN_TEMPERATURE = 0.03  # relative to a request's smallest share
MOMENTUM = 0.5
LEARNING_RATE = 1.5


@dataclass(frozen=True)
class DualPriceAllocation:
    """A division of each type's price among the features."""

    price: Floats  # (types,)
    feature_weights: Floats  # (types, features), where each row sums to 1

    def compute_cost_shares(self, instance: Instance, request_indices: Ints) -> Floats:
        """Return the (types, requests) shares. A request that does not fit a type gets the highest price added."""
        return _combine_features(*_compute_features(instance, request_indices, self.price), self.feature_weights)

    def compute_min_cost_shares(self, instance: Instance) -> Floats:
        """Return each request's smallest share over the types. The step functions are evaluated by table lookup."""
        size = instance.request_arrays.size
        capacity = instance.capacity_with_tolerance.clip(1e-200)
        type_count, dimension_count = capacity.shape
        feature_price = (self.feature_weights * self.price[:, None]).reshape(type_count, -1, dimension_count)
        unit_price = feature_price[:, 0] / capacity
        lookup_tables = []
        for dimension_capacity, step_price in zip(capacity.T, feature_price[:, 1:].T, strict=True):
            thresholds = np.unique(np.outer(dimension_capacity, BREAKPOINTS)) * (1 + 1e-11)
            fraction = (np.append(0, thresholds) / dimension_capacity[:, None]).clip(max=1)
            table = np.einsum("pts,pt->st", _apply_dual_feasible_functions(fraction), step_price)
            lookup_tables.append((thresholds, table))
        min_share = np.empty(len(size))
        chunk_size = CHUNK_CELLS // type_count + 1
        for offset in range(0, len(size), chunk_size):
            chunk = slice(offset, offset + chunk_size)
            shares = size[chunk] @ unit_price.T
            for sizes, (thresholds, table) in zip(size[chunk].T, lookup_tables, strict=True):
                shares += table.take(np.searchsorted(thresholds, sizes, "right"), axis=0)
            min_share[chunk] = np.where(instance.fits[chunk], shares, self.price.max()).min(axis=1)
        return min_share


def fit_price_allocation(instance: Instance, price: Floats, importance: Floats) -> DualPriceAllocation:
    """Return an allocation of `price` that nearly maximizes the requests' smallest shares, weighted by `importance`."""
    indices = np.flatnonzero(importance)
    importance = importance[indices]
    cells_per_request = len(price) * len(instance.resources) * FEATURES_PER_DIMENSION
    sample_size = max(MAX_SAMPLE_CELLS // cells_per_request, MIN_SAMPLE_SIZE)
    if len(indices) > sample_size:  # Systematic sampling, with probabilities proportional to size and importance.
        relative_size = instance.request_arrays.size[indices] / instance.usable_capacity.max(axis=0).clip(1e-300)
        weight = importance * relative_size.max(axis=1).clip(1e-9)
        draws = np.searchsorted(np.cumsum(weight), np.linspace(0, 0.9999, sample_size) * weight.sum())
        sample, draw_count = np.unique(draws, return_counts=True)
        indices = indices[sample]
        importance = importance[sample] * draw_count / weight[sample]
    return DualPriceAllocation(price, _fit_feature_weights(*_compute_features(instance, indices, price), importance))


def _compute_features(instance: Instance, request_indices: Ints, price: Floats) -> tuple[Floats, Floats]:
    """Return the (types, features, requests) shares under each single feature, and the (types, requests) surcharge."""
    capacity = instance.capacity_with_tolerance.clip(1e-200)
    fraction = (instance.request_arrays.size[request_indices].T / capacity[:, :, None]).clip(max=1)
    features = np.concatenate([fraction, *_apply_dual_feasible_functions(fraction)], axis=1) * price[:, None, None]
    return features, np.where(instance.fits[request_indices].T, 0.0, price.max())


def _apply_dual_feasible_functions(fraction: Floats) -> Floats:
    """Return (orders, ...) rounded capacity fractions, whose sum on one VM is still at most 1."""
    order = DUAL_FEASIBLE_ORDERS.reshape(-1, *[1] * fraction.ndim)
    return (np.ceil((order + 1) * fraction - 1e-12) - 1).clip(0) / order


def _combine_features(features: Floats, misfit_surcharge: Floats, feature_weights: Floats) -> Floats:
    return (feature_weights[:, None, :] @ features)[:, 0] + misfit_surcharge


def _fit_feature_weights(features: Floats, misfit_surcharge: Floats, importance: Floats) -> Floats:
    """Return the (types, features) weights found by mirror ascent on a soft minimum over the types."""
    if len(features) == 1:  # The objective is linear, so the best single feature is optimal.
        return np.eye(features.shape[1])[(features @ importance).argmax(axis=1)]
    is_linear = np.arange(features.shape[1]) < features.shape[1] // FEATURES_PER_DIMENSION
    weights = np.tile(np.where(is_linear, 1.0, INITIAL_STEP_FUNCTION_WEIGHT), (len(features), 1))
    best_weights = weights
    best_objective = -1.0
    velocity = np.zeros(weights.shape)
    for decay in np.geomspace(1, 0.1, ASCENT_ITERATIONS):
        weights = weights / weights.sum(axis=1, keepdims=True)
        shares = _combine_features(features, misfit_surcharge, weights)
        min_share = shares.min(axis=0)
        objective = min_share @ importance
        if objective > best_objective:
            best_weights = weights
            best_objective = objective
        softmin = np.exp(((min_share - shares) / (SOFTMIN_TEMPERATURE * decay * min_share + 1e-200)).clip(-60))
        gradient = (features @ (softmin / softmin.sum(axis=0) * importance)[:, :, None])[:, :, 0]
        velocity = MOMENTUM * velocity + gradient / gradient.max(axis=1, keepdims=True).clip(1e-300) - 1
        weights = (weights * np.exp(LEARNING_RATE * decay * velocity)).clip(1e-9)
    return best_weights
