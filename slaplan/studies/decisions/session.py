"""One call of `decide`: it reads the futures, runs the search within the limits, and assembles the decision."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from slaplan.core.budget import Budget, count_available_cores
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.settings import Share
from slaplan.core.types import JsonObject
from slaplan.io.futures import BASE_FUTURE, load_future
from slaplan.io.input_files import find_input_paths
from slaplan.io.uncertainty import Future, Uncertainty
from slaplan.methods.solver_selection import select_solver
from slaplan.methods.solving import SolveLimits
from slaplan.methods.two_stage.amount_reader import find_decision_file, read_given_amounts
from slaplan.methods.two_stage.extensive import ExtensiveOrigin, check_feasibility, check_model_size
from slaplan.methods.two_stage.first_stages import Fixed, create_first_stage, create_future_model, infer_fixed
from slaplan.methods.two_stage.fleet_future import FleetDescription, FleetFuture
from slaplan.methods.two_stage.stage import FirstStage
from slaplan.problems.placement import Placement
from slaplan.problems.two_stage.objective import Amounts, Objective
from slaplan.studies.decisions import directory
from slaplan.studies.decisions.decision import Decision
from slaplan.studies.decisions.passes import Passes
from slaplan.studies.decisions.run_store import RunStore
from slaplan.studies.decisions.runner import FutureRunner
from slaplan.studies.decisions.search import DecisionSearch, MethodName
from slaplan.studies.decisions.summary import collect_plans, summarize_search
from slaplan.studies.decisions.tasks import FutureSummary
from slaplan.studies.execution.checksums import compute_checksum
from slaplan.studies.execution.cluster import connect_to_cluster
from slaplan.studies.execution.engine import compute_software_checksum
from slaplan.studies.execution.inputs import MIN_INPUTS_FOR_PARALLEL_READ, InputSpec, load_inputs
from slaplan.studies.execution.workers import ALL_CORES
from slaplan.studies.notes import merge_similar_notes

MIN_DEFAULT_SECONDS = 10.0
DEFAULT_SECONDS_PER_FUTURE = 2.0
VALIDATION_WEIGHT = 0.35  # the time for a fresh sample, relative to that for all the runs of a future
MAX_AUTO_EXTENSIVE_COEFFICIENTS = 100_000
FINISHING_FRACTION = 0.02  # of the time limit, for the summary


class DecideLimits(SolveLimits):
    """The validated arguments of `decide`."""

    method: MethodName
    gap: Share


def _load_model_problem(uncertainty: Uncertainty, future: Future, fixed: Fixed) -> Problem:
    """Return the problem that a future's runs solve, so that `today` is removed once instead of in each run."""
    return create_future_model(fixed, load_future(uncertainty, future), uncertainty.settings.top_up).problem


class DecisionSession:
    """The futures of one call: those of the objective, the scenario itself if it is not one, and the fresh samples."""

    def __init__(
        self,
        uncertainty: Uncertainty,
        limits: DecideLimits,
        plan: object,
        output_directory: Path | None,
        start_time: float,
        report_step: Callable[[str], None],
    ) -> None:
        self._uncertainty = uncertainty
        self._limits = limits
        self._plan = plan.choice if isinstance(plan, Decision) else plan
        self._output_directory = output_directory
        self._start_time = start_time
        self._report_step = report_step
        weighted = uncertainty.list_futures()
        self._objective = Objective(np.array([future.weight for future in weighted]), uncertainty.is_worst_case)
        self._names = [future.name for future in weighted]
        self._base_index = [*self._names, BASE_FUTURE.name].index(BASE_FUTURE.name)
        pooled = weighted + [BASE_FUTURE] * (self._base_index == len(weighted))
        self._futures = pooled + uncertainty.list_validation_futures()
        self._validation_indices = range(len(pooled), len(self._futures))
        problem = load_future(uncertainty, BASE_FUTURE)
        self._fixed = uncertainty.settings.fixed or infer_fixed(problem)
        self._base = create_future_model(self._fixed, problem, uncertainty.settings.top_up)
        self._current_fleet = self._base.current_fleet if isinstance(self._base, FleetFuture) else {}
        self._input_paths = (*find_input_paths(problem), *filter(None, [find_decision_file(plan, self._fixed)]))
        if output_directory:
            directory.require_replaceable(output_directory, self._names, problem.plan_tables, self._input_paths)

    def make_decision(self, origin: ExtensiveOrigin | None, jobs: int, scheduler: str | None) -> Decision:
        """Search, or return the stored decision of the same call. `origin` is that of a user's model."""
        threads = self._limits.threads or 1
        if jobs == ALL_CORES and not scheduler and len(self._futures) < MIN_INPUTS_FOR_PARALLEL_READ:
            jobs = 1  # Each run uses the cores itself, and no worker has to start.
            threads = self._limits.threads or count_available_cores()
        specs = [
            InputSpec({"future": future.name}, partial(_load_model_problem, self._uncertainty, future, self._fixed))
            for future in self._futures
        ]
        with ExitStack() as stack:
            client = stack.enter_context(connect_to_cluster(scheduler)) if scheduler else None
            self._report_step(f"the scenarios of {len(specs):,} futures")
            inputs = stack.enter_context(load_inputs(specs, jobs))
            runner = FutureRunner(self._futures, inputs, self._fixed, self._uncertainty.settings.top_up, jobs, client)
            return self._search_futures(runner, origin, threads)

    def _search_futures(self, runner: FutureRunner, origin: ExtensiveOrigin | None, threads: int) -> Decision:
        summaries = runner.summarize_futures(self._validation_indices.start)
        for future, summary in zip(self._futures, summaries, strict=False):
            check_feasibility(future, summary.causes)
        descriptions = [summary.description for summary in summaries if summary.description]
        names = [future.name for future in self._futures]
        stage: FirstStage = create_first_stage(self._objective, descriptions, names[: len(descriptions)])
        given = None if self._plan is None else read_given_amounts(self._plan, stage, self._base)
        uses_extensive_form = self._should_solve_extensive_form(summaries[: len(self._objective)])
        store = None if origin else self._open_store(runner, given)
        if store and (stored_decision := store.find_finished_decision(self._input_paths)):
            return stored_decision
        start_time = self._start_time - (store.used_seconds if store else 0.0)
        budget = self._create_budget(start_time)
        run_limits = self._limits.model_dump(exclude={"method", "gap"}) | {"threads": threads}
        passes = Passes(stage, runner, run_limits, budget, store, start_time, self._report_step)
        search = DecisionSearch(passes, self._base_index, self._current_fleet, self._limits.gap, uses_extensive_form)
        is_interrupted = False
        try:
            self._run_search(search, origin, given, budget)
        except KeyboardInterrupt:
            is_interrupted = True
        summary_record = summarize_search(search, self._validation_indices)
        record = self._describe_problem(is_given=given is not None) | summary_record
        record["notes"] = self._list_notes(runner, is_interrupted) + record["notes"]
        record |= {"interrupted": is_interrupted, "call": store and store.call_checksum}
        record["seconds"] = time.monotonic() - start_time
        return Decision(record, collect_plans(search), passes.reused_count, self._input_paths)

    def _run_search(
        self, search: DecisionSearch, origin: ExtensiveOrigin | None, given: Amounts | None, budget: Budget
    ) -> None:
        future_count = len(self._objective)
        search_share = future_count / (future_count + VALIDATION_WEIGHT * len(self._validation_indices))
        search_budget = budget.allocate_fraction(search_share)
        if origin:
            search.solve_user_model(origin, search_budget)
        elif given is not None:
            search.price_given(given, search_budget)
        else:
            search.find_best_decision(self._limits.method, search_budget)
        if math.isfinite(search.cost):
            search.validate_decision(self._validation_indices, budget)

    def _should_solve_extensive_form(self, summaries: Sequence[FutureSummary]) -> bool:
        """Return whether the method includes the extensive form, or raise `InputError` if it requires that in vain."""
        model_size = sum(summary.model_size for summary in summaries)
        descriptions = (summary.description for summary in summaries)
        is_simulated = any(isinstance(item, FleetDescription) and item.is_simulated for item in descriptions)
        if self._limits.method != "extensive":
            return self._limits.method == "auto" and model_size <= MAX_AUTO_EXTENSIVE_COEFFICIENTS and not is_simulated
        check_model_size(model_size)
        if is_simulated:
            remedy = 'Use the method auto, or set rules.scheduler = "none".'
            raise InputError(Fault("The extensive form cannot express rules.scheduler.", key="method", remedy=remedy))
        return True

    def _open_store(self, runner: FutureRunner, given: Amounts | None) -> RunStore | None:
        if self._output_directory is None:
            return None
        terms = [compute_software_checksum(), runner.fixed, runner.top_up]
        future_checksums = [
            compute_checksum([terms, loaded.properties.checksum, future.name])
            for future, loaded in zip(self._futures, runner.inputs, strict=True)
        ]
        call = [future_checksums, self._objective.weights, self._objective.is_worst, given, self._limits.model_dump()]
        return RunStore(self._output_directory, future_checksums, compute_checksum([call, self._current_fleet]))

    def _create_budget(self, start_time: float) -> Budget:
        limits = self._limits
        default_seconds = max(MIN_DEFAULT_SECONDS, DEFAULT_SECONDS_PER_FUTURE * len(self._futures))
        seconds = limits.time_limit or (default_seconds if limits.iterations is None else math.inf)
        deadline = start_time + seconds * (1 - FINISHING_FRACTION)
        budget = Budget(deadline, threads=limits.threads or count_available_cores(), seed=limits.seed)
        return select_solver(budget, limits.solver, {})

    def _describe_problem(self, is_given: bool) -> JsonObject:
        settings = self._uncertainty.settings
        problem = self._base.problem
        return {
            "format_version": directory.FORMAT_VERSION,
            **directory.IDENTITY,
            "problem": problem.kind,
            "fixed": self._fixed,
            "objective": settings.objective,
            "top_up": settings.top_up if self._fixed == "fleet" else None,
            "is_given": is_given,
            "is_sampled": bool(self._uncertainty.distributions),
            "horizon_hours": self._base.horizon_hours,
            "currency": problem.settings.currency if isinstance(problem, Placement) else "",
        }

    def _list_notes(self, runner: FutureRunner, is_interrupted: bool) -> list[str]:
        notes = list(runner.inputs[self._base_index].properties.notes)
        other_notes = (note for loaded in runner.inputs for note in loaded.properties.notes if note not in notes)
        notes += merge_similar_notes(other_notes)
        if not (self._uncertainty.settings.weights or self._uncertainty.distributions):
            notes.append("uncertainty.weights is not set, so the scenario and its variants are equally likely.")
        if self._current_fleet:
            notes.append("The tenants are placed anew in each future, so today's placement and moves do not count.")
        if is_interrupted:
            notes.append("Interrupted. This is the best decision that had been found.")
        return notes
