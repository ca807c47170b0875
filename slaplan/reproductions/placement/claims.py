"""The claims of the paper's abstract, evaluation and conclusion, with the ablations that test each difference."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from slaplan.reproductions.placement import explanations
from slaplan.reproductions.placement.experiments import LEVELS, Samples, divide_samples
from slaplan.reproductions.placement.hypotheses import (
    ALL_LEVELS,
    DOWN,
    UP,
    Assessor,
    Hypothesis,
    HypothesisGroup,
    Statistic,
    expect_all,
    expect_direction,
    expect_effect,
    expect_leader,
    expect_level,
    expect_no_effect,
    select_excess,
    select_growth,
    select_increase,
    select_metric,
    select_peak,
    select_ratio,
    select_saving,
)
from slaplan.reproductions.placement.measurement import ALGORITHMS, BEST_FIT, DYNAMIC, RESCHEDULE, RESERVE, STRATEGIES
from slaplan.reproductions.placement.table_3 import list_table_claims
from slaplan.reproductions.verdicts import NEGLIGIBLE_EFFECT, Sign, mark_untestable

PROPOSED = (RESERVE, RESCHEDULE)
FIXED_20 = "fixed 20%"

COST = "cost"
VMS = "vms"
VIOLATIONS = "violation_share"
RESPONSE = "response_seconds"
QUALITY = "quality_improvement_seconds"

VERY_LOW = slice(1)
FROM_LOW = slice(1, None)
FROM_HIGH = slice(3, None)
VERY_HIGH = slice(4, None)


def list_hypothesis_groups() -> list[HypothesisGroup]:
    """Return all claims, in the paper's order."""
    figure_claims = {
        6: _list_strategy_claims(),
        7: _list_arrival_claims(),
        8: _list_upgrade_claims(),
        9: _list_credit_claims(),
        10: _list_initiation_claims(),
        11: _list_penalty_claims(),
        12: _list_overclaim_claims(),
        13: _list_underclaim_claims(),
    }
    return [
        HypothesisGroup("Abstract, §6", tuple(range(7, 14)), list(_list_overall_claims())),
        *(HypothesisGroup(f"Fig. {number}", (number,), list(claims)) for number, claims in figure_claims.items()),
        *(HypothesisGroup("Table 3", (number,), [claim]) for number, claim in list_table_claims()),
    ]


def _expect_each(algorithms: Sequence[str], create_assessor: Callable[[str], Assessor]) -> Assessor:
    return expect_all({algorithm: create_assessor(algorithm) for algorithm in algorithms})


def _expect_rank(
    metric: str, leader: str, sign: Sign, among: Sequence[str] = ALGORITHMS, levels: slice = ALL_LEVELS
) -> Assessor:
    return expect_leader({name: select_metric(metric, name) for name in among}, leader, sign, levels)


def _expect_trend(metric: str, algorithms: Sequence[str], sign: Sign) -> Assessor:
    if metric == QUALITY:  # It can be zero or negative, so its change is in seconds.
        return _expect_each(algorithms, lambda name: expect_direction(select_increase(metric, name), sign, 0, ".1f"))
    return _expect_each(algorithms, lambda name: expect_direction(select_growth(metric, name), sign))


def _list_overall_claims() -> Iterator[Hypothesis]:
    assess = expect_effect(select_peak(select_saving(COST, *PROPOSED)), 0.54)
    yield Hypothesis("The proposed algorithms cost less than BestFit", "up to 54%", assess, is_headline=True)
    assess = expect_effect(select_peak(select_saving(VIOLATIONS, *PROPOSED)), 0.45)
    yield Hypothesis(
        "They have fewer violations", "up to 45%", assess, remark=explanations.ABSTRACT_REMARK, is_headline=True
    )
    yield Hypothesis("The lowest cost on average", RESCHEDULE, _expect_rank(COST, RESCHEDULE, DOWN), is_headline=True)
    yield Hypothesis("The fewest violations on average", RESCHEDULE, _expect_rank(VIOLATIONS, RESCHEDULE, DOWN))
    assess = _expect_rank(QUALITY, RESERVE, UP, PROPOSED)
    yield Hypothesis("The larger service quality improvement on average", RESERVE, assess, [explanations.PRINTED_SIGN])
    assess = _expect_each(
        PROPOSED, lambda name: expect_direction(select_metric("seconds_within_sla", name), UP, 0, ".1f")
    )
    yield Hypothesis(
        "Both respond faster than the SLA asks, in seconds", "above 0", assess, contradiction=explanations.LAUNCHES
    )


def _list_strategy_claims() -> Iterator[Hypothesis]:
    for statement, metric, leader, sign, levels in (
        ("Above very low credit, the cheapest strategy", COST, FIXED_20, DOWN, FROM_LOW),
        ("Above very low credit, the fewest VMs", VMS, FIXED_20, DOWN, FROM_LOW),
        ("Above very low credit, the slowest response", RESPONSE, FIXED_20, UP, FROM_LOW),
        ("At high credit, the fastest response", RESPONSE, DYNAMIC, DOWN, FROM_HIGH),
        ("At high credit, the most expensive strategy", COST, DYNAMIC, UP, FROM_HIGH),
        ("At high credit, the most VMs", VMS, DYNAMIC, UP, FROM_HIGH),
        ("At very low credit, the cheapest strategy", COST, DYNAMIC, DOWN, VERY_LOW),
        ("At very low credit, the fewest violations", VIOLATIONS, DYNAMIC, DOWN, VERY_LOW),
    ):
        assess = _expect_rank(metric, leader, sign, STRATEGIES, levels)
        yield Hypothesis(
            statement, leader, assess, readings=[explanations.FULL_RESERVATION, explanations.SHARE_OF_ACCOUNTS]
        )
    metrics = {"cost": COST, "VMs": VMS, "violations": VIOLATIONS}
    assess = expect_all({name: _expect_rank(metric, DYNAMIC, DOWN, STRATEGIES) for name, metric in metrics.items()})
    yield Hypothesis("In general, the best strategy (§6)", DYNAMIC, assess, contradiction=explanations.BEST_STRATEGY)
    assess = expect_effect(select_excess(COST, DYNAMIC, FIXED_20, FROM_LOW), 0.2)
    yield Hypothesis(
        "Dynamic costs more than fixed 20%",
        "about 20%",
        assess,
        [explanations.LARGE_GROWTH],
        remark=explanations.SMALL_EFFECT_REMARK,
    )
    assess = expect_effect(select_excess(RESPONSE, FIXED_20, DYNAMIC, FROM_LOW), 0.6)
    yield Hypothesis(
        "Fixed 20% responds more slowly than dynamic",
        "about 60%",
        assess,
        [explanations.LARGE_GROWTH],
        remark=explanations.SMALL_EFFECT_REMARK,
    )
    untestable = mark_untestable("The paper gives no range or result for the variation of service types.")
    statement = "Over service types, dynamic reservation serves best and fixed reservation costs least"
    yield Hypothesis(statement, "yes", lambda samples: untestable)


def _select_bound_distance_ratio(algorithm: str) -> Statistic:
    def compute_ratio(samples: Samples) -> np.ndarray:
        bound = samples.get_values("paper_bound", algorithm)
        distance, reference = ((samples.get_values(COST, name) - bound).sum(axis=1) for name in (algorithm, RESCHEDULE))
        return divide_samples(distance, reference)[:, None]

    return compute_ratio


def _list_arrival_claims() -> Iterator[Hypothesis]:
    for statement, metric, saving in (
        ("BFReschedReq costs less than BestFit", COST, 0.5),
        ("BFReschedReq has fewer violations", VIOLATIONS, 0.6),
        ("BFReschedReq starts fewer VMs", VMS, 0.5),
    ):
        assess = expect_effect(select_saving(metric, RESCHEDULE), saving)
        yield Hypothesis(
            statement, f"about {saving:.0%}", assess, readings=[explanations.MIXED_EDITIONS], is_headline=True
        )
    for statement, metric in (
        ("The lowest cost", COST),
        ("The fewest VMs", VMS),
        ("The fewest violations", VIOLATIONS),
    ):
        yield Hypothesis(statement, RESCHEDULE, _expect_rank(metric, RESCHEDULE, DOWN))
    for algorithm, ratio in ((RESERVE, 18), (BEST_FIT, 13)):
        assess = expect_effect(_select_bound_distance_ratio(algorithm), ratio, 1, ".2f")
        statement = f"BFReschedReq is closer to the lower bound than {algorithm}"
        yield Hypothesis(
            statement,
            f"{ratio} times",
            assess,
            [explanations.SIMULTANEOUS_DEPARTURES],
            remark=explanations.BOUND_REMARK,
        )
    assess = _expect_rank(VIOLATIONS, RESERVE, UP, levels=VERY_HIGH)
    yield Hypothesis("At a very high rate, the most violations", RESERVE, assess)
    assess = expect_direction(select_excess(COST, RESERVE, levels=VERY_HIGH), DOWN)
    yield Hypothesis("At a very high rate, BFResvResource's cost against BestFit's", "lower", assess)
    assess = _expect_rank(QUALITY, RESCHEDULE, DOWN)
    yield Hypothesis("The least service quality improvement", RESCHEDULE, assess, [explanations.PRINTED_SIGN])


def _list_upgrade_claims() -> Iterator[Hypothesis]:
    yield Hypothesis(
        "With more upgrades, the cost",
        "rises",
        _expect_trend(COST, [BEST_FIT], UP),
        readings=[explanations.CONSTANT_CUSTOMERS],
    )
    assess = expect_no_effect(select_growth(VMS, BEST_FIT))
    yield Hypothesis(
        "With more upgrades, BestFit's VMs", "stay similar", assess, readings=[explanations.CONSTANT_CUSTOMERS]
    )
    yield Hypothesis(
        "With more upgrades, the proposed algorithms' cost",
        "falls",
        _expect_trend(COST, PROPOSED, DOWN),
        readings=[explanations.CONSTANT_CUSTOMERS],
    )
    yield Hypothesis(
        "With more upgrades, their VMs",
        "fall",
        _expect_trend(VMS, PROPOSED, DOWN),
        readings=[explanations.CONSTANT_CUSTOMERS],
    )
    assess = _expect_trend(VIOLATIONS, ALGORITHMS, UP)
    yield Hypothesis("With more upgrades, the share of violations", "rises", assess, [explanations.NO_RENT_LIMIT])
    assess = _expect_each(
        PROPOSED, lambda name: expect_direction(select_peak(select_excess(COST, name)), DOWN, NEGLIGIBLE_EFFECT)
    )
    yield Hypothesis("At worst, the proposed algorithms' cost against BestFit's", "similar", assess)
    assess = _expect_rank(COST, RESERVE, DOWN, PROPOSED, VERY_LOW)
    yield Hypothesis(
        "With very few upgrades, the cheaper of the two",
        RESERVE,
        assess,
        [explanations.NO_RENT_LIMIT],
        remark=explanations.LARGE_VM_REMARK,
    )
    assess = _expect_rank(COST, RESCHEDULE, DOWN, PROPOSED, FROM_LOW)
    yield Hypothesis("With more upgrades, the cheaper of the two", RESCHEDULE, assess)
    assess = expect_direction(select_saving(COST, RESCHEDULE), UP, 0.27)
    yield Hypothesis("BFReschedReq costs less than BestFit", "over 27%", assess)
    assess = expect_effect(select_ratio(VMS, RESCHEDULE), 0.3, 1)
    yield Hypothesis("BFReschedReq's VMs, as a share of BestFit's", "about 30%", assess)
    assess = expect_level(select_metric(VIOLATIONS, RESCHEDULE), 0.01)
    yield Hypothesis(
        "BFReschedReq's share of violations",
        "about 1%",
        assess,
        readings=[explanations.NO_RENT_LIMIT],
        contradiction=explanations.LAUNCHES,
    )
    assess = expect_direction(select_excess(VIOLATIONS, RESCHEDULE, RESERVE, FROM_LOW), UP)
    statement = "From low upwards, BFReschedReq's violations against BFResvResource's"
    yield Hypothesis(statement, "more", assess, contradiction=explanations.PRODUCT_UPGRADES)
    assess = expect_effect(select_ratio(RESPONSE, RESERVE, RESCHEDULE), 0.5, 1)
    yield Hypothesis(
        "BFResvResource's response time, as a share of BFReschedReq's",
        "about 50%",
        assess,
        [explanations.NO_RENT_LIMIT],
        remark=explanations.RESPONSE_REMARK,
    )


def _state_no_effect(cause: str) -> Hypothesis:
    return Hypothesis(
        f"With {cause}, BestFit's cost", "stays the same", expect_no_effect(select_growth(COST, BEST_FIT))
    )


def _list_credit_claims() -> Iterator[Hypothesis]:
    yield _state_no_effect("more credit")
    assess = _expect_each(PROPOSED, lambda name: expect_direction(select_excess(COST, name), DOWN))
    yield Hypothesis("The proposed algorithms' cost against BestFit's", "lower", assess)
    assess = _expect_each(PROPOSED, lambda name: expect_effect(select_peak(select_saving(VMS, name)), 0.12))
    yield Hypothesis("They start fewer VMs", "up to 12%", assess, contradiction=explanations.VM_SAVINGS)
    assess = _expect_each(PROPOSED, lambda name: expect_effect(select_peak(select_saving(VIOLATIONS, name)), 0.06))
    yield Hypothesis("They have fewer violations", "up to 6%", assess, readings=[explanations.NO_INITIAL_CREDIT])
    assess = _expect_trend(QUALITY, PROPOSED, DOWN)
    yield Hypothesis(
        "With more credit, their service quality improvement (s)", "falls", assess, [explanations.PRINTED_SIGN]
    )


def _list_initiation_claims() -> Iterator[Hypothesis]:
    assess = _expect_each(ALGORITHMS, lambda name: expect_effect(select_growth(COST, name), 0.5))
    yield Hypothesis(
        "From very short to very long, each cost grows",
        "by about 50% (1.5 times)",
        assess,
        [explanations.LONG_CONTRACTS],
        remark=explanations.GROWTH_REMARK,
    )
    assess = expect_leader({name: select_increase(COST, name, -2) for name in ALGORITHMS}, BEST_FIT, UP)
    yield Hypothesis("From long to very long, the cost that grows most", BEST_FIT, assess)
    assess = _expect_trend(QUALITY, PROPOSED, DOWN)
    yield Hypothesis(
        "With longer boots, the service quality improvement (s)", "falls", assess, [explanations.PRINTED_SIGN]
    )


def _list_penalty_claims() -> Iterator[Hypothesis]:
    yield Hypothesis("With a higher rate, the cost", "rises", _expect_trend(COST, [BEST_FIT, RESERVE], UP))
    assess = _expect_trend(VIOLATIONS, [BEST_FIT, RESERVE], UP)
    yield Hypothesis("With a higher rate, the violations", "rise", assess, contradiction=explanations.UNREAD_RATE)
    yield Hypothesis("With a higher rate, the penalties", "rise", _expect_trend("penalty", [RESCHEDULE], UP))
    yield Hypothesis("The lowest cost", RESCHEDULE, _expect_rank(COST, RESCHEDULE, DOWN))
    assess = expect_direction(select_peak(select_metric(VIOLATIONS, RESCHEDULE)), DOWN, 0.01)
    yield Hypothesis("BFReschedReq's share of violations", "under 1%", assess, contradiction=explanations.LAUNCHES)
    assess = expect_direction(select_growth(VMS, RESERVE, LEVELS.index("medium")), DOWN)
    yield Hypothesis(
        "From a medium to a very high rate, BFResvResource's VMs",
        "fall",
        assess,
        contradiction=explanations.UNREAD_RATE,
    )


def _expect_peak_cost_growth(paper: float) -> Assessor:
    return _expect_each(
        PROPOSED, lambda name: expect_effect(select_peak(select_growth(COST, name, 0, FROM_LOW)), paper)
    )


def _list_overclaim_claims() -> Iterator[Hypothesis]:
    yield Hypothesis(
        "Over-claims raise the proposed algorithms' cost",
        "up to 10%",
        _expect_peak_cost_growth(0.1),
        [explanations.LARGE_GROWTH],
        remark=explanations.CLAIM_ERROR_REMARK,
    )
    yield Hypothesis("With over-claims, their VMs", "rise", _expect_trend(VMS, PROPOSED, UP))
    yield Hypothesis(
        "With over-claims, their violations",
        "fall",
        _expect_trend(VIOLATIONS, PROPOSED, DOWN),
        [explanations.LARGE_GROWTH],
    )
    yield _state_no_effect("over-claims")


def _list_underclaim_claims() -> Iterator[Hypothesis]:
    yield Hypothesis(
        "Under-claims raise the proposed algorithms' cost",
        "up to 2%",
        _expect_peak_cost_growth(0.02),
        [explanations.LARGE_GROWTH],
        remark=explanations.CLAIM_ERROR_REMARK,
    )
    yield Hypothesis(
        "With under-claims, their violations",
        "rise",
        _expect_trend(VIOLATIONS, PROPOSED, UP),
        [explanations.LARGE_GROWTH],
    )
    yield _state_no_effect("under-claims")
