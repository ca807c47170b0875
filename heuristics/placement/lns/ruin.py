"""The ruin operators of the search, and the orders in which removed items are inserted again."""

import random
from collections import defaultdict

from slaplan.heuristics.placement.lns.cost_model import Item, VmSequence

MAX_RUINED_SEQUENCES = 5
MAX_REMOVED_PER_SEQUENCE = 4
EMPTY_SEQUENCE_PROBABILITY = 0.15  # of removing all items of the first sequence
MOVE_EXCHANGE_PROBABILITY = 0.6  # of exchanging moves, when a limit allows no further move
WHOLE_TENANT_PROBABILITY = 0.3  # of handling consecutive items of a tenant together
TOURNAMENT_SIZE = 8


def select_items_to_remove(items: list[Item], is_at_limit: bool, rng: random.Random) -> list[Item]:
    """Select items from a few sequences that host the neighbours of a random item (related removal)."""
    uniform = rng.random
    sequence_count = 1 + int(uniform() * MAX_RUINED_SEQUENCES + 0.8)
    empties_first = uniform() < EMPTY_SEQUENCE_PROBABILITY
    if is_at_limit and uniform() < MOVE_EXCHANGE_PROBABILITY and (exchanged := _select_move_exchange(items, rng)):
        return exchanged
    sequences: list[VmSequence] = []
    removed: list[Item] = []
    for neighbour in rng.choice(rng.choice(items).neighbours):
        sequence = neighbour.sequence
        if sequence is None or sequence in sequences or (sequences and uniform() < 0.5):
            continue
        candidates = [item for item in sequence.items if item.is_free]
        count = len(candidates) if empties_first and not sequences else 1 + int(uniform() * MAX_REMOVED_PER_SEQUENCE)
        if count < len(candidates):
            _sort_removal_candidates(candidates, neighbour, rng)
        removed += candidates[:count]
        sequences.append(sequence)
        if len(sequences) == sequence_count:
            break
    if uniform() < WHOLE_TENANT_PROBABILITY:
        removed += [other for item in removed for other in (item.previous, item.next) if other and other.is_free]
    return list(dict.fromkeys(removed))


def sort_for_insertion(items: list[Item], rng: random.Random) -> list[Item]:
    """Sort `items` by a randomly selected key: perturbed cost share, latest end, earliest start or random."""
    uniform = rng.random
    draw = uniform()
    if draw < 0.5:
        return sorted(items, key=lambda item: -item.cost_share * (0.6 + uniform()))
    if draw < 0.8:
        return sorted(items, key=lambda item: -item.end)
    if draw < 0.85:
        return sorted(items, key=lambda item: item.start)
    return sorted(items, key=lambda _: uniform())


def _sort_removal_candidates(candidates: list[Item], neighbour: Item, rng: random.Random) -> None:
    """Sort by latest end, keep the order by start, or shuffle with `neighbour` first."""
    uniform = rng.random
    draw = uniform()
    if draw < 0.25:
        candidates.sort(key=lambda item: -item.end)
    elif draw > 0.5:
        candidates.sort(key=lambda item: 0.0 if item is neighbour else uniform())


def _compute_waste_per_item(item: Item) -> float:
    sequence = item.sequence
    return (sequence.cost - sequence.cost_share) / len(sequence.items) if sequence else 0.0


def _select_move_exchange(items: list[Item], rng: random.Random) -> list[Item]:
    """Select the items of a few underused sequences, and as many moved items, whose return releases moves."""
    moved_by_origin = defaultdict(list)
    for item in items:
        if item.previous and item.previous.sequence is not item.sequence:
            moved_by_origin[item.previous.sequence].append(item)
    if not moved_by_origin:
        return []
    sequences = [
        max(rng.choices(items, k=TOURNAMENT_SIZE), key=_compute_waste_per_item).sequence
        for _ in range(rng.choice((1, 1, 2, 3)))
    ]
    evacuated = [item for sequence in sequences if sequence for item in sequence.items if item.is_free]
    returned: list[Item] = []
    for moved in rng.sample(list(moved_by_origin.values()), min(len(moved_by_origin), len(evacuated))):
        if len(returned) < len(evacuated):
            returned += moved
    return list(dict.fromkeys(evacuated + returned))
