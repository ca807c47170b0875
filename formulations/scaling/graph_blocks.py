"""The transition graph of a long workload as tiers for `BlockSolver`.

Each step is split into ticks, within which the load and the prices are constant. The cost of an arc, plus the value at
its end, is then a fixed linear function of a window of rates and values, so a step is one sparse matrix product.
"""

from functools import partial

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges
from slaplan.core.budget import Budget
from slaplan.formulations.scaling.blocks import (
    RELAXED,
    TIE_FACTOR,
    BlockSolver,
    Subpath,
    Tracer,
    get_reference_prices,
    has_several_blocks,
)
from slaplan.problems.scaling.graph import Graph
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import Phases, compute_violation_rate
from slaplan.problems.scaling.pricing import Weights, factorize_counts, factorize_rows

MAX_TICKS_PER_STEP = 15
MAX_WINDOW_TICKS = 64  # in the longest change; running totals price longer ones faster
MAX_ARCS = 100_000
TICK_TOLERANCE = 1e-7  # of a tick
BATCH_CELLS = 60_000  # arcs × blocks, which fit in the cache
CHUNK_STEPS = 8  # whose rates are computed at once


def count_ticks_per_step(problem: Instance, graph: Graph) -> int | None:
    """Return the number of ticks in a step, or None if solving by blocks does not apply or does not pay."""
    if problem.cluster.transition.overlap or problem.cluster.configurations is None or graph.target.size > MAX_ARCS:
        return None
    if not has_several_blocks(problem) or not has_several_blocks(problem, graph.max_lag):
        return None
    for tick_count in range(1, min(MAX_TICKS_PER_STEP, MAX_WINDOW_TICKS // graph.max_lag) + 1):
        ticks = problem.timeline.edges * (tick_count / problem.cluster.step)
        if np.abs(ticks - np.rint(ticks)).max() <= TICK_TOLERANCE:
            return tick_count
    return None


def build_solver(problem: Instance, graph: Graph, tick_count: int, weights: Weights, budget: Budget) -> BlockSolver:
    """Run the backward pass over `graph`, with the `tick_count` that `count_ticks_per_step` has returned."""
    start = graph.find_index(problem.initial)
    assert start is not None
    build_tier = partial(_GraphTier, problem, graph, tick_count, weights, budget)
    return BlockSolver(problem, graph.configurations, start, graph.max_lag, build_tier, weights, budget)


class _GraphTier:
    """The configurations up to `max_rent`, and a last state for all others.

    That state has no violations and the lowest rent of the others. It is entered at once, and left by their arcs.
    The rows of a tick are the states' values, the penalty rates, the rents, the last state's rent, 1 and infinity.
    """

    def __init__(
        self, problem: Instance, graph: Graph, tick_count: int, weights: Weights, budget: Budget, max_rent: float
    ) -> None:
        self._problem = problem
        self._tick_count = tick_count
        self._weights = weights
        self._budget = budget
        self._max_lag = graph.max_lag
        prices = get_reference_prices(problem)
        is_inside = graph.configurations @ prices <= max_rent
        self._inside_count = int(is_inside.sum())
        self.state_map = np.where(is_inside, np.cumsum(is_inside) - 1, self._inside_count)
        self.origins = np.append(np.flatnonzero(is_inside), np.full(int(not is_inside.all()), RELAXED))
        subsets = problem.cluster.subsets
        rents = subsets @ prices
        # Every configuration outside the tier contains one of these sets.
        is_minimal = (rents > max_rent) & (
            rents - np.where(subsets > 0, prices, np.inf).min(axis=1) <= max_rent * TIE_FACTOR
        )
        self._minimal_sets = subsets[is_minimal]
        self._build_matrix(graph)
        self.batch_size = max(BATCH_CELLS // self._matrix.shape[0], 1)

    def _build_matrix(self, graph: Graph) -> None:
        """Build the matrix whose rows are (slots × inside states) arcs, and then the arcs from the last state."""
        from scipy.sparse import csr_array

        inside_count = self._inside_count
        target_map = np.append(self.state_map, inside_count)[graph.target]
        source, slot = np.nonzero(target_map < inside_count)
        tier_source = self.state_map[source]
        is_inner = tier_source < inside_count
        tier_slot = np.arange(len(source)) - source.searchsorted(source)
        self._slot_count = int(tier_slot[is_inner].max()) + 2  # the last slot leads to the last state
        inner_count = self._slot_count * inside_count
        arc = np.where(is_inner, tier_slot * inside_count + tier_source, inner_count + np.cumsum(~is_inner))
        arc_count = inner_count + 1 + int((~is_inner).sum())
        target = target_map[source, slot]
        lag = graph.lag[source, slot]
        moves = np.full((2, inner_count), RELAXED)
        moves[:, arc[is_inner]] = target[is_inner], lag[is_inner]
        self._targets, self._lags = moves.tolist()

        before = graph.configurations[source]
        after = graph.configurations[graph.target[source, slot]]
        terms = self._list_rate_terms(arc, Phases.from_changes(graph.cluster.transition, before, after), lag)
        outer_rent_row = self._row_count - 3
        terms.append((arc, lag * self._tick_count, target, 1.0))
        terms.append((arc[slot > 0], 0, outer_rent_row + 1, self._weights.changes))
        is_exit = ((target_map == inside_count) & (graph.target < len(graph))).any(axis=1)
        exits = self.state_map[is_exit & (self.state_map < inside_count)] + inner_count - inside_count
        outer_arcs = np.append(exits, inner_count)
        terms.append((outer_arcs, self._tick_count, inside_count, 1.0))
        tick_seconds = graph.cluster.step / self._tick_count
        terms.append((outer_arcs[:, None], np.arange(self._tick_count), outer_rent_row, tick_seconds))
        terms.append((np.setdiff1d(np.arange(arc_count), np.append(arc, outer_arcs)), 0, outer_rent_row + 2, 1.0))
        columns = zip(*(np.broadcast_arrays(*term) for term in terms), strict=True)
        arcs, ticks, rows, factors = (np.concatenate([part.ravel() for part in column]) for column in columns)
        shape = (arc_count, (self._max_lag * self._tick_count + 1) * self._row_count)
        self._matrix = csr_array((factors, (arcs, ticks * self._row_count + rows)), shape=shape)
        self._matrix.eliminate_zeros()

    def _list_rate_terms(self, arc: Ints, phases: Phases, lag: Ints) -> list[tuple[Ints | float, ...]]:
        """Assign the rows of rates, and return the arc, tick, row and seconds of each term of the arcs' costs."""
        cluster = self._problem.cluster
        serving = np.concatenate(list(phases.serving))
        paid = np.concatenate(list(phases.paid))
        service = cluster.compute_service(serving)
        penalties = self._weights.compute_violation_weights(service)
        overhead = phases.overhead.ravel() * self._weights.overhead
        penalty_row, sample = factorize_rows(service.throughput, service.drop, penalties, overhead)
        self._service_rows = [part[sample, None] for part in (service.throughput, service.drop, penalties, overhead)]
        rent_row, paid_sample = factorize_counts(paid, cluster)
        self._paid_sets = np.vstack([paid[paid_sample], self._minimal_sets])
        self._first_rent_row = self._inside_count + 1 + len(sample)
        self._row_count = self._first_rent_row + len(paid_sample) + 3
        tick_seconds = cluster.step / self._tick_count
        bounds = phases.compute_boundaries(lag * cluster.step)
        phase, tick = concatenate_ranges(np.zeros(len(paid), dtype=np.int64), np.tile(lag * self._tick_count, 3))
        start = np.maximum(bounds[:-1].ravel()[phase], tick * tick_seconds)
        seconds = np.minimum(bounds[1:].ravel()[phase], (tick + 1) * tick_seconds) - start
        is_used = seconds > 0
        phase = phase[is_used]
        rows = (penalty_row + self._inside_count + 1, rent_row + self._first_rent_row)
        return [(arc[phase % len(arc)], tick[is_used], row[phase], seconds[is_used]) for row in rows]

    def _fill_rates(self, table: Floats, segments: Ints, is_within: Floats) -> None:
        """Write the rates of (ticks, blocks) `segments` into (ticks, rows, blocks) `table`, or 0 after the end."""
        timeline = self._problem.timeline
        throughput, drop, penalties, overhead = self._service_rows
        violations = compute_violation_rate(timeline.load[segments][:, None] + overhead, throughput, drop)
        np.multiply(violations, penalties, out=table[:, self._inside_count + 1 : self._first_rent_row])
        if timeline.has_fixed_prices:
            rents = self._weights.tabulate_rents(timeline.prices[:1], self._paid_sets)[:, :, None]
        else:
            rents = self._weights.tabulate_rents(timeline.prices[segments.ravel()], self._paid_sets)
            rents = rents.reshape(*segments.shape, -1).swapaxes(1, 2)
        paid_count = len(self._paid_sets) - len(self._minimal_sets)
        table[:, self._first_rent_row : -3] = rents[:, :paid_count]
        table[:, -3] = rents[:, paid_count:].min(axis=1) if len(self._minimal_sets) else 0.0
        if not is_within.all():
            table[:, self._inside_count + 1 : -2] *= is_within[:, None]

    def solve_blocks(self, first_steps: Ints, step_count: int, terminal_values: Floats) -> tuple[Floats, Tracer]:
        """Return the values to go at each block's start. They and `terminal_values` are (blocks, max_lag, states)."""
        timeline = self._problem.timeline
        tick_count = self._tick_count
        inside_count = self._inside_count
        block_count = len(first_steps)
        window = self._max_lag * tick_count
        ticks = np.arange(step_count * tick_count + window)[:, None] + first_steps * tick_count
        times = (ticks + 0.5) * (self._problem.cluster.step / tick_count)
        segments = timeline.find_segments(times.T).T
        is_within = times < timeline.end
        table = np.zeros((CHUNK_STEPS * tick_count + window, self._row_count, block_count))
        table[:, -2:] = np.array([1.0, np.inf])[:, None]
        self._fill_rates(table[:window], segments[-window:], is_within[-window:])
        table[:window:tick_count, : len(self.origins)] = terminal_values.transpose(1, 2, 0)
        rank_type = np.min_scalar_type(self._slot_count)
        slot_ranks = np.arange(self._slot_count, 0, -1, dtype=rank_type)[:, None, None]
        ranks = np.empty((step_count, inside_count, block_count), dtype=rank_type)
        inner_count = self._slot_count * inside_count
        for stop in range(step_count, 0, -CHUNK_STEPS):
            self._budget.check()
            first = max(stop - CHUNK_STEPS, 0)
            chunk = slice(first * tick_count, stop * tick_count)
            chunk_ticks = chunk.stop - chunk.start
            table[chunk_ticks : chunk_ticks + window] = table[:window]
            self._fill_rates(table[:chunk_ticks], segments[chunk], is_within[chunk])
            for step in reversed(range(first, stop)):
                tick = (step - first) * tick_count
                arc_values = self._matrix @ table[tick : tick + window + 1].reshape(-1, block_count)
                inner_values = arc_values[:inner_count].reshape(self._slot_count, inside_count, block_count)
                values = np.minimum.reduce(inner_values, out=table[tick, :inside_count])
                np.minimum.reduce(arc_values[inner_count:], out=table[tick, inside_count])
                # This is several times faster than `argmin` along the first axis.
                np.maximum.reduce((inner_values <= values * TIE_FACTOR) * slot_ranks, out=ranks[step])
        start_values = table[:window:tick_count, : len(self.origins)].transpose(2, 0, 1)
        return start_values, partial(self._trace_block, first_steps, self._slot_count - ranks)

    def _trace_block(self, first_steps: Ints, slots: Ints, block: int, step: int, state: int) -> Subpath | None:
        first_step = first_steps.item(block)
        step_count = min(len(slots), self._problem.steps - first_step)
        offset = step - first_step
        block_slots = slots[:, :, block].data
        times = []
        states = []
        while offset < step_count:
            if not (slot := block_slots[offset, state]):
                offset += 1
                continue
            arc = slot * self._inside_count + state
            if (state := self._targets[arc]) == RELAXED:
                return None
            times.append(first_step + offset)
            states.append(state)
            offset += self._lags[arc]
        return Subpath(times, states, first_step + offset)
