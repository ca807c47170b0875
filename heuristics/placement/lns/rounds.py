"""The search as a series of short rounds. Each round improves regions in parallel, and the evaluator prices it."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.problem import Evaluation
from slaplan.core.processes import Job
from slaplan.heuristics.placement.lns.committed_spend import CommittedSpend
from slaplan.heuristics.placement.lns.cooling import Cooling
from slaplan.heuristics.placement.lns.limits import compute_slack, split_slack_randomly
from slaplan.heuristics.placement.lns.region_search import (
    MAX_WINDOW_ITEMS,
    RegionResult,
    RegionTask,
    construct_region,
    improve_regions,
)
from slaplan.heuristics.placement.lns.regions import Region, draw_region_indices, merge_regions, split_into_regions
from slaplan.heuristics.placement.lns.window import index_items
from slaplan.problems.placement.bounds import compute_min_launch_costs
from slaplan.problems.placement.commitments.linearization import estimate_factors, linearize_prices
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.price_allocation import fit_price_allocation
from slaplan.problems.placement.primitives import Feature
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

# The plan-wide limits are soft constraints, so intermediate plans can exceed them.
SUPPORTED_FEATURES = LOCAL_FEATURES | PLAN_WIDE_LIMITS | Feature.COMMITMENTS

CONSTRUCTION_FRACTION = 0.3  # of the iterations, where one window cannot hold all requests
DETERMINISTIC_STREAM_COUNT = 2  # under an iteration limit, so that the result is independent of the core count
MERGE_SECONDS_PER_REQUEST = 3e-6  # the time reserved to merge and evaluate the last round
MAX_REQUESTS_TO_OFFER_BEST = 20_000  # from this size, only a round's last state is evaluated
DESCENT_ITERATIONS_PER_REQUEST = 8
MAX_DESCENT_ITERATIONS = 2000
JOB_GRACE_SECONDS = 0.3  # after the deadline

EvaluatedPlan = tuple[Plan, Evaluation]


class LargeNeighbourhoodSearch:
    """Runs the search round by round. `offer` evaluates a plan and records it if it is the best so far."""

    def __init__(self, instance: Instance, budget: Budget, offer: Callable[[Plan], Evaluation]) -> None:
        requests = instance.request_arrays
        self._evaluated_instance = instance
        self._factors = None
        if instance.commitments is not None:  # Linearized prices guide the insertions.
            self._factors = estimate_factors(instance)
            instance = linearize_prices(instance, self._factors)
        self.instance = instance
        self.offer = offer
        self.rng = np.random.default_rng(budget.seed)
        self.budget = replace(budget, deadline=budget.deadline - MERGE_SECONDS_PER_REQUEST * len(requests))
        self._item_count = int((~requests.continues | instance.is_movable).sum())
        self.cooling = Cooling(self.budget, self._item_count)
        horizon = requests.end.max() - instance.first_instant
        fixed_cost_per_tick = (compute_min_launch_costs(instance) + instance.types.peak_fee) / horizon
        price_per_tick = instance.price_per_tick + fixed_cost_per_tick
        self.prices = fit_price_allocation(instance, price_per_tick, requests.end - requests.start)
        self.current: EvaluatedPlan | None = None

    @property
    def is_finished(self) -> bool:
        """Whether the time or the iterations are used up."""
        return self.budget.expired or self.cooling.remaining_iterations <= 0

    def construct_plan(self) -> None:
        """Construct and offer an initial plan."""
        iterations = 0
        # Long requests are hard to reassign once they are spread over several windows, so they are annealed now.
        if self._item_count > MAX_WINDOW_ITEMS:
            iterations = int(CONSTRUCTION_FRACTION * self.cooling.remaining_iterations)
        self.current = self._offer_regions([construct_region(self.instance, self.prices, iterations, self.budget)])

    def run_round(self, best: EvaluatedPlan | None, core_count: int) -> None:
        """Run one round on `core_count` cores. The first round of a cycle starts from `best`."""
        start_time = time.monotonic()
        if self.cooling.is_between_cycles:
            self.current = best or self.current
        assert self.current is not None
        stream_count = core_count if self.budget.iterations is None else DETERMINISTIC_STREAM_COUNT
        iterations, temperatures = self.cooling.schedule_round()
        tasks = self._create_tasks(self.current, iterations, temperatures, stream_count)
        if len(tasks) == 1:  # Each stream anneals the only region with another seed, and the best result is kept.
            tasks = [replace(tasks[0], seed=tasks[0].seed + stream) for stream in range(stream_count)]
            candidates = [[result] for result in self._run_tasks(tasks, core_count)]
        else:
            candidates = [self._run_tasks(tasks, core_count)]
        plans = [self._offer_regions([result.last for result in results]) for results in candidates]
        self.current = min(plans, key=lambda evaluated: (len(evaluated[1].faults), evaluated[1].cost))
        if len(self.instance.request_arrays) < MAX_REQUESTS_TO_OFFER_BEST:
            for results in candidates:
                self._offer_regions([result.best for result in results])
        self.cooling.record_round(iterations, time.monotonic() - start_time)

    def remove_unnecessary_moves(self, best: EvaluatedPlan) -> Plan:
        """Return the plan after a short descent in which every move has a small cost."""
        iterations = min(DESCENT_ITERATIONS_PER_REQUEST * len(self.instance.request_arrays), MAX_DESCENT_ITERATIONS)
        tasks = self._create_tasks(best, iterations, (0.0, 0.0), stream_count=1, prefers_one_region=True)
        regions = [result.last for result in self._run_tasks(tasks, core_count=1)]
        return self._build_plan(regions)

    def _create_tasks(
        self,
        evaluated: EvaluatedPlan,
        iterations: int,
        relative_temperatures: tuple[float, float],
        stream_count: int,
        prefers_one_region: bool = False,
    ) -> list[RegionTask]:
        """Split a plan into tasks. With `prefers_one_region`, a plan that fits into one window is not split."""
        instance = self.instance
        plan, evaluation = evaluated
        metrics = evaluation.metrics
        assignment = VmSequenceAssignment.from_plan(plan)
        item_count = int(index_items(instance, assignment.segments)[-1]) + 1
        peak_vms = 0 if prefers_one_region and item_count <= MAX_WINDOW_ITEMS else metrics["peak_vms"]
        region_index = draw_region_indices(instance, assignment, peak_vms, stream_count, self.rng)
        regions = split_into_regions(instance, assignment, region_index)
        slack = compute_slack(instance, metrics["moves"], metrics["violations"], assignment)
        if self._factors is not None:
            slack = replace(
                slack, spend=CommittedSpend.from_plan(plan.with_instance(self._evaluated_instance), self._factors)
            )
        slacks = split_slack_randomly(slack, len(regions), self.rng)
        # Each stream gets the same number of iterations, so that all streams finish together.
        sizes = np.array([region.segment_count + 1 for region in regions])
        stream = np.arange(len(regions)) % stream_count
        fractions = sizes / np.bincount(stream, sizes)[stream] / min(stream_count, len(regions))
        mean_cost = (evaluation.cost or 0.0) / item_count
        temperatures = (relative_temperatures[0] * mean_cost, relative_temperatures[1] * mean_cost)
        return [
            RegionTask(region, slack, math.ceil(iterations * fraction), temperatures, int(self.rng.integers(2**31)))
            for region, slack, fraction in zip(regions, slacks, fractions, strict=True)
        ]

    def _offer_regions(self, regions: list[Region]) -> EvaluatedPlan:
        plan = self._build_plan(regions)
        return plan, self.offer(plan)

    def _build_plan(self, regions: list[Region]) -> Plan:
        return merge_regions(self.instance, regions).to_plan(self.instance).with_instance(self._evaluated_instance)

    def _run_tasks(self, tasks: list[RegionTask], core_count: int) -> list[RegionResult]:
        """Run `tasks` in this process and in jobs. The regions of a job that misses the deadline stay unchanged."""
        core_count = min(core_count, len(tasks))
        results = [RegionResult(task.region, task.region, task.slack) for task in tasks]
        arguments = [(self.instance, self.prices, tasks[core::core_count], self.budget) for core in range(core_count)]
        with ExitStack() as stack:
            jobs = [stack.enter_context(Job(improve_regions, *job_arguments)) for job_arguments in arguments[1:]]
            results[::core_count] = improve_regions(*arguments[0])
            for core, job in enumerate(jobs, 1):
                if job.wait(self.budget.deadline + JOB_GRACE_SECONDS):
                    results[core::core_count] = job.result
        return results
