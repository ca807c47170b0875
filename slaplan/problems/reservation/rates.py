"""The maximum load that given servers can accept. Rejections increase with the load, so it is found by bisection."""

from slaplan.problems.reservation.trunk_reservation import Limits, TrunkReservationSearch, shift_limits

PRECISION = 1e-10  # relative
MAX_FINITE_LOAD = 1e300  # a larger load counts as infinite
MIN_LOAD = 1e-305  # bisection stops here, before the load underflows


def find_max_load(mix: TrunkReservationSearch, servers: int, limits: Limits | None = None) -> tuple[float, Limits]:
    """Return the maximum total load that meets the targets, and limits that attain it.

    The loads of `mix` sum to 1, and `limits` fixes the limits if it is given. The load is 0 if no limits can meet the
    targets, and infinite if no class has a target.
    """
    has_free_limits = limits is None
    limits = limits or [servers] * len(mix.loads)
    if min(mix.tolerated_rejections) >= 1:
        return float("inf"), limits
    if not servers or any(
        limit + mix.buffer == 0 for limit, target in zip(limits, mix.tolerated_rejections, strict=True) if target < 1
    ):
        return 0.0, limits
    if not has_free_limits:
        return _find_max_load_for_limits(mix, limits, 0.0), limits
    carried_share = sum(
        share * max(0.0, 1 - target) for share, target in zip(mix.loads, mix.tolerated_rejections, strict=True)
    )
    if not carried_share:  # only classes without load have targets, and one server reserved for them stays free
        return float("inf"), [servers if target < 1 else 0 for target in mix.tolerated_rejections]
    low = 0.0
    high = min(servers / carried_share, MAX_FINITE_LOAD)
    min_limits = None
    while True:
        # The current limits are often already optimal. Otherwise bisection keeps the iterations few.
        low = _find_max_load_for_limits(mix, limits, low)
        if low >= MAX_FINITE_LOAD / 2:
            return float("inf"), limits
        if (candidate := scale_loads(mix, low * (1 + 10 * PRECISION)).find_min_limits(servers, min_limits)) is None:
            return low, scale_loads(mix, low).maximize_untargeted_limits(limits)
        min_limits = candidate
        middle = (low + high) / 2
        if middle > low and (candidate := scale_loads(mix, middle).find_min_limits(servers, min_limits)) is not None:
            min_limits = candidate
            low = middle
        else:
            high = middle
        limits = shift_limits(min_limits, servers)


def scale_loads(mix: TrunkReservationSearch, load: float) -> TrunkReservationSearch:
    """Return `mix`, whose loads sum to 1, with the total `load`."""
    return TrunkReservationSearch([share * load for share in mix.loads], mix.tolerated_rejections, mix.buffer)


def _find_max_load_for_limits(mix: TrunkReservationSearch, limits: Limits, low: float) -> float:
    """Return the maximum load under fixed `limits`, which meet the targets at the load `low`."""

    def has_violation(load: float) -> bool:
        return bool(scale_loads(mix, load).find_violations(limits))

    high = max(2 * low, 1.0 + max(limits))
    while not has_violation(high):
        if high > MAX_FINITE_LOAD:
            return float("inf")
        low = high
        high *= 4
    while high - low > PRECISION * low and high > MIN_LOAD:
        middle = (low + high) / 2
        if has_violation(middle):
            high = middle
        else:
            low = middle
    return low
