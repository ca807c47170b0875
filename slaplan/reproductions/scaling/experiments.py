"""The runs of the paper's §V, and the measurements on each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.formulations.scaling import dp
from slaplan.heuristics.scaling.lookahead import Lookahead
from slaplan.heuristics.scaling.periodic_control import WindowPlan, simulate_periodic_control
from slaplan.heuristics.scaling.simulation import ForecastSource, build_perfect_source
from slaplan.methods.registry import MethodLike
from slaplan.methods.scaling.heuristic import build_sla_weights
from slaplan.methods.solving import solve
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.generators import LONG_SPIKE, SHORT_SPIKE, generate_paper, generate_paper_spikes
from slaplan.problems.scaling.performance import PerformanceModel
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.timeline import Timeline
from slaplan.reports.scaling.trajectory import Trajectory
from slaplan.reproductions.scaling.assumptions import Assumptions
from slaplan.reproductions.setup import Setup

PERIODIC = "periodic"
LOW_OVERHEAD = "periodic, 90% less overhead"
SPIKES = "spikes"

BASELINE = "SLA-cost minimization"
COST_MODEL = "the paper's cost model"
SHORT_WINDOW = "the paper's cost model, 10 s window"
OPTIMUM = "optimum"

CONTROLLERS = {PERIODIC: (BASELINE, COST_MODEL), LOW_OVERHEAD: (COST_MODEL,), SPIKES: (BASELINE, COST_MODEL)}
REFERENCE_METHODS = {"slaplan's rhc": "rhc:forecast=perfect", OPTIMUM: "dp"}
SHORT_WINDOW_SECONDS = 10
STEADY_FROM_SECONDS = 240  # the time from which §V-A and §V-B describe the cluster
SEED_COUNT = 10
QUICK_SEED_COUNT = 2


class Outcome(NamedTuple):
    """One plan with its problem and its measurements."""

    problem: Scaling
    plan: Plan
    measurements: dict[str, float]
    vms_by_second: Floats


@dataclass(frozen=True, eq=False)
class Runs:
    """The outcomes under one set of assumptions: for each seed, by experiment and method."""

    outcomes: list[dict[tuple[str, str], Outcome]]

    def get_samples(self, experiment: str, method: str, measurement: str) -> Floats:
        """Return the value of `measurement` for each seed."""
        return np.array([outcomes[experiment, method].measurements[measurement] for outcomes in self.outcomes])


def run_experiments(assumptions: Assumptions, ablations: Iterable[str], setup: Setup) -> tuple[Runs, dict[str, Runs]]:
    """Return the runs under `assumptions`, and those under each ablation, which is a list of KEY=VALUE settings."""
    seeds = range(setup.seed, setup.seed + (QUICK_SEED_COUNT if setup.quick else SEED_COUNT))
    variants = {text: _apply_ablation(assumptions, text) for text in ablations}
    variants = {text: variant for text, variant in variants.items() if variant != assumptions}
    calls = [(assumptions, seed, True) for seed in seeds]
    calls += [(variant, seed, False) for variant in variants.values() for seed in seeds]
    outcomes = setup.map_in_parallel(_run_seed, calls)
    main_runs, *others = (Runs(outcomes[index : index + len(seeds)]) for index in range(0, len(calls), len(seeds)))
    return main_runs, dict(zip(variants, others, strict=True))


def run_user_methods(assumptions: Assumptions, setup: Setup) -> dict[tuple[str, str], Outcome]:
    """Return the outcomes of the user's methods on the first seed, by experiment and label."""
    return _solve_problems(build_problems(assumptions, setup.seed), setup.methods, setup.seed)


def build_problems(assumptions: Assumptions, seed: int) -> dict[str, Scaling]:
    """Return the problem of each experiment. Its step is the time between decisions."""
    workloads = (
        generate_paper(seed=seed, trough_load=assumptions.trough_load, peak_load=assumptions.peak_load),
        generate_paper_spikes(seed=seed, base_load=assumptions.base_load, spike_load=assumptions.spike_load),
    )
    vm_types: pd.DataFrame = workloads[0]["vm_types"]
    settings = {
        "vm_types": vm_types.assign(payback=assumptions.payback_share * vm_types["payback"]),
        "performance": _fit_performance_model(assumptions.drop_model),
        "step_seconds": assumptions.decision_seconds,
        "horizon_seconds": assumptions.window_seconds,
    }
    periodic, spikes = (Scaling(**values | settings) for values in workloads)
    transition = {"overhead_per_shard": 0.1 * periodic.cluster.transition.overhead_per_shard}
    return {PERIODIC: periodic, LOW_OVERHEAD: periodic.replace(transition=transition), SPIKES: spikes}


def simulate_controller(problem: Scaling, controller: str, assumptions: Assumptions) -> list[WindowPlan]:
    """Return the decisions of one of the paper's controllers, which give no value to the time after the window."""
    budget = Budget()
    planning_step = 1 if assumptions.planning_grid == "seconds" else assumptions.decision_seconds
    weights = build_sla_weights(problem) if controller == BASELINE else Weights()
    if controller == SHORT_WINDOW:
        problem = problem.replace(horizon_seconds=SHORT_WINDOW_SECONDS)
    lookahead = Lookahead(problem.replace(step_seconds=planning_step), weights, 0.0, budget)
    get_forecast: ForecastSource = build_perfect_source(problem, noise=0.0, hedge=0.0, seed=0)
    if controller == BASELINE and assumptions.baseline_forecast == "current":
        get_forecast = partial(_extend_current_load, get_forecast)
    return list(
        simulate_periodic_control(problem, lookahead, get_forecast, dp.solve_horizon, budget, assumptions.allow_swaps)
    )


def _apply_ablation(assumptions: Assumptions, ablation: str) -> Assumptions:
    overrides = dict(setting.split("=") for setting in ablation.split())
    return Assumptions.model_validate(assumptions.model_dump() | overrides)


def _extend_current_load(get_forecast: ForecastSource, step: int, seconds: float) -> tuple[Timeline, bool]:
    actual, is_error_known = get_forecast(step, seconds)
    return replace(actual, load=np.full_like(actual.load, actual.load[0])), is_error_known


@cache
def _fit_performance_model(drop_model: str) -> PerformanceModel:
    if drop_model == "constant":
        return partial(_predict_with_constant_drop, _fit_performance_model("fitted"))
    return Scaling(**generate_paper()).cluster.performance


def _predict_with_constant_drop(model: PerformanceModel, configurations: Ints) -> tuple[Floats, Floats]:
    private_pair = np.array([[1, 1, 0, 0, 0, 0]])
    return model(configurations)[0], np.full(len(configurations), model(private_pair)[1][0])


def _run_seed(assumptions: Assumptions, seed: int, has_references: bool) -> dict[tuple[str, str], Outcome]:
    problems = build_problems(assumptions, seed)
    outcomes = {}
    keys = [(experiment, controller) for experiment, names in CONTROLLERS.items() for controller in names]
    for experiment, controller in [*keys, (PERIODIC, SHORT_WINDOW)]:
        problem = problems[experiment]
        windows = simulate_controller(problem, controller, assumptions)
        changes = [(window.step, window.configuration) for window in windows if window.configuration is not None]
        outcome = _measure_plan(problem, Plan.from_changes(problem, changes))
        outcome.measurements["multi_change_windows"] = sum(window.planned_change_count > 1 for window in windows)
        outcomes[experiment, controller] = outcome
    if has_references:
        outcomes |= _solve_problems(problems, REFERENCE_METHODS, seed)
    return outcomes


def _solve_problems(
    problems: Mapping[str, Scaling], methods: Mapping[str, MethodLike], seed: int
) -> dict[tuple[str, str], Outcome]:
    outcomes = {}
    for experiment, problem in problems.items():
        for label, method in methods.items():
            try:
                result = solve(problem, method, threads=1, seed=seed)
            except InputError as error:
                raise InputError(Fault(f"The method {label!r} failed.", key="methods"), *error.details) from None
            if result.interrupted:
                raise KeyboardInterrupt
            if not result.valid or result.cut_off:
                reason = " ".join(result.faults or result.notes[len(problem.notes) :])
                message = f"The method {label!r} has no complete, valid plan for the workload {experiment!r}: {reason}"
                raise InputError(Fault(message, key="methods", remedy="Correct the method, or leave it out."))
            outcomes[experiment, label] = _measure_plan(problem, problem.align_plan(result.require_plan()))
    return outcomes


def _measure_plan(problem: Scaling, plan: Plan) -> Outcome:
    evaluation = problem.evaluate(plan)
    assert evaluation.valid and evaluation.cost is not None
    trajectory = Trajectory.from_plan(problem, plan)
    end = problem.timeline.end
    vms = np.round(trajectory.compute_means(trajectory.vms, np.arange(end + 1)), 9)
    counts = np.vstack([problem.initial, plan.counts])
    growth = np.diff(counts.sum(axis=1))
    steady_growth = growth[(plan.time >= STEADY_FROM_SECONDS) & (growth != 0)]
    is_public = np.array(problem.cluster.providers) != "prv"
    is_near_short_spike = (plan.time >= SHORT_SPIKE[0] - problem.horizon_seconds) & (plan.time < SHORT_SPIKE[1])
    measurements = {
        "cost": evaluation.cost,
        "first_change_seconds": plan.time.min(initial=end),
        "steady_vms": vms[STEADY_FROM_SECONDS:].mean(),
        "final_public_share": counts[-1] @ is_public / counts[-1].sum(),
        "reversals": np.count_nonzero(np.diff(np.sign(steady_growth))),
        "vms_before_long_spike": vms[: LONG_SPIKE[0]].mean(),
        "vms_in_long_spike": vms[LONG_SPIKE[0] : LONG_SPIKE[1]].mean(),
        "vms_at_long_spike_end": vms[LONG_SPIKE[1] - 1],
        "vms_between_spikes": vms[LONG_SPIKE[1] : SHORT_SPIKE[0]].mean(),
        "adds_for_short_spike": (growth[is_near_short_spike] > 0).any(),
    }
    return Outcome(
        problem, plan, {name: float(value) for name, value in (evaluation.metrics | measurements).items()}, vms
    )
