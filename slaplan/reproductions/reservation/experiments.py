"""The paper's four experiments. Every number is computed exactly, so none depends on a seed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.core.result import Result
from slaplan.methods.registry import MethodLike, get_method_name
from slaplan.methods.solving import solve
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation
from slaplan.problems.reservation.questions import fewest_servers, highest_rate, rejection, reservation_range
from slaplan.reproductions.reservation.assumptions import Assumptions

CLASS_NAMES = ("high", "low")
TARGETS = (0.005, 0.05)
HIGH_SHARES = (0.2, 0.4, 0.6, 0.8)  # the paper's q
FIG_4_SERVERS = 40_000
FIG_4_RATE = 41_200
FIG_4_MAX_RESERVE = 30
FIG_5_TOTAL_RATE = 300
FIG_5_HIGH_RATES = np.arange(0, FIG_5_TOTAL_RATE + 1, 10)
FIG_5_RESERVES = (1, 3, 5)
FIG_6_MIN_SERVERS = 100
MAX_SERVERS = 200  # in Figs. 6 to 8
TABLE_I = {0.6: (19, 63), 0.8: (13, 39, 119)}  # by q, the servers from which it advises reserving 2, 3 and 4
RATE_PRECISION = 1e-9  # relative; the exact rates are found by bisection
USER_RATE_BISECTIONS = 12
USER_RATE_FACTOR = 1.1  # no plan meets the targets at this rate per server, as at least 95% of it must be carried


def build_shares(high_share: ArrayLike) -> Floats:
    """Return the (..., 2) shares of both classes."""
    return np.stack([high_share, 1 - np.asarray(high_share)], axis=-1)


def build_reservations(reserved: ArrayLike) -> Ints:
    """Return the (..., 2) servers that are withheld from each class."""
    return np.stack([np.zeros_like(reserved), reserved], axis=-1)


def compute_rejections() -> pd.DataFrame:
    """Return Fig. 4: both rejection probabilities, by q and reserved servers."""
    index = pd.MultiIndex.from_product([HIGH_SHARES, range(FIG_4_MAX_RESERVE + 1)], names=["q", "reserved"])
    table = index.to_frame(index=False)
    limits = FIG_4_SERVERS - build_reservations(table["reserved"])
    table[list(CLASS_NAMES)] = rejection(FIG_4_RATE * build_shares(table["q"]), limits)
    return table


def find_reserve_range(high_share: float) -> tuple[int, int] | None:
    """Return the fewest and the most reserved servers that meet the targets in Fig. 4's system, if any do."""
    reserves = reservation_range(FIG_4_RATE * build_shares(high_share), TARGETS, FIG_4_SERVERS)
    return (int(reserves.fewest[1]), int(reserves.most[1])) if reserves.possible else None


def _build_fig_5_classes(assumptions: Assumptions) -> tuple[Ints, Floats]:
    """Return the (points, 2) arrival rates and targets. A target of 1 is no target."""
    rates = np.column_stack([FIG_5_HIGH_RATES, FIG_5_TOTAL_RATE - FIG_5_HIGH_RATES])
    return rates, np.where((rates > 0) | assumptions.idle_class_has_target, TARGETS, 1.0)


def compute_min_servers(assumptions: Assumptions) -> pd.DataFrame:
    """Return Fig. 5: the fewest servers under each reservation, by the high class's rate."""
    rates, targets = _build_fig_5_classes(assumptions)
    table = pd.DataFrame({"high_rate": FIG_5_HIGH_RATES})
    for reserved in (0, *FIG_5_RESERVES):
        table[f"reserved_{reserved}"] = fewest_servers(rates, targets, build_reservations(reserved)).servers
    pool_sizes = fewest_servers(rates[..., None], targets[..., None]).servers
    optimum = fewest_servers(rates, targets)
    return table.assign(
        separate_pools=pool_sizes.sum(axis=1, where=rates > 0),
        optimum=optimum.servers,
        best_reserved=optimum.reserved[:, 1],
    )


def compute_max_rates(high_share: float, server_counts: Sequence[int], assumptions: Assumptions) -> pd.DataFrame:
    """Return Figs. 6 to 8 for one q: the highest `rate`, and the `reserved` servers that attain it, by `servers`."""
    servers = np.array(server_counts)
    shares = build_shares(high_share)
    optimum = highest_rate(shares, TARGETS, servers)
    min_reserved = 1 if assumptions.require_reserve else 0
    reserved = np.maximum(optimum.reserved[:, 1], min_reserved)
    rate = optimum.rate.copy()
    # Beyond the best reserve the low class's target binds, so the smallest permitted reserve is the best.
    is_raised = reserved > optimum.reserved[:, 1]
    if is_raised.any():
        rate[is_raised] = highest_rate(shares, TARGETS, servers[is_raised], build_reservations(min_reserved)).rate
    if assumptions.rate_step:
        rate -= rate % assumptions.rate_step
        tied = reservation_range(rate[:, None] * shares, TARGETS, servers)
        reserved = (tied.fewest if assumptions.tie_break == "fewest" else tied.most)[:, 1]
        reserved = np.maximum(reserved, min_reserved).astype(np.int64)
    return pd.DataFrame({"q": high_share, "servers": servers, "rate": rate, "reserved": reserved})


def get_table_i_reserves(high_share: float, servers: ArrayLike) -> Ints:
    """Return the reserved servers that Table I advises for each number of `servers`."""
    return 1 + np.searchsorted(TABLE_I[high_share], np.asarray(servers), "right")


def find_reserve_thresholds(reserved_by_servers: pd.Series, count: int) -> list[float]:
    """Return the fewest servers at which the reserve is at least 2, 3 and so on, or NaN where it never is."""
    return [float(reserved_by_servers.index[reserved_by_servers >= reserve].min()) for reserve in range(2, 2 + count)]


def compute_distances(min_servers: pd.DataFrame, max_rates: pd.DataFrame) -> pd.DataFrame:
    """Return how far Fig. 5's reservations, and Table I's at the sizes in `max_rates`, are from the optimum."""
    sizes = min_servers.set_axis([f"high rate {rate}" for rate in min_servers["high_rate"]])
    servers = {f"{reserved} reserved": sizes[f"reserved_{reserved}"] for reserved in FIG_5_RESERVES}
    servers["best of 1, 3 and 5 reserved"] = pd.DataFrame(servers).min(axis=1)
    servers |= {"no reservation": sizes["reserved_0"], "separate pools": sizes["separate_pools"]}
    distances = {("Fig. 5", name): required / sizes["optimum"] - 1 for name, required in servers.items()}
    for high_share in TABLE_I:
        optimum = max_rates[max_rates["q"] == high_share]
        reservations = build_reservations(get_table_i_reserves(high_share, optimum["servers"]))
        advised_rate = highest_rate(build_shares(high_share), TARGETS, optimum["servers"], reservations).rate
        loss = (1 - advised_rate / optimum["rate"]).set_axis([f"{count} servers" for count in optimum["servers"]])
        distances["Table I", f"its reserve at q = {high_share}"] = loss.where(loss > 10 * RATE_PRECISION, 0.0)
    return pd.DataFrame(
        {
            "experiment": experiment,
            "method": method,
            "cases": len(shares),
            "optimal": int((shares == 0).sum()),
            "mean_distance_share": shares.mean(),
            "worst_distance_share": shares.max(),
            "worst_at": shares.idxmax(),
        }
        for (experiment, method), shares in distances.items()
    )


def _solve_two_classes(method: MethodLike, rates: ArrayLike, targets: ArrayLike, servers: int | None) -> Result[Plan]:
    classes = pd.DataFrame({"class": CLASS_NAMES, "arrival_rate": rates, "max_rejection": targets})
    return solve(Reservation(classes=classes, servers=servers), method, threads=1)


def compute_method_servers(method: MethodLike, assumptions: Assumptions) -> list[float]:
    """Return the servers of a user's method at each point of Fig. 5, or NaN where its plan misses a target."""
    points = zip(*_build_fig_5_classes(assumptions), strict=True)
    results = [_solve_two_classes(method, rates, targets, None) for rates, targets in points]
    if not any(result.valid for result in results):
        reason = " ".join(results[0].faults[:1] or results[0].notes[-1:])
        message = f"The method {get_method_name(method)!r} gave no valid plan at any point of Fig. 5: {reason}"
        raise InputError(Fault(message, key="method", remedy="Correct the method, or leave it out."))
    return [result.require_plan().servers if result.valid else np.nan for result in results]


def find_method_max_rate(method: MethodLike, high_share: float, servers: int) -> tuple[float, float]:
    """Bisect for the highest rate at which a user's method meets the targets, and return it with its reserve.

    Both are NaN if the method meets the targets at no rate that is tried.
    """
    low = 0.0
    high = USER_RATE_FACTOR * servers
    best = (np.nan, np.nan)
    for _ in range(USER_RATE_BISECTIONS):
        rate = (low + high) / 2
        result = _solve_two_classes(method, rate * build_shares(high_share), TARGETS, servers)
        if result.valid:
            low = rate
            best = (rate, result.require_plan().reserved["low"])
        else:
            high = rate
    return best
