"""Heuristics for one dimension and one offering, which solve subset-sum problems on Python's integers as bit sets."""

import random
from bisect import bisect_left
from collections import Counter

from slaplan.core.budget import Budget
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.problem import PackingProblem

MAX_CAPACITY = 200_000
MAX_CONSTRUCTION_BITS = 2e10  # classes times items times the bits of one operation
MIN_OPERATION_BITS = 1000  # An operation on a shorter integer is no faster.
KICK_PERIOD = 120  # steps
STEPS_PER_CLOCK_CHECK = 256


def is_applicable(problem: PackingProblem) -> bool:
    """Return whether `problem` is classical bin packing, and small enough for bit sets."""
    if problem.capacity.shape != (1, 1) or problem.has_groups:
        return False
    capacity = int(problem.capacity[0, 0])
    bit_count = problem.class_count * problem.item_count * max(capacity, MIN_OPERATION_BITS)
    has_distinct_sizes = len(set(problem.size[:, 0].tolist()) - {0}) == problem.class_count
    return capacity <= MAX_CAPACITY and bit_count <= MAX_CONSTRUCTION_BITS and has_distinct_sizes


def pack_by_subset_sum(incumbent: Incumbent, step_limit: int, seed: int, budget: Budget) -> None:
    """Construct a packing by minimum bin slack, and remove bins until `step_limit` steps remove none."""
    problem = incumbent.problem
    capacity = int(problem.capacity[0, 0])
    sizes = problem.size[:, 0].tolist()
    bins = _construct_minimum_slack(dict(zip(sizes, problem.count.tolist(), strict=True)), capacity)
    generator = random.Random(seed)
    while len(bins) > 2 and len(bins) * problem.cost[0] > incumbent.bound * (1 + 1e-9):
        fewer_bins = _remove_bin(bins, capacity, step_limit, generator, budget)
        if fewer_bins is None:
            break
        bins = fewer_bins
    class_of_size = {size: index for index, size in enumerate(sizes)}
    incumbent.offer(Bins.from_lists([0] * len(bins), [[class_of_size[size] for size in sizes] for sizes in bins]))


def _construct_minimum_slack(count: dict[int, int], capacity: int) -> list[list[int]]:
    """Fill each bin with the largest remaining size and the fullest subset of the others, preferring large sizes."""
    bins = []
    sizes = sorted(count)
    while sizes:
        largest = sizes[-1]
        count[largest] -= 1
        free = capacity - largest
        mask = (2 << free) - 1
        reachable = 1
        history = []
        for size in reversed(sizes[: bisect_left(sizes, free + 1)]):
            for _ in range(min(count[size], free // size)):
                history.append((size, reachable))
                reachable |= (reachable << size) & mask
            if reachable >> free:
                break
        load = reachable.bit_length() - 1
        contents = [largest]
        for size, earlier in reversed(history):
            if not earlier >> load & 1:
                contents.append(size)
                load -= size
        count[largest] += 1
        copies = Counter(contents)
        repetitions = min(count[size] // copy_count for size, copy_count in copies.items())
        bins += [contents] * repetitions
        for size, copy_count in copies.items():
            count[size] -= repetitions * copy_count
            if not count[size]:
                sizes.remove(size)
    return bins


def _remove_bin(
    bins: list[list[int]], capacity: int, step_limit: int, generator: random.Random, budget: Budget
) -> list[list[int]] | None:
    """Return a packing with one bin fewer, or None. This is a form of consistent neighbourhood search.

    The items of the three emptiest bins form a pool. Each step refills one other bin as fully as possible from its own
    items and the pool, with random ties, until the pool fits in two bins.
    """
    ordered = sorted(bins, key=sum)
    pool = [size for contents in ordered[:3] for size in contents]
    kept = ordered[3:]
    unfilled = [index for index, contents in enumerate(kept) if sum(contents) < capacity]
    draw = generator.random
    has_changed = True
    for step in range(step_limit):
        if has_changed and sum(pool) <= 2 * capacity:
            first, second = _split_fullest(pool, capacity)
            if sum(second) <= capacity:
                return [contents for contents in (*kept, first, second) if contents]
        if not kept or (step % STEPS_PER_CLOCK_CHECK == 0 and budget.expired):
            break
        if step % KICK_PERIOD == KICK_PERIOD - 1:
            # The pool collects sizes that fit nowhere, so some of them replace a bin even if they fill it less.
            index = int(draw() * len(kept))
            generator.shuffle(pool)
            subset, rest = _split_fullest(pool, capacity)
            pool = rest + kept[index]
            kept[index] = subset
            unfilled = [index for index, contents in enumerate(kept) if sum(contents) < capacity]
        index = unfilled[int(draw() * len(unfilled))] if unfilled and step % 3 == 0 else int(draw() * len(kept))
        # Sizes that come first are preferred: either the pool's, or the large ones, which leaves a flexible pool.
        sizes = pool + kept[index]
        if draw() < 0.5:
            sizes.sort(key=lambda size: -size * (0.5 + draw()))
        previous = kept[index]
        kept[index], pool = _split_fullest(sizes, capacity)
        has_changed = kept[index] != previous
        if sum(previous) < capacity == sum(kept[index]):
            unfilled.remove(index)
    return None


def _split_fullest(sizes: list[int], capacity: int) -> tuple[list[int], list[int]]:
    """Return a subset with the highest sum up to `capacity`, in which early sizes are preferred, and the rest."""
    mask = (2 << capacity) - 1
    reachable = 1
    history = []
    for size in reversed(sizes):
        history.append(reachable)
        reachable |= (reachable << size) & mask
    load = reachable.bit_length() - 1
    subset = []
    rest = []
    for size in sizes:
        later = history.pop()
        if size <= load and later >> (load - size) & 1:
            subset.append(size)
            load -= size
        else:
            rest.append(size)
    return subset, rest
