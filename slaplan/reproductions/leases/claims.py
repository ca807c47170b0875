"""The paper's claims. It publishes no values, so each claim is the direction of a paired difference."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import pandas as pd

from slaplan.reproductions.claims import Claim
from slaplan.reproductions.leases import experiments
from slaplan.reproductions.leases.assumptions import Assumptions
from slaplan.reproductions.leases.experiments import Treatment, build_treatments
from slaplan.reproductions.verdicts import (
    Assessment,
    Sign,
    assess_direction,
    combine_assessments,
    format_estimate,
    mark_untestable,
)

Measurements: TypeAlias = Mapping[Treatment, pd.DataFrame]  # the rows of `run_treatments`, for all seeds


@dataclass(frozen=True)
class Comparison:
    """A claim that the `proposed` method has a higher (`sign` 1) or a lower (`sign` -1) `metric` than `baseline`."""

    source: str
    statement: str
    metric: str
    proposed: str
    baseline: str
    sign: Sign = -1
    covers_all_points: bool = True  # whether it is made for every point of a figure, or only for 100 leases
    ablated_settings: tuple[str, ...] = ()  # two-valued fields of `Assumptions`
    format_spec: str = ",.1f"
    remark: str = ""
    is_headline: bool = False

    def list_ablations(self, assumptions: Assumptions) -> dict[str, Assumptions]:
        """Return the assumptions with each ablated setting at its other value, by the `--set` text."""
        ablations = {}
        for name in self.ablated_settings:
            value = assumptions.model_dump()[name]
            other_value = not value if isinstance(value, bool) else {"available": "total", "total": "available"}[value]
            ablations[f"{name}={other_value}".lower()] = assumptions.model_copy(update={name: other_value})
        return ablations

    def get_treatments(self, assumptions: Assumptions) -> tuple[Treatment, Treatment]:
        """Return the proposed treatment and the baseline."""
        treatments = build_treatments(assumptions)
        return treatments[self.proposed], treatments[self.baseline]

    def get_samples(self, measurements: Measurements, treatment: Treatment) -> pd.DataFrame:
        """Return the (seeds, points) values of the metric."""
        return measurements[treatment].pivot(index="seed", columns="point", values=self.metric).astype(float)

    def assess_differences(self, measurements: Measurements, assumptions: Assumptions) -> Assessment:
        """Judge the paired differences, and show the means at the last point."""
        proposed, baseline = (
            self.get_samples(measurements, treatment) for treatment in self.get_treatments(assumptions)
        )
        last_point = proposed.columns[-1]
        differences = proposed - baseline
        points = differences.columns if self.covers_all_points else [last_point]
        parts = {str(point): assess_direction(differences[point], self.sign) for point in points}
        measured = (
            f"{proposed[last_point].mean():{self.format_spec}} against {baseline[last_point].mean():{self.format_spec}}"
            f" ({format_estimate(differences[last_point], self.format_spec)})"
        )
        if 0 < (agreeing_count := sum(part.verdict == "holds" for part in parts.values())) < len(parts):
            measured += f", as claimed at {agreeing_count} of {len(parts)} points"
        scope = "at every point of the figure" if self.covers_all_points else f"at {last_point} leases"
        test = f"The paired difference's 95% interval must lie {'above' if self.sign > 0 else 'below'} zero {scope}."
        return replace(combine_assessments(parts), measured=measured, test=test)

    def build_claim(self, measurements: Measurements, assumptions: Assumptions) -> Claim:
        """Return the claim with its assessment under `assumptions` and under each ablation."""
        return Claim(
            self.source,
            self.statement,
            "higher" if self.sign > 0 else "lower",
            self.assess_differences(measurements, assumptions),
            {
                text: self.assess_differences(measurements, other)
                for text, other in self.list_ablations(assumptions).items()
            },
            remark=self.remark,
            is_headline=self.is_headline,
        )


WITHOUT_SLA_READINGS = ("underprovision", "forward_without_sla")
COMPARISONS = (
    Comparison(
        "Fig. 3",
        "PBM sends more updates per second than ACTC",
        "update_rate",
        experiments.PBM,
        experiments.ACTC,
        sign=1,
        ablated_settings=("threshold_base",),
        format_spec=".4f",
        is_headline=True,
    ),
    Comparison(
        "Fig. 4",
        "PBM misses fewer updates per second than ACTC",
        "missed_update_rate",
        experiments.PBM,
        experiments.ACTC,
        ablated_settings=("threshold_base",),
        format_spec=".4f",
        is_headline=True,
    ),
    Comparison(
        "Fig. 5",
        "RPCA with SLA pays less wait penalty than gi-FIFO without",
        "wait",
        experiments.RPCA,
        experiments.GI_FIFO_WITHOUT_SLA,
        ablated_settings=WITHOUT_SLA_READINGS,
        remark="The two differ in both queue and negotiation, so the figure adds gi-FIFO with SLA.",
        is_headline=True,
    ),
    Comparison(
        "Fig. 6",
        "Negotiation lowers the memory penalty",
        "memory",
        experiments.RPCA,
        experiments.RPCA_WITHOUT_SLA,
        ablated_settings=(*WITHOUT_SLA_READINGS, "live_monitoring"),
        remark="With SLA, memory falls short only when an announcement is stale.",
    ),
    Comparison(
        "Fig. 7",
        "Negotiation lowers the CPU penalty",
        "cpu",
        experiments.RPCA,
        experiments.RPCA_WITHOUT_SLA,
        ablated_settings=WITHOUT_SLA_READINGS,
    ),
    Comparison(
        "Fig. 8",
        "Negotiation lowers the aggregate penalty",
        "penalty",
        experiments.RPCA,
        experiments.RPCA_WITHOUT_SLA,
        ablated_settings=WITHOUT_SLA_READINGS,
        is_headline=True,
    ),
    Comparison(
        "Fig. 9",
        "Load balancing shortens the makespan, in seconds",
        "makespan_seconds",
        experiments.BALANCED,
        experiments.UNBALANCED,
        covers_all_points=False,
        format_spec=",.0f",
        is_headline=True,
    ),
    Comparison(
        "§5.3, eq. 6",
        "The job success rate is higher than with conventional methods",
        "success_share",
        experiments.RPCA,
        experiments.CONVENTIONAL,
        sign=1,
        covers_all_points=False,
        ablated_settings=WITHOUT_SLA_READINGS,
        format_spec=".1%",
        remark=f"The paper names no baseline. Ours is {experiments.CONVENTIONAL}.",
    ),
    Comparison(
        "Abstract",
        "Load balancing raises utilisation",
        "utilisation",
        experiments.BALANCED,
        experiments.UNBALANCED,
        sign=1,
        covers_all_points=False,
        format_spec=".1%",
    ),
    Comparison(
        "§6",
        "The provider's profit improves: penalties plus lost payments are lower",
        "cost",
        experiments.RPCA,
        experiments.GI_FIFO_WITHOUT_SLA,
        covers_all_points=False,
        ablated_settings=WITHOUT_SLA_READINGS,
        remark="The baseline is that of Fig. 5. Payment that is conceded in counter-offers counts as lost.",
    ),
)
UNTESTABLE_CLAIMS = (
    Claim(
        "§6",
        "Customers pay less penalty too",
        "no figure",
        mark_untestable(
            "A customer's only penalty is for non-payment (§4.1.3), and the paper does not say how negotiation or "
            "scheduling changes who pays."
        ),
    ),
    Claim(
        "Figs. 3–9",
        "The sizes of the differences",
        "plotted only",
        mark_untestable("The paper gives neither its leases, nodes and penalties nor any of these values in its text."),
    ),
    Claim(
        "§6", "The agents' overhead is tolerable", "no figure", mark_untestable("The paper gives no measure or limit.")
    ),
)
