"""Exclusive reservations, in which the servers between two limits serve only the classes with the upper limit.

The classes with one limit form a band, and the servers below the lowest limit are shared. A request is admitted if
one of its band's dedicated servers is free, or else a shared one. That chain is reversible, so its weights have a
product form for any service times, and a convolution over the shared servers sums them.
"""

from functools import lru_cache
from itertools import accumulate

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.problems.reservation.chain import get_upper_cutoff
from slaplan.problems.reservation.trunk_reservation import compute_erlang_loss

MAX_EXCLUSIVE_SERVERS = 100_000
NEGLIGIBLE_WEIGHT = 1e-32  # smaller weights cannot affect a probability above its square root
MIN_LOAD = 1e-290  # a smaller load fills no server, and dividing by it could overflow


def require_exclusive_size(servers: int) -> None:
    """Raise `InputError` if `servers` are too many for the convolution."""
    if servers > MAX_EXCLUSIVE_SERVERS:
        message = f"Exclusive reservations may have {MAX_EXCLUSIVE_SERVERS:,} servers at most, not {servers:,}."
        raise InputError(Fault(message, key="exclusive", remedy="Use nested ones."))


def compute_exclusive_rejection(loads: Floats, limits: Ints) -> Floats:
    """Return the (classes,) rejection probabilities of one configuration."""
    return np.array(_solve_product_form(tuple(loads.tolist()), tuple(limits.tolist())))


@lru_cache(maxsize=64)  # a search's plan is evaluated again, and plotted
def _solve_product_form(loads: tuple[float, ...], limits: tuple[int, ...]) -> Floats:
    levels, band = np.unique(limits, return_inverse=True)
    shared = int(levels[0])
    dedicated = np.diff(levels, prepend=levels[0])
    load = np.bincount(band, loads)
    if len(levels) == 1:
        return np.full(len(limits), compute_erlang_loss(float(load[0]), shared))
    dedicated_blocking = np.array(list(map(compute_erlang_loss, load.tolist(), dedicated.tolist())))
    tilt = _compute_tilt(load, dedicated, shared)
    overflow_weights = [
        _compute_overflow_weights(*band_values, shared)
        for band_values in zip(tilt * load, dedicated, dedicated_blocking, strict=True)
    ]
    rejection = _compute_blocking(overflow_weights, dedicated_blocking, tilt, NEGLIGIBLE_WEIGHT)
    if rejection.min() < NEGLIGIBLE_WEIGHT**0.5:
        rejection = _compute_blocking(overflow_weights, dedicated_blocking, tilt, 0.0)
    return np.minimum(rejection, 1.0)[band]


def _compute_overflow_weights(load: float, dedicated: int, dedicated_blocking: float, shared: int) -> Floats:
    """Return the (shared + 1,) weights of the number of shared servers that a band would use on its own."""
    max_overflow = min(shared, int(load + get_upper_cutoff(load)))
    with np.errstate(divide="ignore"):
        log_weights = np.append(
            0.0, np.log(load / (dedicated + np.arange(1.0, max_overflow + 1))).cumsum() + np.log(dedicated_blocking)
        )
    weights = np.zeros(shared + 1)
    weights[: max_overflow + 1] = np.exp(log_weights - log_weights.max())
    return weights / weights[: max_overflow + 1].sum()


def _compute_tilt(load: Floats, dedicated: Ints, shared: int) -> float:
    """Return the factor on the load with which it would just fill the shared servers.

    In overload, the relevant states lie far in the Poisson tails. Exponential tilting by this factor moves them to
    the modes, where they cannot underflow. `_compute_blocking` reverses it.
    """
    has_load = load > MIN_LOAD
    order = np.argsort(dedicated[has_load] / load[has_load])
    return float(
        np.min((shared + 0.5 + dedicated[has_load][order].cumsum()) / load[has_load][order].cumsum(), initial=1.0)
    )


def _compute_blocking(
    overflow_weights: list[Floats], dedicated_blocking: Floats, tilt: float, negligible: float
) -> Floats:
    """Return each band's blocking probability, skipping weights up to `negligible` in the convolutions."""

    def convolve_truncated(first: Floats, second: Floats) -> Floats:
        product = np.zeros(2 * len(first))
        spans = [np.flatnonzero(side > negligible) for side in (first, second)]
        if all(map(len, spans)):
            (i, j), (k, m) = (span[[0, -1]] for span in spans)
            product[i + k : j + m + 1] = np.convolve(first[i : j + 1], second[k : m + 1])
        return product[: len(first)]

    identity = np.eye(1, len(overflow_weights[0]))[0]
    below = accumulate(overflow_weights[:-1], convolve_truncated, initial=identity)
    above = list(accumulate(overflow_weights[:0:-1], convolve_truncated, initial=identity))[::-1]
    # A band is blocked if its dedicated servers and all shared servers are busy.
    blocked_weights = (
        np.append(weights[0] * full, weights[1:])
        for weights, full in zip(overflow_weights, dedicated_blocking, strict=True)
    )
    blocked = [
        convolve_truncated(lower, dedicated) @ upper[::-1]
        for lower, dedicated, upper in zip(below, blocked_weights, above, strict=True)
    ]

    untilt = np.log(tilt) * np.arange(len(identity) - 1, -1, -1)
    with np.errstate(divide="ignore"):
        cumulative = np.exp(np.logaddexp.accumulate(np.log(above[0]) + untilt) - untilt)
    return np.array(blocked) / (overflow_weights[0] @ cumulative[::-1])
