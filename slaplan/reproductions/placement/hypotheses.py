"""The form in which the paper's claims are stated here, and their assessment under each reading and ablation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from slaplan.reproductions import verdicts
from slaplan.reproductions.claims import Claim
from slaplan.reproductions.placement.assumptions import Assumptions
from slaplan.reproductions.placement.experiments import ExperimentRunner, Samples, divide_samples
from slaplan.reproductions.placement.measurement import BEST_FIT
from slaplan.reproductions.verdicts import Assessment, Sign

Assessor: TypeAlias = Callable[[Samples], Assessment]
Statistic: TypeAlias = Callable[[Samples], np.ndarray]  # returns a (seeds, levels) array
Ablation: TypeAlias = Mapping[str, str | float]  # changes to `Assumptions`

UP: Sign = 1
DOWN: Sign = -1
ALL_LEVELS = slice(None)
# An ablation with one of these values departs from the paper, so it is never the cause of a difference. §2.2.2 and §4.2
# give first rents a limit. The text on Figs. 7 and 8 credits the faster algorithm with the better service quality.
DIAGNOSTIC_VALUES: Ablation = {"has_rent_limit": False, "service_quality": "equation"}


@dataclass(frozen=True)
class Hypothesis:
    """A claim before it is assessed. The fields that `Claim` also has mean the same."""

    statement: str
    paper_value: str
    assess: Assessor
    ablations: Sequence[Ablation] = ()  # tried in order, until one explains a difference
    readings: Sequence[Ablation] = ()  # shown whatever the verdict is
    contradiction: str = ""
    remark: str = ""
    is_headline: bool = False


@dataclass(frozen=True)
class HypothesisGroup:
    """The claims of one `source` in the paper, which are assessed on the runs of the same figures."""

    source: str
    figure_numbers: tuple[int, ...]
    hypotheses: Sequence[Hypothesis]


def assess_groups(runner: ExperimentRunner, groups: Sequence[HypothesisGroup]) -> list[Claim]:
    """Assess each hypothesis under the settings in force, under the other `boot_penalty`, and under its ablations."""

    @cache
    def get_samples(figure_numbers: tuple[int, ...], assumptions: Assumptions) -> Samples:
        return Samples(pd.concat([runner.run_experiment(number, assumptions) for number in figure_numbers]))

    return [
        _assess_hypothesis(runner, group.source, hypothesis, partial(get_samples, group.figure_numbers))
        for group in groups
        for hypothesis in group.hypotheses
    ]


def get_other_reading(assumptions: Assumptions) -> Ablation:
    """Return the change that selects the other reading of who waits for a boot."""
    return {"boot_penalty": "launcher" if assumptions.boot_penalty == "every-tenant" else "every-tenant"}


def _assess_hypothesis(
    runner: ExperimentRunner, source: str, hypothesis: Hypothesis, get_samples: Callable[[Assumptions], Samples]
) -> Claim:
    assumptions = runner.assumptions
    claim = Claim(
        source,
        hypothesis.statement,
        hypothesis.paper_value,
        hypothesis.assess(get_samples(assumptions)),
        contradiction=hypothesis.contradiction,
        remark=hypothesis.remark,
        is_headline=hypothesis.is_headline,
    )
    readings = [get_other_reading(assumptions), *hypothesis.readings]
    for index, ablation in enumerate([*readings, *hypothesis.ablations]):
        changes = dict(item for item in ablation.items() if item not in list(assumptions))
        ablated = assumptions.model_copy(update=changes)
        is_needed = index < len(readings) or claim.cause == "unexplained"
        if not changes or (runner.is_ablation(ablated) and (runner.setup.quick or not is_needed)):
            continue
        assessment = hypothesis.assess(get_samples(ablated))
        if index > 0 or claim.is_headline or assessment != claim.assessment:
            settings = ", ".join(f"{key}={value}".lower() for key, value in changes.items())
            claim = replace(claim, ablations={**claim.ablations, settings: assessment})
            if changes.items() & DIAGNOSTIC_VALUES.items():
                claim = replace(claim, diagnostic_settings=[*claim.diagnostic_settings, settings])
    return claim


def select_metric(metric: str, algorithm: str) -> Statistic:
    """Return the statistic of an algorithm's own values."""
    return lambda samples: samples.get_values(metric, algorithm)


def select_ratio(metric: str, algorithm: str, baseline: str = BEST_FIT) -> Statistic:
    """Return the statistic of an algorithm's values divided by those of `baseline`."""
    return lambda samples: samples.compute_ratio(metric, algorithm, baseline)


def select_excess(metric: str, algorithm: str, baseline: str = BEST_FIT, levels: slice = ALL_LEVELS) -> Statistic:
    """Return the statistic of the share by which an algorithm's values exceed those of `baseline`."""
    return lambda samples: samples.compute_ratio(metric, algorithm, baseline)[:, levels] - 1


def select_saving(metric: str, *algorithms: str) -> Statistic:
    """Return the statistic of the share that is saved against BestFit, with the algorithms' levels side by side."""
    return lambda samples: 1 - np.hstack([samples.compute_ratio(metric, algorithm) for algorithm in algorithms])


def select_growth(metric: str, algorithm: str, first_level: int = 0, levels: slice = slice(-1, None)) -> Statistic:
    """Return the statistic of the relative change from `first_level` to `levels`, by default to the last level."""

    def compute_growth(samples: Samples) -> np.ndarray:
        values = samples.get_values(metric, algorithm)
        return divide_samples(values[:, levels], values[:, [first_level]]) - 1

    return compute_growth


def select_increase(metric: str, algorithm: str, first_level: int = 0) -> Statistic:
    """Return the statistic of the absolute change from `first_level` to the last level."""
    return lambda samples: np.diff(samples.get_values(metric, algorithm)[:, [first_level, -1]])


def select_peak(statistic: Statistic) -> Statistic:
    """Return `statistic` at the level at which its mean is largest, for a claim of the form "up to"."""

    def compute_peak(samples: Samples) -> np.ndarray:
        values = statistic(samples)
        return values[:, [np.nan_to_num(values.mean(axis=0), nan=-np.inf).argmax()]]

    return compute_peak


def expect_direction(statistic: Statistic, sign: Sign, neutral: float = 0.0, format_spec: str = ".1%") -> Assessor:
    """Return the assessor of a claim that the mean over the levels is above or below `neutral`."""
    return lambda samples: verdicts.assess_direction(
        statistic(samples).mean(axis=1), sign, neutral=neutral, format_spec=format_spec
    )


def expect_effect(statistic: Statistic, paper: float, neutral: float = 0.0, format_spec: str = ".1%") -> Assessor:
    """Return the assessor of a claim that the mean over the levels is about `paper`."""
    return lambda samples: verdicts.assess_effect(
        statistic(samples).mean(axis=1), paper, neutral=neutral, format_spec=format_spec
    )


def expect_level(statistic: Statistic, paper: float) -> Assessor:
    """Return the assessor of a claim that a share without a direction is about `paper`."""
    return lambda samples: verdicts.assess_level(statistic(samples).mean(axis=1), paper, format_spec=".1%")


def expect_no_effect(statistic: Statistic) -> Assessor:
    """Return the assessor of a claim that a relative change is negligible."""
    return lambda samples: verdicts.assess_no_effect(statistic(samples).mean(axis=1))


def expect_leader(statistics: Mapping[str, Statistic], leader: str, sign: Sign, levels: slice = ALL_LEVELS) -> Assessor:
    """Return the assessor of a claim that `leader` has the highest (`sign` 1) or lowest mean over `levels`."""
    return lambda samples: verdicts.assess_ranking(
        {name: statistic(samples)[:, levels].mean(axis=1) for name, statistic in statistics.items()}, leader, sign
    )


def expect_all(assessors: Mapping[str, Assessor]) -> Assessor:
    """Return the assessor of a claim with several parts, all of which must hold."""
    return lambda samples: verdicts.combine_assessments({name: assess(samples) for name, assess in assessors.items()})
