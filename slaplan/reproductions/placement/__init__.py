"""The experiments of Wu, Garg, Versteeg and Buyya (2014), section 4: Figs. 6 to 13 and Table 3."""

from slaplan.reproductions.claims import Findings, PaperTable
from slaplan.reproductions.placement.assumptions import Assumptions
from slaplan.reproductions.placement.claims import list_hypothesis_groups
from slaplan.reproductions.placement.distances import DISTANCE_NOTE, measure_distances
from slaplan.reproductions.placement.experiments import EXPERIMENTS, ExperimentRunner
from slaplan.reproductions.placement.figures import build_charts
from slaplan.reproductions.placement.hypotheses import assess_groups
from slaplan.reproductions.placement.table_3 import build_extremes_table
from slaplan.reproductions.setup import Setup

CITATION = (
    'Wu, Garg, Versteeg and Buyya, "SLA-Based Resource Provisioning for Hosted Software-as-a-Service Applications '
    'in Cloud Computing Environments" (2014), DOI 10.1109/TSC.2013.49.'
)


def reproduce(setup: Setup) -> Findings:
    """Run the paper's experiments, and assess its claims."""
    runner = ExperimentRunner(setup, setup.resolve_assumptions(Assumptions))
    runner.validate_user_methods()
    for number, experiment in EXPERIMENTS.items():
        setup.report_step(f"Fig. {number}: {experiment.title}")
        runner.run_experiment(number, runner.assumptions)
    setup.report_step("The claims and their ablations")
    claims = assess_groups(runner, list_hypothesis_groups())
    setup.report_step("The distance from the optimum")
    distances = measure_distances(runner)
    title = "Table 3: the levels at which each algorithm costs the least and the most"
    tables = [PaperTable("table-3", title, build_extremes_table(runner))]
    protocol = _describe_protocol(runner)
    return Findings(
        CITATION, runner.assumptions, protocol, claims, build_charts(runner), distances, DISTANCE_NOTE, tables
    )


def _describe_protocol(runner: ExperimentRunner) -> list[str]:
    return [
        "BestFit, BFResvResource and BFReschedReq are the methods best-fit, reserve and reschedule, on the generated "
        'family "paper" with moves = "any". One evaluator prices each plan under both values of boot_penalty. '
        "BFReschedReq and added methods decide as if every tenant waits for a boot.",
        f"Each point is the mean of {len(runner.seeds)} seeds (the paper has 5 runs). "
        "All algorithms and levels share the seeds, so differences are paired.",
        "The five levels of a parameter are evenly spaced over the paper's range: 200 to 650 arrivals a second, "
        "20% to 80% upgrades, 10% to 90% with high credit, 5 to 15 minutes to start a VM, and $3 to $12 a second. "
        "A parameter that an experiment does not state is medium.",
        "The three editions are equally likely at a first rent. An upgrade either changes the edition or adds "
        "accounts. A customer announces its next growth divided by its credit factor (eq. 2), so "
        "credit does not change the demand.",
        "The claims of the abstract and the conclusion are assessed on all levels of Figs. 7 to 13.",
        "The quick mode leaves out the readings and ablations that need further simulations.",
        "The paper's values are those that its text and Table 3 state. None is read off its figures.",
    ]
