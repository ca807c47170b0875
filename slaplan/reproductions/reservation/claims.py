"""The claims of the paper's section IV. The values are exact, so no claim is inconclusive."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.reproductions.claims import Claim
from slaplan.reproductions.reservation.experiments import (
    FIG_4_MAX_RESERVE,
    FIG_4_SERVERS,
    FIG_5_RESERVES,
    TABLE_I,
    TARGETS,
    find_reserve_range,
    find_reserve_thresholds,
)
from slaplan.reproductions.verdicts import (
    Assessment,
    assess_direction,
    assess_level,
    assess_no_effect,
    combine_assessments,
)

MIN_R_SQUARED = 0.95  # of a curve that is "almost linear"
EQUALITY_TEST = "The numbers must be equal."


def build_rejection_claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield the claims about Fig. 4, from the table of `compute_rejections`."""
    high, low = (table.pivot(index="reserved", columns="q", values=name) for name in ("high", "low"))
    overall = high * high.columns + low * (1 - high.columns.to_numpy())
    universal_statements = {
        "Low priority is rejected more than high, and equally with nothing reserved": np.vstack(
            [(low == high).iloc[:1], (low > high).iloc[1:]]
        ),
        "Reserving more raises low priority's rejection and lowers high priority's": (
            (low.diff() > 0) & (high.diff() < 0)
        ).iloc[1:],
        "With a reserve, both rejections rise with q": ((low.diff(axis=1) > 0) & (high.diff(axis=1) > 0)).iloc[1:, 1:],
        "With a reserve, the overall rejection falls with q": (overall.diff(axis=1) < 0).iloc[1:, 1:],
    }
    for statement, outcomes in universal_statements.items():
        is_true = np.asarray(outcomes)
        measured = f"at {is_true.sum()} of {is_true.size} points"
        yield Claim("Fig. 4", statement, "always", _assess_condition(is_true, measured, "It must hold at every point."))

    def assess_min_reserve(high_share: float, expected: int) -> Assessment:
        reserve = int(high.index[high[high_share] <= TARGETS[0]].min())
        measured = f"{reserve} ({high[high_share][reserve]:.3%} rejected)"
        return _assess_condition(
            reserve == expected, measured, f"The fewest that reject at most 0.5% must be {expected}."
        )

    statement = "Reserved servers that the high target needs at q = "
    yield Claim("Fig. 4", f"{statement}0.8", "9", assess_min_reserve(0.8, 9))
    contradiction = (
        f"§III's formula, with §IV-B's parameters and no free choice, gives {high[0.6][4]:.3%} with 4 reserved "
        "servers, which meets the target of 0.5%."
    )
    remark = "The paper's conclusion, that no reserve meets both targets at this q, is tested separately."
    yield Claim("Fig. 4", f"{statement}0.6", "more than 4", assess_min_reserve(0.6, 5), {}, contradiction, remark)
    max_reserve = int((low[0.6] <= TARGETS[1]).sum()) - 1
    assessment = _assess_condition(
        max_reserve == 1, f"at most {max_reserve}", "The most that reject at most 5% must be 1."
    )
    yield Claim("Fig. 4", "Reserved servers that the low target allows at q = 0.6", "fewer than 2", assessment)
    for high_share, expected_range in {0.2: (2, 424), 0.4: (2, 6), 0.6: None, 0.8: None}.items():
        actual_range = find_reserve_range(high_share)
        assessment = _assess_condition(actual_range == expected_range, _format_range(actual_range), EQUALITY_TEST)
        statement = f"Reserved servers that meet both targets at q = {high_share}"
        yield Claim("Fig. 4", statement, _format_range(expected_range), assessment)
    is_tenfold = (10 * high <= low)[[0.2, 0.4]]
    assessment = _assess_condition(
        is_tenfold.any(),
        f"{_format_list(is_tenfold.idxmax())} of {FIG_4_SERVERS:,} servers",
        f"At most {FIG_4_MAX_RESERVE} reserved servers must do so in Fig. 4, at q = 0.2 and 0.4.",
    )
    statement = "A small reserve gives a minority a ten times lower rejection"
    yield Claim("§V", statement, "a small fraction", assessment, is_headline=True)


def build_sizing_claims(table: pd.DataFrame, ablated_tables: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
    """Yield the claims about Fig. 5, from the tables of `compute_min_servers`."""
    curves = _get_server_curves(table)
    ablated_curves = {text: _get_server_curves(ablated) for text, ablated in ablated_tables.items()}
    build_claim = partial(_build_claim, curves, ablated_curves, "Fig. 5")
    statement = "The servers grow almost linearly with the high-priority rate, except with 1 reserved"
    yield replace(build_claim(statement, "almost linear", _assess_linear_servers), is_headline=True)
    for high_rate, priority, expected in [(0, "low", 300), (300, "high", 330)]:
        statement = f"Servers needed if all 300 requests have {priority} priority"
        yield build_claim(statement, f"about {expected}", partial(_assess_endpoint, high_rate, expected))
    statement = "As the high-priority rate grows, 1, then 3, then 5 reserved need the fewest servers"
    yield build_claim(statement, "1, 3, 5", _assess_three_areas)
    servers = curves.loc[150].min()
    assessment = _assess_condition(servers == 312, str(servers), "The best of the three curves must give that number.")
    statement = "Servers for 150 high-priority and 150 low-priority requests"
    yield Claim("Fig. 5", statement, "312", assessment, is_headline=True)


def build_rate_claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield the claims about Fig. 6, from the rows of `compute_max_rates`."""
    rates = table.pivot(index="servers", columns="q", values="rate")
    slopes = np.polyfit(rates.index, rates, 1)[0]
    r_squared = min(_compute_r_squared(rates[high_share]) for high_share in rates)
    parts = {
        "slopes": _assess_approximation(slopes, 1, _format_list(slopes, ".3f")),
        "R²": _assess_condition(
            r_squared >= MIN_R_SQUARED, f"at least {r_squared:.5f}", f"R² must be at least {MIN_R_SQUARED}."
        ),
    }
    statement = "The highest rate is almost linear in the servers, with slope 1"
    yield Claim("Fig. 6", statement, "1", combine_assessments(parts), is_headline=True)
    gains = rates.loc[200] - rates.loc[150]
    assessment = _assess_approximation(np.asarray(gains), 50, _format_list(np.asarray(gains), ".1f"))
    yield Claim("Fig. 6", "Additional requests per time unit on 200 servers over 150", "50", assessment)


def build_reserve_claims(reserves: pd.DataFrame, ablated_reserves: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
    """Yield the claims about Figs. 7 and 8 and Table I, from the (servers, q) best reserves."""
    build_claim = partial(_build_claim, reserves, ablated_reserves)
    statement = "With more servers the best reserve is larger, and a smaller fraction"
    yield replace(build_claim("Figs. 7, 8", statement, "in general", _assess_reserve_growth), is_headline=True)
    statement = "Overlapping intervals: one more server can lower the best reserve"
    yield build_claim("Figs. 7, 8", statement, "it happens", _assess_overlap)
    claim = build_claim(
        "Fig. 7", "The best reserve on 19 and on 20 servers, at q = 0.6", "2, 1", _assess_overlap_example
    )
    yield replace(claim, remark="Where intervals overlap depends on the grid of rates, which the paper does not state.")
    yield build_claim("Figs. 7, 8", "A higher q needs a larger reserve", "larger", _assess_effect_of_share)
    statement = "From 150 to 200 servers the reserve need not change, at q = 0.6"
    yield build_claim("Fig. 7", statement, "3", _assess_constant_reserve)
    for high_share, thresholds in TABLE_I.items():
        statement = f"Servers from which to reserve {_format_list(range(2, 2 + len(thresholds)))}, at q = {high_share}"
        yield build_claim("Table I", statement, _format_list(thresholds), partial(_assess_table_i, high_share))


def _build_claim(
    table: pd.DataFrame,
    ablated_tables: Mapping[str, pd.DataFrame],
    source: str,
    statement: str,
    paper_value: str,
    assess: Callable[[pd.DataFrame], Assessment],
) -> Claim:
    ablations = {text: assess(ablated) for text, ablated in ablated_tables.items()}
    return Claim(source, statement, paper_value, assess(table), ablations)


def _get_server_curves(table: pd.DataFrame) -> pd.DataFrame:
    """Return the (high rates, reserves) fewest servers."""
    return table.set_index("high_rate")[[f"reserved_{n}" for n in FIG_5_RESERVES]].set_axis(FIG_5_RESERVES, axis=1)


def _assess_linear_servers(curves: pd.DataFrame) -> Assessment:
    r_squared = {reserved: _compute_r_squared(curves[reserved]) for reserved in FIG_5_RESERVES}
    worst_linear = min(r_squared[3], r_squared[5])
    return _assess_condition(
        [worst_linear >= MIN_R_SQUARED, r_squared[1] < worst_linear],
        f"R² {_format_list(r_squared.values(), '.3f')} with 1, 3, 5 reserved",
        f"R² must be at least {MIN_R_SQUARED} with 3 and 5 reserved, and lowest with 1.",
    )


def _assess_endpoint(high_rate: int, expected: int, curves: pd.DataFrame) -> Assessment:
    servers = np.asarray(curves.loc[high_rate])
    return _assess_approximation(servers, expected, f"{_format_list(servers)} with 1, 3, 5 reserved")


def _assess_three_areas(curves: pd.DataFrame) -> Assessment:
    is_best = curves.eq(curves.min(axis=1), axis=0)
    areas = {n: curves.index[is_best[n] & (is_best.sum(axis=1) == 1)].tolist() for n in FIG_5_RESERVES}
    rates_in_order = [rate for rates in areas.values() for rate in rates]
    return _assess_condition(
        [all(areas.values()), rates_in_order == sorted(rates_in_order)],
        "; ".join(f"{n} at {_format_range((rates[0], rates[-1]) if rates else None)}" for n, rates in areas.items()),
        "Each must be the only best at some rates, and those rates must come in that order.",
    )


def _assess_reserve_growth(reserves: pd.DataFrame) -> Assessment:
    sampled = reserves.loc[[10, 50, 100, 200]]
    fractions = sampled.div(sampled.index, axis=0)
    is_monotonic = ((sampled.diff() >= 0) & (fractions.diff() < 0)).iloc[1:]
    return _assess_condition(
        np.vstack([is_monotonic, sampled.iloc[-1] > sampled.iloc[0]]),
        "; ".join(f"{_format_list(sampled[high_share])} at q = {high_share}" for high_share in sampled),
        "Over 10, 50, 100 and 200 servers the reserve must grow and never fall, and its fraction must always fall.",
    )


def _assess_overlap(reserves: pd.DataFrame) -> Assessment:
    decrease_count = int((reserves.diff() < 0).to_numpy().sum())
    return _assess_condition(decrease_count > 0, f"{decrease_count} times", "It must happen within 200 servers.")


def _assess_overlap_example(reserves: pd.DataFrame) -> Assessment:
    pair = reserves[0.6].loc[[19, 20]].tolist()
    return _assess_condition(pair == [2, 1], _format_list(pair), EQUALITY_TEST)


def _assess_effect_of_share(reserves: pd.DataFrame) -> Assessment:
    larger_count = int((reserves[0.8] > reserves[0.6]).sum())
    smaller_count = int((reserves[0.8] < reserves[0.6]).sum())
    return _assess_condition(
        [larger_count > 0, smaller_count == 0],
        f"larger at {larger_count} of {len(reserves)} sizes, smaller at {smaller_count}",
        "The reserve at q = 0.8 must sometimes be above that at q = 0.6, and never below.",
    )


def _assess_constant_reserve(reserves: pd.DataFrame) -> Assessment:
    values = sorted(set(reserves[0.6].loc[150:200]))
    return _assess_condition(len(values) == 1, _format_list(values), "One reserve must be best at all those sizes.")


def _assess_table_i(high_share: float, reserves: pd.DataFrame) -> Assessment:
    thresholds = find_reserve_thresholds(reserves[high_share], len(TABLE_I[high_share]))
    parts = {
        str(expected): assess_level(actual, expected)
        for actual, expected in zip(thresholds, TABLE_I[high_share], strict=True)
    }
    return replace(combine_assessments(parts), measured=_format_list(thresholds, ".0f"))


def _assess_condition(outcomes: ArrayLike, measured: str, test: str) -> Assessment:
    """Judge an exact statement, which holds if fewer than one of the Boolean `outcomes` is false."""
    violation_count = np.count_nonzero(~np.asarray(outcomes))
    return replace(assess_direction(violation_count, -1, neutral=1), measured=measured, test=test)


def _assess_approximation(values: Iterable[float], expected: float, measured: str) -> Assessment:
    """Judge that each of `values` is approximately `expected`, so that its relative difference is negligible."""
    parts = {str(index): assess_no_effect(value / expected - 1) for index, value in enumerate(values)}
    assessment = combine_assessments(parts)
    return replace(assessment, measured=measured, test=f"Each relative difference is tested. {assessment.test}")


def _compute_r_squared(curve: pd.Series) -> float:
    return float(np.corrcoef(curve.index, curve)[0, 1] ** 2)


def _format_list(values: Iterable[float], format_spec: str = "") -> str:
    return ", ".join(format(value, format_spec) for value in values)


def _format_range(limits: tuple[int, int] | None) -> str:
    return "none" if limits is None else " to ".join(map(str, dict.fromkeys(limits)))
