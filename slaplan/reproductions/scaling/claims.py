"""The claims of the paper's §V, each with the ablations that test the cause of a difference."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.reproductions.claims import Claim
from slaplan.reproductions.scaling.experiments import (
    BASELINE,
    COST_MODEL,
    LOW_OVERHEAD,
    PERIODIC,
    SHORT_WINDOW,
    SPIKES,
    Runs,
)
from slaplan.reproductions.verdicts import Assessment, assess_direction, assess_effect, assess_level, mark_untestable

LOW_PEAK = "peak_load=12000"
LOW_SPIKE = "spike_load=16000"
COARSE_GRID = "planning_grid=decisions"
LONG_WINDOW = "window_seconds=180"
SWAPS = "allow_swaps=true"
CONSTANT_DROP = "drop_model=constant"
REACTIVE_BASELINE = "drop_model=constant baseline_forecast=current"
SLOW_START = "drop_model=constant peak_load=12000"
NO_PAYBACKS = "payback_share=0"  # departs from Table II, so it is never named as the cause of a difference
ABLATIONS = (
    LOW_PEAK,
    LOW_SPIKE,
    COARSE_GRID,
    LONG_WINDOW,
    SWAPS,
    CONSTANT_DROP,
    REACTIVE_BASELINE,
    SLOW_START,
    NO_PAYBACKS,
)
QUICK_ABLATIONS = (CONSTANT_DROP,)

DROP_REMARK = (
    "Where DROP decreases with the VM count, the baseline grows to the whole pool and has no reason to shrink."
)
PAYBACK_REMARK = (
    "Table II refunds the whole penalty on pub1-a, so a controller that reaches that VM alone never leaves it. "
    "The paper does not say why its controller keeps changing."
)
THROUGHPUT_CONTRADICTION = (
    "§V-A attributes the loss to transitions, while from 240 s the baseline runs most of the six VMs and the cost "
    "model runs two. By Table I, adding or removing a VM with at least three others serving costs at most 2,500 "
    "operations per second. That is less than one VM's throughput, since two handle 11,000 (§V-A) and throughput is "
    "linear (§III-A). So in the paper's model the baseline has the higher throughput then, even during transitions, "
    "and the time before 240 s holds only four of them."
)

Assessor = Callable[[Runs], Assessment]


@dataclass(frozen=True)
class ClaimDefinition:
    """A claim whose test can be applied to the runs of any assumptions."""

    source: str
    statement: str
    paper_value: str
    assess: Assessor
    ablations: Sequence[str] = ()
    contradiction: str = ""
    remark: str = ""
    is_headline: bool = False

    def build_claim(self, runs: Runs, ablation_runs: Mapping[str, Runs]) -> Claim:
        """Judge the claim on `runs`, and on those of its ablations that were run."""
        assessment = self.assess(runs)
        remark = self.remark if assessment.verdict != "holds" else ""
        ablations = {text: self.assess(ablation_runs[text]) for text in self.ablations if text in ablation_runs}
        return Claim(
            self.source,
            self.statement,
            self.paper_value,
            assessment,
            ablations,
            self.contradiction,
            remark,
            self.is_headline,
            diagnostic_settings=[NO_PAYBACKS],
        )


def list_definitions() -> list[ClaimDefinition]:
    """Return the claims that the experiments test, in the paper's order."""
    return [*_define_cost_model_claims(), *_define_transition_claims(), *_define_spike_claims()]


def list_untestable_claims() -> list[Claim]:
    """Return the claims about the paper's profile."""
    assessment = mark_untestable("It needs the paper's measurements of Elasticsearch, which are not published.")
    return [
        Claim("Fig. 2", "Throughput grows almost linearly with VMs and cores", "yes", assessment),
        Claim("§III-B", "An RBF kernel predicts DROP best", "yes", assessment),
    ]


def _define_cost_model_claims() -> Iterator[ClaimDefinition]:
    both_figures = "Figs. 4, 5"
    yield ClaimDefinition(
        both_figures, "SLA-cost minimization runs more VMs", "yes", _build_excess_test(PERIODIC, "mean_vms")
    )
    yield ClaimDefinition(
        both_figures,
        "The cost model runs fewer VMs for most of the time",
        "over 50%",
        lambda runs: assess_direction(_compute_fewer_vms_share(runs), 1, neutral=0.5),
    )
    yield ClaimDefinition(
        "Fig. 4",
        "SLA-cost minimization uses most of the 6 VMs from 240 s",
        "over 3",
        _build_threshold_test(PERIODIC, BASELINE, "steady_vms", 3),
        [CONSTANT_DROP],
    )
    yield ClaimDefinition(
        both_figures,
        "SLA-cost minimization makes more changes",
        "yes (13 against 4)",
        _build_excess_test(PERIODIC, "changes"),
        [CONSTANT_DROP],
        remark=DROP_REMARK,
        is_headline=True,
    )
    yield ClaimDefinition(
        "Fig. 4",
        "Changes of SLA-cost minimization",
        "13",
        _build_level_test(PERIODIC, BASELINE, "changes", 13),
        [CONSTANT_DROP],
        remark=DROP_REMARK,
    )
    yield ClaimDefinition(
        "Fig. 5",
        "Changes of the cost model",
        "4",
        _build_level_test(PERIODIC, COST_MODEL, "changes", 4),
        [LOW_PEAK, COARSE_GRID, LONG_WINDOW, SWAPS],
    )
    yield ClaimDefinition(
        "Fig. 5",
        "Mean VMs of the cost model from 240 s",
        "2",
        _build_level_test(PERIODIC, COST_MODEL, "steady_vms", 2),
        [LOW_PEAK, COARSE_GRID],
    )
    yield ClaimDefinition(
        "Fig. 5",
        "Public share of the cost model's last VMs",
        "100%",
        _build_level_test(PERIODIC, COST_MODEL, "final_public_share", 1, ".0%"),
    )
    yield ClaimDefinition(
        both_figures,
        "SLA-cost minimization makes its first change later (seconds)",
        "yes",
        _build_excess_test(PERIODIC, "first_change_seconds"),
        [SLOW_START, CONSTANT_DROP],
        remark="The baseline waits only if more VMs do not lower DROP, and the initial VMs handle the first window.",
    )
    yield ClaimDefinition(
        "§V-A",
        "SLA-cost minimization costs more",
        "yes",
        lambda runs: assess_direction(_compute_relative_excess(runs, PERIODIC, "cost"), 1),
        [LOW_PEAK],
    )
    yield ClaimDefinition(
        "§V-A",
        "Extra cost of SLA-cost minimization",
        "475%",
        lambda runs: assess_effect(_compute_relative_excess(runs, PERIODIC, "cost"), 4.75, format_spec=".0%"),
        [LOW_PEAK, REACTIVE_BASELINE],
        remark="The baseline pays for the whole pool at any load, while the cost model's cost grows with the peak.",
        is_headline=True,
    )
    yield ClaimDefinition(
        "§V-A",
        "SLA-cost minimization completes fewer operations",
        "41% fewer",
        lambda runs: assess_effect(
            -_compute_relative_excess(runs, PERIODIC, "operations_completed"), 0.41, format_spec=".0%"
        ),
        [LOW_PEAK, REACTIVE_BASELINE],
        contradiction=THROUGHPUT_CONTRADICTION,
        remark="A negative value means that the baseline completes more.",
        is_headline=True,
    )


def _define_transition_claims() -> Iterator[ClaimDefinition]:
    def assess_extra_changes(runs: Runs) -> Assessment:
        low, usual = (runs.get_samples(experiment, COST_MODEL, "changes") for experiment in (LOW_OVERHEAD, PERIODIC))
        return assess_direction(low - usual, 1, format_spec=".1f")

    def assess_short_window(runs: Runs) -> Assessment:
        short, usual = (runs.get_samples(PERIODIC, method, "cost") for method in (SHORT_WINDOW, COST_MODEL))
        return assess_direction(short / usual - 1, 1, format_spec=".0%")

    tests = [
        ("90% less overhead gives more changes", "yes (16 against 4)", assess_extra_changes),
        ("Changes with 90% less overhead", "16", _build_level_test(LOW_OVERHEAD, COST_MODEL, "changes", 16)),
        (
            "From 240 s it keeps releasing and acquiring a VM (reversals of direction)",
            "over 2",
            _build_threshold_test(LOW_OVERHEAD, COST_MODEL, "reversals", 2),
        ),
    ]
    for statement, paper_value, assess in tests:
        ablations = [LOW_PEAK, COARSE_GRID, LONG_WINDOW, SWAPS, NO_PAYBACKS]
        yield ClaimDefinition("Fig. 6", statement, paper_value, assess, ablations, remark=PAYBACK_REMARK)
    yield ClaimDefinition("§V-B", "A window shorter than a transition (10 s) costs more", "yes", assess_short_window)


def _define_spike_claims() -> Iterator[ClaimDefinition]:
    def assess_long_spike(runs: Runs) -> Assessment:
        during = runs.get_samples(SPIKES, COST_MODEL, "vms_in_long_spike")
        before = runs.get_samples(SPIKES, COST_MODEL, "vms_before_long_spike")
        return assess_direction(during - before, 1, format_spec=".1f")

    def assess_short_spike(runs: Runs) -> Assessment:
        ignored = 1 - runs.get_samples(SPIKES, COST_MODEL, "adds_for_short_spike")
        return assess_direction(ignored, 1, neutral=0.5, format_spec=".0%")

    yield ClaimDefinition(
        "Fig. 7", "The cost model adds VMs for the long spike", "yes", assess_long_spike, [LONG_WINDOW]
    )
    yield ClaimDefinition(
        "Fig. 7", "The cost model ignores the short spike (share of seeds)", "yes", assess_short_spike, is_headline=True
    )
    yield ClaimDefinition(
        "Fig. 7",
        "SLA-cost minimization adds VMs for the short spike (share of seeds)",
        "yes",
        _build_threshold_test(SPIKES, BASELINE, "adds_for_short_spike", 0.5, ".0%"),
        [REACTIVE_BASELINE, CONSTANT_DROP],
        remark=f"{DROP_REMARK} A baseline that sees its window also knows that a VM would be ready too late.",
        is_headline=True,
    )
    yield ClaimDefinition(
        "Fig. 7",
        "VMs of SLA-cost minimization as the long spike ends",
        "5",
        _build_level_test(SPIKES, BASELINE, "vms_at_long_spike_end", 5),
        [CONSTANT_DROP],
    )
    yield ClaimDefinition(
        "Fig. 7",
        "SLA-cost minimization keeps more VMs after the long spike",
        "yes",
        _build_excess_test(SPIKES, "vms_between_spikes"),
        [CONSTANT_DROP],
    )
    yield ClaimDefinition(
        "Fig. 7",
        "SLA-cost minimization thrashes on spikes: it makes more changes",
        "yes",
        _build_excess_test(SPIKES, "changes"),
        [REACTIVE_BASELINE, CONSTANT_DROP],
        remark=DROP_REMARK,
    )
    yield ClaimDefinition(
        "§V-C",
        "SLA-cost minimization costs more on spikes",
        "yes",
        lambda runs: assess_direction(_compute_relative_excess(runs, SPIKES, "cost"), 1),
    )
    yield ClaimDefinition(
        "§V-C",
        "Extra cost of SLA-cost minimization on spikes",
        "92%",
        lambda runs: assess_effect(_compute_relative_excess(runs, SPIKES, "cost"), 0.92, format_spec=".0%"),
        [LOW_SPIKE, REACTIVE_BASELINE],
        remark="The cost model pays penalties while it adds one VM per decision. One added VM handles 16,000.",
        is_headline=True,
    )


def _build_excess_test(experiment: str, measurement: str) -> Assessor:
    """Return the test that the baseline's `measurement` minus the cost model's is positive."""

    def assess_excess(runs: Runs) -> Assessment:
        baseline, cost_model = (runs.get_samples(experiment, method, measurement) for method in (BASELINE, COST_MODEL))
        return assess_direction(baseline - cost_model, 1, format_spec=".1f")

    return assess_excess


def _build_level_test(
    experiment: str, method: str, measurement: str, paper_value: float, format_spec: str = ".1f"
) -> Assessor:
    return lambda runs: assess_level(
        runs.get_samples(experiment, method, measurement), paper_value, format_spec=format_spec
    )


def _build_threshold_test(
    experiment: str, method: str, measurement: str, threshold: float, format_spec: str = ".1f"
) -> Assessor:
    return lambda runs: assess_direction(
        runs.get_samples(experiment, method, measurement), 1, neutral=threshold, format_spec=format_spec
    )


def _compute_relative_excess(runs: Runs, experiment: str, measurement: str) -> Floats:
    baseline, cost_model = (runs.get_samples(experiment, method, measurement) for method in (BASELINE, COST_MODEL))
    return baseline / cost_model - 1


def _compute_fewer_vms_share(runs: Runs) -> Floats:
    return np.array(
        [
            np.mean(outcomes[PERIODIC, COST_MODEL].vms_by_second < outcomes[PERIODIC, BASELINE].vms_by_second)
            for outcomes in runs.outcomes
        ]
    )
