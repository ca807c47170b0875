"""Waiting times in the M/M/c queue with non-preemptive priorities and one mean service time."""

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.problems.reservation.trunk_reservation import compute_erlang_loss

TALBOT_NODE_COUNT = 24  # gives an absolute error of about 1e-11 in double precision
MIN_LATE_SHARE = 1e-6  # the smallest target against which that error is negligible


def compute_delay_probability(load: float, servers: int) -> float:
    """Return Erlang's C formula: the probability that all `servers` are busy, for a `load` below them."""
    loss = compute_erlang_loss(load, servers)
    return loss / (1 - load / servers * (1 - loss))


def compute_late_shares(loads: Floats, max_waits: Floats, servers: int) -> Floats:
    """Return the (classes,) probabilities of a wait above `max_waits`, which are in mean service times.

    The classes are in order of priority. The probabilities are 1 if the queue grows without bound.

    A request that finds all servers busy waits for one more busy period of the higher classes than there are queued
    requests of its own and the higher classes, whose number is geometric (Davis 1966; Kella and Yechiali 1985).
    """
    if loads.sum() >= servers:
        return np.ones(len(loads))
    utilisation = (loads.cumsum() / servers)[:, None]
    higher_utilisation = np.append(0, utilisation[:-1])[:, None]
    has_time = max_waits > 0
    times = np.where(has_time, max_waits * servers, 1.0)[:, None]  # in mean intervals between departures
    nodes, weights = _build_talbot_contour()
    s = nodes / times
    root = np.sqrt(higher_utilisation)
    # As a product of two square roots, the branch cut stays on the negative real axis, inside the contour.
    busy_period = 2 / (1 + higher_utilisation + s + np.sqrt(s + (1 - root) ** 2) * np.sqrt(s + (1 + root) ** 2))
    wait = (1 - utilisation) * busy_period / (1 - utilisation * busy_period)
    tail = (weights * (1 - wait) / nodes).real.sum(axis=1).clip(0, 1)
    return compute_delay_probability(float(loads.sum()), servers) * np.where(has_time, tail, 1.0)


def compute_mean_waits(loads: Floats, servers: int) -> Floats:
    """Return the (classes,) mean waits in mean service times (Cobham 1954), for a load below `servers`."""
    idle_share = 1 - np.append(0, loads.cumsum()) / servers
    return compute_delay_probability(float(loads.sum()), servers) / (servers * idle_share[:-1] * idle_share[1:])


def _build_talbot_contour() -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights with which f(t) = Re Σ weight × F(node / t) / t inverts a Laplace transform F."""
    angle = np.arange(1, TALBOT_NODE_COUNT) * np.pi / TALBOT_NODE_COUNT
    cotangent = 1 / np.tan(angle)
    nodes = 0.4 * TALBOT_NODE_COUNT * np.append(1, angle * (cotangent + 1j))
    slopes = np.append(0.5, 1 + 1j * (angle + (angle * cotangent - 1) * cotangent))
    return nodes, 0.4 * np.exp(nodes) * slopes
