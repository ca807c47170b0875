"""Improves or constructs one region, by annealing one window after another."""

from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Bools, Ints, mark_run_starts
from slaplan.core.budget import Budget
from slaplan.core.processes import ReportCallback
from slaplan.heuristics.placement.lns.annealing import Annealer
from slaplan.heuristics.placement.lns.assignment import Solution
from slaplan.heuristics.placement.lns.cooling import COOLING_RATIO
from slaplan.heuristics.placement.lns.limits import Slack, compute_slack
from slaplan.heuristics.placement.lns.load_packing import UNASSIGNED
from slaplan.heuristics.placement.lns.regions import Region
from slaplan.heuristics.placement.lns.window import Window, get_movable_mask, index_items
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.price_allocation import DualPriceAllocation
from slaplan.problems.placement.primitives import MoveTiming

MAX_WINDOW_ITEMS = 400
MAX_SNAPSHOT_WINDOW_ITEMS = 1500  # a snapshot's packed loads have only one time sample
PARTIAL_WINDOW_ITEMS = 100  # the free items of a window, where a region has too many for one
PARTIAL_WINDOW_ITERATIONS = 4 * PARTIAL_WINDOW_ITEMS
MAX_FREE_SEGMENTS = 20_000  # in a window; an item of a tenant that cannot move may have many segments
EXTRA_SEQUENCE_COUNT = 25  # in a window, in addition to those of its free segments
SPLIT_INSTANT_COUNT = 2  # for each window, where tenants may move at any instant
CONSTRUCTION_TEMPERATURE = 0.03  # in mean cost shares of a request
MIN_WEIGHT = 1e-300  # keeps sampling weights positive where costs are zero


@dataclass(frozen=True)
class RegionTask:
    """The work on one region in one round."""

    region: Region
    slack: Slack
    iterations: int
    temperatures: tuple[float, float]  # initial and final
    seed: int


@dataclass(frozen=True)
class RegionResult:
    """A region's last and best state in the last window, and the slack that the last state leaves."""

    last: Region
    best: Region
    slack: Slack


def improve_regions(
    instance: Instance,
    prices: DualPriceAllocation,
    tasks: list[RegionTask],
    budget: Budget,
    report: ReportCallback | None = None,
) -> list[RegionResult]:
    """Run `tasks` in order. `report` is unused; a `Job` passes it."""
    return [_improve_region(instance, prices, task, budget) for task in tasks]


def construct_region(instance: Instance, prices: DualPriceAllocation, iterations: int, budget: Budget) -> Region:
    """Assign all requests in batches, the longest contracts first, because those determine the VMs' lifetimes."""
    requests = instance.request_arrays
    rng = np.random.default_rng(budget.seed)
    starts_contract = ~requests.continues
    contract = np.cumsum(starts_contract) - 1
    _, contract_start, contract_end = requests.contracts
    initial_vm = requests.initial_vm_index[starts_contract][contract]
    region = Region(
        request_index=np.arange(len(requests)),
        start=requests.start,
        end=requests.end,
        sequence_index=np.where(~instance.is_movable & (initial_vm >= 0), initial_vm, UNASSIGNED),
        type=instance.initial_fleet.type,
        initial_vm_index=np.arange(len(instance.initial_fleet)),
    )
    order = np.argsort((contract_start - contract_end)[contract], kind="stable")
    batch = np.zeros(len(requests), dtype=np.int64)
    starts_item = starts_contract | instance.is_movable
    item_batch = (np.cumsum(starts_item[order]) - 1) // PARTIAL_WINDOW_ITEMS
    batch[order] = np.maximum(item_batch, np.arange(len(requests)) // MAX_FREE_SEGMENTS)
    batch = batch[starts_contract][contract]
    cost_shares = prices.compute_min_cost_shares(instance) * (requests.end - requests.start)
    batch_cost = np.bincount(batch, cost_shares) + MIN_WEIGHT
    # Only batches that cost far more than the mean are annealed here. The later rounds improve the others.
    iteration_fraction = np.where(batch_cost > 2 * batch_cost.mean(), batch_cost / batch_cost.sum(), 0)
    slack = compute_slack(instance)
    for index in np.unique(batch):
        budget.check()
        temperature = CONSTRUCTION_TEMPERATURE * float(batch_cost[index]) / PARTIAL_WINDOW_ITEMS
        # Later batches also need moves and violations, so each batch uses as few as it can.
        moves, violations = (limit if limit == np.inf else 0 for limit in (slack.moves, slack.violations))
        task = RegionTask(
            region=region,
            slack=Slack(moves, violations, slack.type_counts),
            iterations=int(iterations * iteration_fraction[index]),
            temperatures=(temperature, temperature / COOLING_RATIO),
            seed=0,
        )
        result = _anneal_window(instance, prices, task, batch == index, rng, budget)
        region = result.last
        slack = result.slack
    return region


def _improve_region(instance: Instance, prices: DualPriceAllocation, task: RegionTask, budget: Budget) -> RegionResult:
    rng = np.random.default_rng(task.seed)
    max_items = MAX_SNAPSHOT_WINDOW_ITEMS if instance.is_snapshot else MAX_WINDOW_ITEMS
    result = RegionResult(task.region, task.region, task.slack)
    remaining_iterations = task.iterations
    while remaining_iterations > 0 and task.region.segment_count and not budget.expired:
        region = result.last
        item_index = index_items(instance, region.get_segments(instance))
        if item_index[-1] < max_items and region.segment_count <= MAX_FREE_SEGMENTS:
            is_selected = np.ones(region.segment_count, dtype=bool)
            iterations = remaining_iterations
        else:
            is_selected = _select_related_segments(instance, region, item_index, prices, rng)
            iterations = PARTIAL_WINDOW_ITERATIONS
        if instance.move_timing is MoveTiming.ANY_INSTANT:
            region, is_selected = _split_segments(instance, region, is_selected, rng)
        window_task = replace(task, region=region, slack=result.slack, iterations=iterations)
        result = _anneal_window(instance, prices, window_task, is_selected, rng, budget)
        remaining_iterations -= iterations
    return result


def _anneal_window(
    instance: Instance,
    prices: DualPriceAllocation,
    task: RegionTask,
    is_selected: Bools,
    rng: np.random.Generator,
    budget: Budget,
) -> RegionResult:
    """Anneal the window of the selected segments, and write its solutions back into the region."""
    region = task.region
    segments = region.get_segments(instance)
    is_free = get_movable_mask(instance, segments, is_selected)
    if not is_free.any():
        return RegionResult(region, region, task.slack)
    sequences = _select_window_sequences(region, is_free)
    members = np.flatnonzero(is_free | np.isin(region.sequence_index, sequences))
    member_sequence = region.sequence_index[members]
    window = Window(
        instance,
        segments.take(members),
        np.where(member_sequence == UNASSIGNED, UNASSIGNED, np.searchsorted(sequences, member_sequence)),
        is_free[members],
        region.type[sequences],
        region.initial_vm_index[sequences],
        prices,
        task.slack,
    )
    annealer = Annealer(window.assignment, int(rng.integers(2**31)))
    best_solution = annealer.run_iterations(task.iterations, *task.temperatures, budget)
    if not any(task.temperatures):
        annealer.remove_unnecessary_moves()

    def apply_solution(solution: Solution) -> Region:
        window_sequence, window_type = window.decode_solution(solution)
        added_count = len(window_type) - len(sequences)
        region_sequence = np.append(sequences, len(region.type) + np.arange(added_count))
        sequence_index = region.sequence_index.copy()
        sequence_index[members] = region_sequence[window_sequence]
        types = np.append(region.type, window_type[len(sequences) :])
        types[region_sequence] = window_type
        initial_vm_index = np.append(region.initial_vm_index, np.full(added_count, -1))
        return replace(region, sequence_index=sequence_index, type=types, initial_vm_index=initial_vm_index)

    last_solution = window.assignment.copy_solution()
    return RegionResult(apply_solution(last_solution), apply_solution(best_solution), window.compute_remaining_slack())


def _select_related_segments(
    instance: Instance, region: Region, item_index: Ints, prices: DualPriceAllocation, rng: np.random.Generator
) -> Bools:
    """Select the segments of the items nearest in time to a random one, which is drawn with a bias towards cost."""
    is_head = mark_run_starts(item_index)
    start = region.start[is_head]
    end = region.end[np.roll(is_head, -1)]
    duration = end - start
    cost_shares = prices.compute_cost_shares(instance, region.request_index[is_head]).min(axis=0)
    weight = np.sqrt(cost_shares * duration) + MIN_WEIGHT
    centre = rng.choice(len(weight), p=weight / weight.sum())
    distance = np.abs(start - start[centre]) + np.abs(end - end[centre])
    distance = distance / np.minimum(duration, duration[centre]) ** 0.5 + MIN_WEIGHT
    distance *= rng.uniform(0.5, 1, len(weight))
    item_count = int(np.clip(MAX_FREE_SEGMENTS * len(weight) // region.segment_count, 1, PARTIAL_WINDOW_ITEMS))
    is_selected_item = np.zeros(len(weight), dtype=bool)
    is_selected_item[np.argpartition(distance, min(item_count, len(weight) - 1))[:item_count]] = True
    is_selected = is_selected_item[item_index]
    if instance.budgets.max_moves is not None:  # Moved segments are included, so that their moves can be reused.
        initial_vm = instance.request_arrays.initial_vm_index[region.request_index]
        moved = np.flatnonzero((initial_vm >= 0) & (initial_vm != region.initial_vm_index[region.sequence_index]))
        is_selected[rng.permutation(moved)[:PARTIAL_WINDOW_ITEMS]] = True
    return is_selected


def _select_window_sequences(region: Region, is_free: Bools) -> Ints:
    """Return the free segments' sequences, the initial fleet's, and those that overlap the free segments most."""
    is_assigned = region.sequence_index != UNASSIGNED
    start = np.full(len(region.type), np.inf)
    end = np.full(len(region.type), -np.inf)
    np.minimum.at(start, region.sequence_index[is_assigned], region.start[is_assigned])
    np.maximum.at(end, region.sequence_index[is_assigned], region.end[is_assigned])
    overlap = np.minimum(end[:, None], region.end[is_free]) - np.maximum(start[:, None], region.start[is_free])
    extra = np.argsort(-overlap.clip(0).sum(axis=1), kind="stable")[:EXTRA_SEQUENCE_COUNT]
    extra = np.append(extra[np.isfinite(end[extra])], np.flatnonzero(region.initial_vm_index >= 0))
    return np.union1d(extra, region.sequence_index[is_free & is_assigned])


def _split_segments(
    instance: Instance, region: Region, is_selected: Bools, rng: np.random.Generator
) -> tuple[Region, Bools]:
    """Split the selected movable segments at a few random instants, so that their tenants can move there."""
    for instant in rng.choice(np.append(region.start[is_selected], region.end[is_selected]), SPLIT_INSTANT_COUNT):
        spans_instant = (region.start < instant) & (instant < region.end)
        is_split = is_selected & instance.is_movable[region.request_index] & spans_instant
        copy_count = np.where(is_split, 2, 1)
        original = np.repeat(np.arange(region.segment_count), copy_count)
        second_half = np.cumsum(copy_count)[is_split] - 1
        start = region.start[original]
        end = region.end[original]
        start[second_half] = instant
        end[second_half - 1] = instant
        is_selected = is_selected[original]
        region = replace(
            region,
            request_index=region.request_index[original],
            start=start,
            end=end,
            sequence_index=region.sequence_index[original],
        )
    return region, is_selected
