"""The integer program that assigns one spread group to zones where forbidden zones defeat the faster algorithms."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget

RELATIVE_GAP = 0.5  # The objective only counts moves, so any good solution will do.


@dataclass(frozen=True)
class GroupMembers:
    """The requests of one spread group, in order of tenant and start. The zones are those that the group counts."""

    start: Floats
    end: Floats
    continues: Bools
    is_movable: Bools
    is_allowed: Bools  # (requests, zones)
    is_initial_zone: Bools  # (requests, zones)
    max_skew: int


def solve_zone_model(members: GroupMembers, budget: Budget) -> Ints | None:
    """Return a zone column for each request, or None if none is found.

    A contract keeps one zone if that is feasible. Otherwise a movable tenant may change its zone at its requests.
    """
    starts_contract = ~members.continues
    starts_interval = starts_contract | members.is_movable
    column = _colour_intervals(members, starts_contract, budget)
    if column is None and (starts_interval != starts_contract).any():
        return _colour_intervals(members, starts_interval, budget)
    return column


def _colour_intervals(members: GroupMembers, starts_interval: Bools, budget: Budget) -> Ints | None:
    """Solve for the intervals that begin at the requests with `starts_interval`.

    The variables are assign (intervals, zones), excess (instants, zones) in [0, max_skew], and the change of the
    minimum count (instants,). Each instant's rows state the change of each zone's count, which keeps them sparse.
    """
    from scipy import sparse  # SciPy is slow to import.
    from scipy.optimize import Bounds, LinearConstraint, milp

    first_request = np.flatnonzero(starts_interval)
    is_allowed = np.logical_and.reduceat(members.is_allowed, first_request)
    interval_count, zone_count = is_allowed.shape
    times = np.append(members.start[first_request], np.maximum.reduceat(members.end, first_request))
    instants, instant_index = np.unique(times, return_inverse=True)
    signs = np.repeat([1.0, -1.0], interval_count)
    incidence = sparse.coo_array((signs, (instant_index, np.tile(np.arange(interval_count), 2))))
    difference = sparse.eye_array(len(instants)) - sparse.eye_array(len(instants), k=-1)
    zone_identity = sparse.eye_array(zone_count)
    zone_changes = sparse.hstack(
        [
            sparse.kron(incidence, zone_identity),
            -sparse.kron(difference, zone_identity),
            -sparse.kron(sparse.eye_array(len(instants)), np.ones((zone_count, 1))),
        ]
    )
    columns = np.arange(is_allowed.size)
    shape = (interval_count, zone_changes.shape[1])
    zone_sums = sparse.coo_array((np.ones(len(columns)), (columns // zone_count, columns)), shape=shape)
    excess_count = len(instants) * zone_count
    lower = np.append(np.zeros(is_allowed.size + excess_count), np.full(len(instants), -interval_count))
    upper = np.concatenate(
        [is_allowed.ravel(), np.full(excess_count, members.max_skew), np.full(len(instants), interval_count)]
    )
    is_initial_zone = members.is_initial_zone[first_request]
    is_move = is_initial_zone.any(axis=1, keepdims=True) & ~is_initial_zone
    budget.check()
    result = milp(
        np.append(is_move.ravel(), np.zeros(excess_count + len(instants))),
        constraints=[LinearConstraint(zone_sums, 1, 1), LinearConstraint(zone_changes, 0, 0)],
        integrality=np.ones(len(upper), dtype=np.int64),
        bounds=Bounds(lower, upper),
        options={"time_limit": budget.remaining, "mip_rel_gap": RELATIVE_GAP},
    )
    if result.x is None:
        return None
    interval_zone = result.x[: is_allowed.size].reshape(is_allowed.shape).argmax(axis=1)
    return np.asarray(interval_zone[np.cumsum(starts_interval) - 1])
