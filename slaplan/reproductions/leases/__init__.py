"""The evaluation of Seenuvasan et al. (2017), simulated on generated workloads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import pandas as pd

from slaplan.reproductions.claims import Findings, PaperTable
from slaplan.reproductions.leases import experiments, figures
from slaplan.reproductions.leases.assumptions import Assumptions
from slaplan.reproductions.leases.claims import COMPARISONS, UNTESTABLE_CLAIMS, Measurements
from slaplan.reproductions.leases.experiments import LEASE_COUNT, Treatment
from slaplan.reproductions.setup import Setup

CITATION = "P. Seenuvasan, A. Kannan and P. Varalakshmi, Agent-Based Resource Management in a Cloud Environment, 2017."
SEED_STRIDE = 1000  # the methods were tuned on seeds below 100
CONDITIONS: dict[str, dict[str, object]] = {
    "load=0.6": {"load": 0.6},
    "load=2.4": {"load": 2.4},
    "give_up=true": {"give_up": True},
}
DISTANCE_NOTE = (
    "Cost is penalties plus lost payments. Excess is the cost above the proven optima, and over optimum is its share "
    "of those, unless they are 0. Gap is the share of the total cost that lies above a lower bound, for the workloads "
    "without a proof; the optimum may be well above that bound."
)


@dataclass(frozen=True)
class Scale:
    """The sizes of the experiments."""

    seed_count: int
    sizes: tuple[int, ...]  # the numbers of leases in Figs. 5 to 9
    conditions: tuple[str, ...]
    distance_seed_count: int
    proven_sizes: tuple[int, ...]
    search_iterations: int


FULL = Scale(40, (25, 50, 75, LEASE_COUNT), tuple(CONDITIONS), 10, (10, 20), 3_000)
QUICK = Scale(2, (25, LEASE_COUNT), (), 1, (10,), 50)


def reproduce(setup: Setup) -> Findings:
    """Run the paper's experiments, and judge its claims."""
    assumptions = setup.resolve_assumptions(Assumptions)
    scale = QUICK if setup.quick else FULL
    first_seed = (setup.seed + 1) * SEED_STRIDE
    seeds = range(first_seed, first_seed + scale.seed_count)
    environment = experiments.build_treatments(assumptions)[experiments.RPCA].environment
    for method in setup.methods.values():  # a faulty method fails before the long runs
        experiments.solve_with_user_method(experiments.build_problem(first_seed, LEASE_COUNT, environment), method)

    conditions = {text: assumptions.model_copy(update=CONDITIONS[text]) for text in scale.conditions}
    curves = {
        comparison: figures.list_curves(comparison, assumptions, setup.methods)
        for comparison in COMPARISONS
        if comparison.source in figures.LAYOUTS
    }
    sizes_by_treatment = _list_required_runs(assumptions, conditions.values(), scale.sizes)
    sizes_by_treatment |= {treatment: scale.sizes for labelled in curves.values() for treatment in labelled.values()}
    setup.report_step("Figs. 3 to 9: monitoring, penalties and makespan, with their ablations")
    outputs = setup.map_in_parallel(
        experiments.run_treatments, ((seed, sizes_by_treatment, setup.methods) for seed in seeds)
    )
    measurements = {
        treatment: pd.DataFrame(chain.from_iterable(rows_by_seed))
        for treatment, *rows_by_seed in zip(sizes_by_treatment, *outputs, strict=True)
    }

    setup.report_step("The distance from the optimum")
    references = [*((size, None) for size in scale.proven_sizes), (LEASE_COUNT, scale.search_iterations)]
    distance_rows = setup.map_in_parallel(
        experiments.measure_distances,
        ((seed, *reference, assumptions) for reference in references for seed in seeds[: scale.distance_seed_count]),
    )
    return Findings(
        CITATION,
        assumptions,
        _describe_protocol(seeds),
        [*(comparison.build_claim(measurements, assumptions) for comparison in COMPARISONS), *UNTESTABLE_CLAIMS],
        [figures.build_chart(comparison, labelled, measurements) for comparison, labelled in curves.items()],
        experiments.summarize_distances(pd.DataFrame(chain.from_iterable(distance_rows))),
        DISTANCE_NOTE,
        [_build_condition_table(measurements, conditions)] if conditions else [],
    )


def _list_required_runs(
    assumptions: Assumptions, conditions: Iterable[Assumptions], sizes: Sequence[int]
) -> dict[Treatment, Sequence[int]]:
    """Return the numbers of leases at which each treatment runs for the claims and for the table of conditions."""
    sizes_by_treatment: dict[Treatment, Sequence[int]] = {
        treatment: [LEASE_COUNT]
        for condition in conditions
        for comparison in COMPARISONS
        for treatment in comparison.get_treatments(condition)
    }
    for comparison in sorted(COMPARISONS, key=lambda comparison: comparison.covers_all_points):
        for reading in (assumptions, *comparison.list_ablations(assumptions).values()):
            required_sizes = sizes if comparison.covers_all_points else [LEASE_COUNT]
            sizes_by_treatment |= dict.fromkeys(comparison.get_treatments(reading), required_sizes)
    return sizes_by_treatment


def _build_condition_table(measurements: Measurements, conditions: dict[str, Assumptions]) -> PaperTable:
    rows = []
    for comparison in COMPARISONS:
        row = {"source": comparison.source, "claim": comparison.statement}
        for text, condition in conditions.items():
            assessment = replace(comparison, covers_all_points=False).assess_differences(measurements, condition)
            row[text] = f"{assessment.verdict}: {assessment.measured}"
        rows.append(row)
    return PaperTable(
        "table-conditions", "The last point of each comparison under other conditions", pd.DataFrame(rows)
    )


def _describe_protocol(seeds: range) -> list[str]:
    return [
        "The paper ran two OpenNebula clouds and 100 leases, and publishes neither the leases nor the nodes. "
        "Only the directions of its claims are therefore tested, in a simulation.",
        f"Each mean is over {len(seeds)} generated workloads (seeds {seeds[0]} to {seeds[-1]}). A smaller number of "
        "leases is the beginning of a workload. The values shown are those at a figure's last point, followed by the "
        "paired difference and half the width of its 95% interval.",
        "Figures have the numbers of the paper's captions. Its text refers to each by the next number.",
        "For Figs. 3 and 4, both monitors observe RPCA's schedule from an empty cloud on, and a rate is the count so "
        "far divided by the time so far.",
        "Equation 2 adds quantities with different units, yet its scores lie from 1 to 10. Each term is therefore "
        "divided by its largest value so far.",
        "Without SLA there are no counter-offers: a lease is signed as requested, and needs at least half of each term "
        "to run. The paper does not define gi-FIFO: it serves the class with the greatest penalty, and in it the "
        "longest-waiting lease that can still start on time.",
        "Without load balancing, nodes are filled in order and no lease is forwarded. Both sides of that comparison "
        "get only the leases that their own site can serve, so that both run the same jobs.",
        f"Added methods are drawn in Figs. 5 to 9. An anytime method gets {experiments.ANYTIME_TIME_LIMIT:g} s a run.",
    ]
