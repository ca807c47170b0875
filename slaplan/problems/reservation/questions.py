"""The paper's four sizing questions, for any number of classes.

The last axis of `arrival_rates`, `shares`, `max_rejection`, `limits`, `reserved` and `service_time` is the class.
All other axes broadcast with each other, and with the axes of `servers` and `buffer`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import TOLERANCE
from slaplan.problems.reservation import arguments
from slaplan.problems.reservation.arguments import build_argument_error
from slaplan.problems.reservation.conflicts import Conflict, analyze_conflict
from slaplan.problems.reservation.instance import MAX_LOAD, MAX_OVERLOAD, compute_rejection
from slaplan.problems.reservation.rates import find_max_load, scale_loads
from slaplan.problems.reservation.trunk_reservation import Limits, TrunkReservationSearch


class Range(NamedTuple):
    """The reservations of the valid plans in which the class with the strictest target may use every server.

    Attributes
    ----------
    possible
        Whether any limits meet the targets, of shape (...).
    fewest, most
        The minimum and maximum number of servers withheld from each class, of shape (..., classes), or NaN where no
        limits meet the targets.
    """

    possible: Bools
    fewest: Floats
    most: Floats


class Sizing(NamedTuple):
    """The fewest servers that meet the targets.

    Attributes
    ----------
    servers
        The number of servers, of shape (...).
    limits, reserved, rejection
        Each class's limit, the servers withheld from it, and its rejection probability, of shape (..., classes).
    """

    servers: Ints
    limits: Ints
    reserved: Ints
    rejection: Floats


class Capacity(NamedTuple):
    """The highest arrival rate that meets the targets.

    Attributes
    ----------
    rate
        The total arrival rate, of shape (...). It is 0 if the targets cannot be met at any rate.
    limits, reserved
        Each class's limit and the servers withheld from it, of shape (..., classes).
    rejection
        Each class's rejection probability at that rate, or NaN if the rate is infinite.
    """

    rate: Floats
    limits: Ints
    reserved: Ints
    rejection: Floats


def rejection(
    arrival_rates: ArrayLike,
    limits: ArrayLike,
    *,
    service_time: ArrayLike = 1.0,
    buffer: ArrayLike = 0,
    exclusive: bool = False,
) -> Floats:
    """Compute each class's rejection probability.

    Parameters
    ----------
    arrival_rates
        Each class's requests per time unit, of shape (..., classes).
    limits
        Each class's limit, of shape (..., classes). The largest limit is the number of servers.
    service_time
        The mean service time, for all classes or for each.
    buffer
        The number of requests that may wait for a server.
    exclusive
        Whether each reserve is closed to the higher classes too.

    Returns
    -------
    numpy.ndarray
        The probabilities, of shape (..., classes).

    Raises
    ------
    InputError
        If an argument is out of range, or the shapes do not broadcast.
    """
    shape, (rates, times, class_limits, buffers) = arguments.broadcast_arguments(
        arrival_rates=arrival_rates, service_time=service_time, limits=limits, buffer=buffer
    )
    arguments.require_load(rates, times, MAX_OVERLOAD)
    return compute_rejection(rates, times, class_limits, buffers, exclusive).reshape(shape)


def reservation_range(
    arrival_rates: ArrayLike,
    max_rejection: ArrayLike,
    servers: ArrayLike,
    *,
    service_time: ArrayLike = 1.0,
    buffer: ArrayLike = 0,
) -> Range:
    """Find the reservations with which a given number of servers meet the targets.

    Parameters
    ----------
    arrival_rates
        Each class's requests per time unit, of shape (..., classes).
    max_rejection
        Each class's target on its rejection probability, of shape (..., classes). A target of 1 is no target.
    servers
        The number of servers, of shape (...).
    service_time
        The mean service time, which is the same for all classes.
    buffer
        The number of requests that may wait for a server.

    Returns
    -------
    Range
        The minimum and maximum reservation for each class.

    Raises
    ------
    InputError
        If an argument is out of range, or the shapes do not broadcast.
    """
    shape, cases = _build_cases(arrival_rates, max_rejection, service_time, buffer, servers=servers)
    no_range = [np.nan] * shape[-1]
    ranges = [case.search.find_reservation_range(case.servers) or (no_range, no_range) for case in cases]
    min_reserved, max_reserved = (np.array([pair[side] for pair in ranges], float).reshape(shape) for side in (0, 1))
    return Range(~np.isnan(max_reserved[..., 0]), min_reserved, max_reserved)


def find_conflict(
    arrival_rates: ArrayLike, max_rejection: ArrayLike, servers: int, *, service_time: float = 1.0, buffer: int = 0
) -> Conflict | None:
    """Explain why a given number of servers cannot meet the targets, for one configuration.

    Parameters
    ----------
    arrival_rates
        Each class's requests per time unit.
    max_rejection
        Each class's target on its rejection probability. A target of 1 is no target.
    servers
        The number of servers.
    service_time
        The mean service time, which is the same for all classes.
    buffer
        The number of requests that may wait for a server.

    Returns
    -------
    Conflict or None
        The conflicting classes and the nearest targets, or None if the targets can be met.

    Raises
    ------
    InputError
        If an argument is out of range, or the arguments describe more than one configuration.
    """
    _, cases = _build_cases(arrival_rates, max_rejection, service_time, buffer, servers=servers)
    if len(cases) != 1:
        raise InputError(Fault("find_conflict takes one configuration at a time.", remedy="Call it for each."))
    return analyze_conflict(cases[0].search, cases[0].servers)


def fewest_servers(
    arrival_rates: ArrayLike,
    max_rejection: ArrayLike,
    reserved: ArrayLike | None = None,
    *,
    service_time: ArrayLike = 1.0,
    buffer: ArrayLike = 0,
) -> Sizing:
    """Find the fewest servers that meet the targets.

    Parameters
    ----------
    arrival_rates
        Each class's requests per time unit, of shape (..., classes).
    max_rejection
        Each class's target on its rejection probability, of shape (..., classes). A target of 1 is no target.
    reserved
        The servers withheld from each class, with 0 for at least one. By default, the best are found.
    service_time
        The mean service time, which is the same for all classes.
    buffer
        The number of requests that may wait for a server.

    Returns
    -------
    Sizing
        The servers, limits, reservations and rejection probabilities.

    Raises
    ------
    InputError
        If an argument is out of range, or the shapes do not broadcast.
    """
    shape, cases = _build_cases(arrival_rates, max_rejection, service_time, buffer, reserved=reserved)
    solutions = [_find_min_server_limits(case) for case in cases]
    shares = [case.search.compute_rejection(limits) for case, limits in zip(cases, solutions, strict=True)]
    limits = np.array(solutions, np.int64).reshape(shape)
    servers = limits.max(axis=-1)
    return Sizing(servers, limits, servers[..., None] - limits, np.array(shares).reshape(shape))


def highest_rate(
    shares: ArrayLike,
    max_rejection: ArrayLike,
    servers: ArrayLike,
    reserved: ArrayLike | None = None,
    *,
    service_time: ArrayLike = 1.0,
    buffer: ArrayLike = 0,
) -> Capacity:
    """Find the highest total arrival rate that meets the targets.

    Parameters
    ----------
    shares
        The proportions in which the total rate is divided among the classes, of shape (..., classes).
    max_rejection
        Each class's target on its rejection probability, of shape (..., classes). A target of 1 is no target.
    servers
        The number of servers, of shape (...).
    reserved
        The servers withheld from each class, with 0 for at least one. By default, the best are found.
    service_time
        The mean service time, which is the same for all classes.
    buffer
        The number of requests that may wait for a server.

    Returns
    -------
    Capacity
        The rate, with the limits, reservations and rejection probabilities at that rate.

    Raises
    ------
    InputError
        If an argument is out of range, or the shapes do not broadcast.
    """
    shape, cases = _build_cases(shares, max_rejection, service_time, buffer, servers, reserved, "shares")
    solutions = [_find_max_rate(case) for case in cases]
    rates = np.array([rate for rate, _, _ in solutions]).reshape(shape[:-1])
    limits = np.array([limits for _, limits, _ in solutions], np.int64).reshape(shape)
    rejections = np.array([rejections for _, _, rejections in solutions]).reshape(shape)
    return Capacity(rates[()], limits, limits.max(axis=-1, keepdims=True) - limits, rejections)


def best_reservation(shares: ArrayLike, max_rejection: ArrayLike, servers: ArrayLike, *, buffer: ArrayLike = 0) -> Ints:
    """Find the reservations that attain the highest total arrival rate.

    Parameters
    ----------
    shares
        The proportions in which the total rate is divided among the classes, of shape (..., classes).
    max_rejection
        Each class's target on its rejection probability, of shape (..., classes). A target of 1 is no target.
    servers
        The number of servers, of shape (...).
    buffer
        The number of requests that may wait for a server.

    Returns
    -------
    numpy.ndarray
        The number of servers to withhold from each class, of shape (..., classes).

    Raises
    ------
    InputError
        If an argument is out of range, or the shapes do not broadcast.
    """
    return highest_rate(shares, max_rejection, servers, buffer=buffer).reserved


class _Case(NamedTuple):
    """One configuration of the broadcast arguments."""

    search: TrunkReservationSearch
    service_time: float
    servers: int
    reserved: Limits | None  # None if the best reservations are to be found


def _find_min_server_limits(case: _Case) -> Limits:
    if case.reserved:
        return case.search.find_limits_for_reservations(case.reserved)
    return case.search.maximize_untargeted_limits(case.search.find_min_server_limits())


def _find_max_rate(case: _Case) -> tuple[float, Limits, list[float]]:
    """Return the maximum total rate, the limits that attain it, and the rejection probabilities at that rate."""
    search = case.search
    total_load = sum(search.loads)
    # The tolerance is removed, so that the rate still meets the targets after it is rounded or split.
    targets = [target / (1 + TOLERANCE) if target < 1 else target for target in search.tolerated_rejections]
    mix = TrunkReservationSearch([load / total_load for load in search.loads], targets, search.buffer)
    fixed_limits = [case.servers - reserve for reserve in case.reserved] if case.reserved else None
    load, limits = find_max_load(mix, case.servers, fixed_limits)
    rejections = scale_loads(mix, load).compute_rejection(limits) if load < np.inf else [np.nan] * len(limits)
    return load / case.service_time, limits, rejections


def _build_cases(
    arrival_rates: ArrayLike,
    max_rejection: ArrayLike,
    service_time: ArrayLike,
    buffer: ArrayLike,
    servers: ArrayLike | None = None,
    reserved: ArrayLike | None = None,
    rates_name: str = "arrival_rates",
) -> tuple[tuple[int, ...], list[_Case]]:
    shape, (rates, times, targets, reservations, buffers, server_counts) = arguments.broadcast_arguments(
        **{rates_name: arrival_rates},
        service_time=service_time,
        max_rejection=max_rejection,
        reserved=0 if reserved is None else reserved,
        buffer=buffer,
        servers=0 if servers is None else servers,
    )
    if (times != times[:, :1]).any():
        message = "This question takes one service time for all classes."
        raise InputError(Fault(message, key="service_time", remedy="For one each, solve a Reservation."))
    if servers is not None and (reservations.max(axis=1) > server_counts).any():
        raise build_argument_error("reserved", "is more than the servers.", "Lower it.")
    if reserved is not None and reservations.min(axis=1).any():
        raise build_argument_error(
            "reserved", "keeps servers from every class.", "Give one number for each, 0 for the top: [0, 3]."
        )
    if rates_name == "shares":  # only their proportions matter, so they serve as the loads
        if not rates.any(axis=1).all():
            raise build_argument_error("shares", "are all 0.", "Give at least one class a share.")
        loads = rates / rates.max(axis=1, keepdims=True)
    else:
        arguments.require_load(rates, times, MAX_LOAD if servers is None else MAX_OVERLOAD)
        loads = rates * times
    searches = map(TrunkReservationSearch, loads.tolist(), (targets * (1 + TOLERANCE)).tolist(), buffers.tolist())
    fixed_reservations = [None] * len(reservations) if reserved is None else reservations.tolist()
    return shape, list(map(_Case, searches, times[:, 0].tolist(), server_counts.tolist(), fixed_reservations))
