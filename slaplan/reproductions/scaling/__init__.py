"""The experiments of the scaling paper's §V, with the distance of its controllers from the optimum."""

from collections.abc import Mapping

import pandas as pd

from slaplan.reproductions.claims import Findings, PaperTable
from slaplan.reproductions.scaling import claims, experiments, figures
from slaplan.reproductions.scaling.assumptions import Assumptions
from slaplan.reproductions.scaling.experiments import CONTROLLERS, OPTIMUM, REFERENCE_METHODS, Runs
from slaplan.reproductions.setup import Setup
from slaplan.studies.statistics import compute_margin_of_error

CITATION = (
    'A. Antoniadis, Y. Gerbessiotis, M. Roussopoulos and A. Delis, "Tossing NoSQL-Databases Out to Public Clouds", '
    "7th IEEE/ACM International Conference on Utility and Cloud Computing (UCC), 2014, pp. 223–232."
)
DISTANCE_NOTE = (
    "Each controller's cost above the proven optimum in hindsight, as a mean over the seeds. The optimum changes at "
    "the same times as the controllers may, and it may swap VMs. Table II refunds the whole penalty on pub1-a, so "
    "read each cost with its violation share. slaplan's rhc also values the time after the window, and may swap VMs."
)


def reproduce(setup: Setup) -> Findings:
    """Run the three experiments and their ablations, and judge the paper's claims."""
    assumptions = setup.resolve_assumptions(Assumptions)
    user_outcomes = experiments.run_user_methods(assumptions, setup)
    setup.report_step("The three experiments and their ablations")
    ablations = claims.QUICK_ABLATIONS if setup.quick else claims.ABLATIONS
    runs, ablation_runs = experiments.run_experiments(assumptions, ablations, setup)
    tested_claims = [definition.build_claim(runs, ablation_runs) for definition in claims.list_definitions()]
    return Findings(
        citation=CITATION,
        assumptions=assumptions,
        protocol=_describe_protocol(len(runs.outcomes)),
        claims=[*tested_claims, *claims.list_untestable_claims()],
        charts=list(figures.build_charts(runs, ablation_runs, user_outcomes)),
        distances=_build_distance_table(runs),
        distance_note=DISTANCE_NOTE,
        tables=[
            PaperTable("table-windows", "Changes applied and planned, as means per run", _build_window_table(runs)),
            PaperTable("table-ablations", "Every claim under every ablation", _build_ablation_table(ablation_runs)),
        ],
    )


def _describe_protocol(seed_count: int) -> list[str]:
    return [
        "Tables I and II, the penalty of 0.3 and the start on two private VMs are the paper's.",
        "Its profile is not published. Ours is synthetic, with the trends of §III-A, and is fitted as the paper "
        "describes. The two private VMs then handle 11,200 operations per second, and §V-A implies at least 11,000.",
        f"The workloads follow the paper's description for 1,000 s. Each of {seed_count} seeds draws uniform noise of "
        "±5% on the load. A ± is the 95% interval of the mean, so it covers that noise and not the assumptions.",
        "At each decision a controller plans its window by dynamic programming, and applies the first change. The "
        "plan either starts with a change or makes none before the next decision. Nothing after the window counts.",
        "Of plans with equal violations, SLA-cost minimization takes the cheaper. Algorithm 3 prices all plans.",
        "A claim that one controller has more of something is measured as the difference between the two.",
        "Added methods run on the first seed, with the same times for changes. They may swap VMs.",
    ]


def _build_distance_table(runs: Runs) -> pd.DataFrame:
    rows = []
    for experiment, controllers in CONTROLLERS.items():
        for method in (*controllers, *REFERENCE_METHODS):
            cost = runs.get_samples(experiment, method, "cost")
            excess = cost / runs.get_samples(experiment, OPTIMUM, "cost") - 1
            rows.append(
                {
                    "workload": experiment,
                    "method": method,
                    "cost": cost.mean(),
                    "above_optimum_share": excess.mean(),
                    "95%_margin_share": compute_margin_of_error(excess),
                    "violation_share": runs.get_samples(experiment, method, "violation_share").mean(),
                }
            )
    return pd.DataFrame(rows)


def _build_window_table(runs: Runs) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "workload": experiment,
            "method": controller,
            "changes applied": runs.get_samples(experiment, controller, "changes").mean(),
            "windows that plan several": runs.get_samples(experiment, controller, "multi_change_windows").mean(),
        }
        for experiment, controllers in CONTROLLERS.items()
        for controller in controllers
    )


def _build_ablation_table(ablation_runs: Mapping[str, Runs]) -> pd.DataFrame:
    rows = []
    for definition in claims.list_definitions():
        row = {"claim": definition.statement, "paper": definition.paper_value}
        for settings, runs in ablation_runs.items():
            assessment = definition.assess(runs)
            row[settings] = f"{assessment.measured} ({assessment.verdict})"
        rows.append(row)
    return pd.DataFrame(rows)
