"""The reproduction of Kohne et al. (2017): Table 2's strategy combinations in Table 1's federation."""

import pandas as pd

from slaplan.core.formatting import format_count
from slaplan.core.settings import validate_settings
from slaplan.problems.federation.generators import PAPER_VMS, TICKS_PER_DAY
from slaplan.reproductions.claims import Findings, PaperTable
from slaplan.reproductions.federation import claims, experiments, figures
from slaplan.reproductions.federation.assumptions import Assumptions, build_table_1, read_bitbrains
from slaplan.reproductions.federation.experiments import BASELINE, COMBINATIONS, LEVELS, WITHOUT_LSLT, Reading
from slaplan.reproductions.setup import Setup

CITATION = (
    'A. Kohne, M. Krüger, M. Pfahlberg, O. Spinczyk and L. Nagel, "Financial Evaluation of SLA-based VM Scheduling '
    'Strategies for Cloud Federations", CrossCloud 2017.'
)
DISTANCE_NOTE = (
    f"The cost of the whole federation, as a mean over the runs. In the small ones ({experiments.SMALL_VM_COUNT} VMs, "
    f"{experiments.SMALL_TICKS} ticks, power priced) all providers use the combination, and the optimum knows the "
    "future. Runs without a proven optimum show their gap to a bound instead."
)
TRIAL_VM_COUNT = 30  # of the instance on which a user's method is tested before the experiments
TRIAL_TICKS = 12


def reproduce(setup: Setup) -> Findings:
    """Run the paper's simulations under the settings in force and under each ablation, and judge its claims."""
    assumptions = setup.resolve_assumptions(Assumptions)
    for label, method in setup.methods.items():
        trial_problem = build_table_1(assumptions, setup.seed, TRIAL_VM_COUNT, TRIAL_TICKS, None)
        experiments.run_user_method(trial_problem, label, method)
    trace = read_bitbrains(setup.data) if setup.data else None
    seed_count = 2 if setup.quick else 8
    size = 150 if setup.quick else sum(PAPER_VMS)
    ticks = TICKS_PER_DAY // 2 if setup.quick else 30 * TICKS_PER_DAY
    if trace:
        ticks = min(ticks, trace.ticks)
    seeds = range(setup.seed * seed_count, (setup.seed + 1) * seed_count)

    setup.report_step("Figs. 3 and 4: Table 2's combinations, with the ablations")
    readings = _build_readings(setup, assumptions)
    arguments = [(readings, seed, size, ticks, trace) for seed in seeds]
    runs = pd.concat(setup.map_in_parallel(experiments.simulate_readings, arguments), ignore_index=True)
    paper_runs = runs[~runs["is_user_method"]].drop(columns="is_user_method")

    setup.report_step("Small federations against the optimum")
    small_instances = [(instance, seed) for instance in experiments.SMALL_EDITS for seed in seeds]
    if setup.quick:
        del small_instances[1:]
    small_runs = setup.map_in_parallel(experiments.compare_with_optimum, small_instances)
    is_table_2 = (paper_runs["reading"] == BASELINE) & paper_runs["strategy"].isin(COMBINATIONS)
    distances = (
        pd.concat([*small_runs, paper_runs[is_table_2].assign(instance="Table 1")])
        .rename(columns={"strategy": "combination"})
        .groupby(["instance", "combination"], sort=False, as_index=False)
        .agg(
            runs=("over_optimum", "size"),
            proven=("over_optimum", "count"),
            over_optimum=("over_optimum", "mean"),
            gap=("gap", "mean"),
        )
    )
    means = paper_runs.groupby(["reading", "strategy"], sort=False)[list(claims.METRIC_NAMES)].mean().reset_index()
    return Findings(
        CITATION,
        assumptions,
        _describe_protocol(seed_count, size, ticks, len(trace.names) if trace else None),
        claims.judge_claims(paper_runs),
        figures.build_charts(runs),
        distances,
        DISTANCE_NOTE,
        [PaperTable("table-ablations", "Provider 1's means under each reading", means)],
    )


def _build_readings(setup: Setup, assumptions: Assumptions) -> dict[str, Reading]:
    """Return the settings in force, and each ablation applied on top of them."""

    def apply_ablation(ablation: str) -> Assumptions:
        return validate_settings(Assumptions, assumptions.model_dump() | claims.parse_ablation(ablation), "reproduce")

    readings = {
        BASELINE: Reading(assumptions, list(LEVELS), setup.methods),
        claims.PEAK_SIZED: Reading(apply_ablation(claims.PEAK_SIZED), list(LEVELS), setup.methods),
    }
    for ablation, combinations in claims.list_ablation_combinations().items():
        readings[ablation] = Reading(apply_ablation(ablation), combinations, {})
    return readings


def _describe_protocol(seed_count: int, size: int, ticks: int, trace_vm_count: int | None) -> list[str]:
    if trace_vm_count is None:
        loads = "Each provider has its own generated load. The generator is fitted to one Bitbrains trace."
    else:
        loads = (
            f"Each Bitbrains load is drawn from the {trace_vm_count:,} VMs of the given trace (GWA-T-12; Bitbrains IT "
            "Services; Shen, van Beek and Iosup 2015), with repetition if it needs more, and is rotated in time by "
            "its own random offset."
        )
    return [
        f"Table 1's five providers have about {size:,} VMs over {format_count(ticks, 'tick')} of five minutes. "
        "Provider 1 uses Table 2's combinations, and the others keep MMWF, FirstFit and FairFit.",
        f"{loads} The setting materna_load states what replaces the two Materna traces.",
        f"The paper has one run of each combination. We have {seed_count} seeds, and in each of them all combinations "
        "have the same loads and the same initial placement.",
        "The paper withholds prices, penalty rates, SLA limits, downtimes and bids. Ours are those of the example "
        "federation-paper, and the sizes of all changes in money depend on them.",
        "A change is that of the means over the seeds. Its interval comes from the paired runs by the delta method.",
        f'"{WITHOUT_LSLT}" has FirstFit as its DC broker, which separates the effect of MMWF from that of LSLT.',
    ]
