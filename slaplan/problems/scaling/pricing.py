"""Prices many arcs at many steps as differences of running totals, of which there are far fewer than arcs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.problem import Evaluation
from slaplan.problems.scaling.cluster import Cluster, ServiceLevels, compute_strides
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.phases import Phases, compute_violation_rate
from slaplan.problems.scaling.timeline import Timeline

MAX_CHUNK_CELLS = 5_000_000  # rows × segments that are held at once
MAX_PRICE_RATIO = 1e4  # between the prices in one running total


@dataclass(frozen=True)
class Weights:
    """A linear objective over a plan's metrics. The default weights give the plan's cost."""

    vm_cost: float = 1.0
    penalty: float = 1.0  # less payback
    violations: float = 0.0
    changes: float = 0.0
    overhead: float = 1.0  # the factor on the overhead's load; 0 ignores it
    coverage: Coverage | None = None  # with it, `vm_cost` includes the commitments' net cost

    @classmethod
    def for_metric(cls, metric: str) -> "Weights":
        """Return the objective that consists of `metric` alone."""
        return cls.from_multipliers({metric: 1.0}, cost=0.0)

    @classmethod
    def from_multipliers(cls, multipliers: Mapping[str, float], cost: float = 1.0) -> "Weights":
        """Return the objective that is `cost` times the plan's cost, plus each metric times its multiplier."""
        vm_cost, violations, changes = (multipliers.get(name, 0.0) for name in ("vm_cost", "violations", "changes"))
        return cls(vm_cost=cost + vm_cost, penalty=cost, violations=violations, changes=changes)

    def compute_objective(self, evaluation: Evaluation) -> float:
        """Return the objective of a priced plan. The overhead counts in full."""
        vm_cost, violations, changes = (
            evaluation.metrics[name] or 0.0 for name in ("vm_cost", "violations", "changes")
        )
        net_penalty = (evaluation.cost or 0.0) - vm_cost
        return (
            self.vm_cost * vm_cost + self.penalty * net_penalty + self.violations * violations + self.changes * changes
        )

    def tabulate_rents(self, prices: Floats, paid: Ints) -> Floats:
        """Return the (segments, sets) weighted rent per second of (sets, types) `paid` VMs at hourly `prices`."""
        rents = prices @ paid.T.astype(float) if self.coverage is None else self.coverage.tabulate_rents(prices, paid)
        return rents * (self.vm_cost / 3600)

    def compute_violation_weights(self, service: ServiceLevels) -> Floats:
        """Return the objective's weight of one violation under each set of serving VMs."""
        return self.penalty * service.penalty + self.violations


class ArcPricer:
    """Precomputes the terms that arcs share, in four layers.

    A row is the running total of one type's price, or of the penalty at one service level. A point is a row at an
    offset from an arc's start. A span is the difference of two points, or a sum of such differences over VMs. An arc is
    the sum of five spans: the penalty of each phase, the price of the new configuration, and the price of the removed
    VMs during the delay.
    """

    def __init__(self, cluster: Cluster, before: Ints, after: Ints, is_used: Bools) -> None:
        """Index the arcs from `before` to `after`, which fill the slots that `is_used` marks, in order."""
        from scipy.sparse import csr_array

        phases = Phases.from_changes(cluster.transition, before, after)
        arc_count, type_count = before.shape
        self.lag = phases.count_steps(cluster.step)
        offset_codes, self.offsets = pd.factorize(
            phases.compute_boundaries(self.lag * cluster.step).ravel()
        )  # 0 s has the code 0
        offset = offset_codes.reshape(4, arc_count)
        offset_count = len(self.offsets)
        since = offset[:-1].ravel()
        until = offset[1:].ravel()

        serving = phases.serving.reshape(-1, type_count)
        overhead = phases.overhead.ravel()
        subset, sample = factorize_counts(serving, cluster)
        service = cluster.compute_service(serving[sample])
        service_code, _ = factorize_rows(service.throughput, service.drop, service.penalty)
        penalty_span, phase = factorize_rows(
            overhead, (service_code[subset] * offset_count + since) * offset_count + until
        )
        row, sample = factorize_rows(service_code[subset[phase]], overhead[phase])
        self.overhead = overhead[phase[sample], None]
        self.service = ServiceLevels(
            *(part[subset[phase[sample]], None] for part in (service.throughput, service.drop, service.penalty))
        )
        ends = ((row + type_count) * offset_count)[:, None] + np.column_stack([until[phase], since[phase]])
        point, points = pd.factorize(ends.ravel())
        self.row, self.offset = np.divmod(np.concatenate([np.arange(type_count * offset_count), points]), offset_count)

        paid = np.concatenate([phases.paid[1], phases.paid[0] - phases.paid[1]])
        paid_until = offset[[3, 1]].ravel()
        price_span, sample = factorize_rows(factorize_counts(paid, cluster)[0] * offset_count + paid_until)
        self._phases = phases
        self._is_used = is_used
        self._cluster = cluster
        at_start = np.tile(np.arange(type_count) * offset_count, (len(sample), 1))
        priced = np.hstack([at_start + paid_until[sample, None], at_start])
        self.spans = csr_array(
            (
                np.append(np.tile([1.0, -1.0], len(phase)), np.hstack([paid[sample], -paid[sample]])),
                np.append(point + type_count * offset_count, priced),
                np.cumsum(np.repeat([0, 2, 2 * type_count], [1, len(phase), len(sample)])),
            ),
            shape=(len(phase) + len(sample), len(self.row)),
        )
        self.spans.sum_duplicates()  # a span of no length cancels
        self.spans.eliminate_zeros()

        span = np.concatenate([penalty_span, price_span + len(phase)], dtype=np.int32).reshape(5, arc_count).T.ravel()
        is_nonzero = (np.diff(self.spans.indptr) > 0).take(span).astype(float)
        first = np.append(0, 5 * np.cumsum(is_used)).astype(np.int32)
        self.arcs = csr_array((is_nonzero, span, first), shape=(len(is_used), self.spans.shape[0]))
        self.arcs.eliminate_zeros()

    def compute_costs(self, timeline: Timeline, starts: Floats, weights: Weights, budget: Budget) -> Floats:
        """Return the (slots, starts) arc costs for start times in seconds, truncated at the timeline's end."""
        if weights.coverage is not None:
            costs = self.compute_costs(timeline, starts, replace(weights, coverage=None), budget)
            costs[self._is_used] += weights.vm_cost * self._compute_net_costs(timeline, starts, weights.coverage)
            return costs
        if weights.vm_cost and not timeline.has_fixed_prices:
            prices = timeline.prices
            is_large = prices > MAX_PRICE_RATIO * prices.min(where=prices > 0, initial=np.inf)
            if is_large.any():  # in one running total, they would absorb the smaller prices that follow them
                small = replace(timeline, prices=np.where(is_large, 0.0, prices))
                large = replace(timeline, prices=np.where(is_large, prices, 0.0))
                price_weights = Weights(vm_cost=weights.vm_cost, penalty=0.0)
                return self.compute_costs(small, starts, weights, budget) + self.compute_costs(
                    large, starts, price_weights, budget
                )
        times = self.offsets[:, None] + starts
        chunk_size = max(MAX_CHUNK_CELLS // len(self.overhead), 1)
        points = self._compute_points(timeline.slice_segments(0, chunk_size), times, weights)
        for first in range(chunk_size, len(timeline.load), chunk_size):  # where samples are much finer than steps
            budget.check()
            points += self._compute_points(timeline.slice_segments(first, first + chunk_size), times, weights)
        return self.arcs @ (self.spans @ points)

    @cached_property
    def _rentals(self) -> tuple[Ints, Ints, Floats]:
        """The distinct paid sets, the (2, arcs) set during each delay and after it, and their (3, arcs) offsets."""
        paid = np.concatenate(list(self._phases.paid[:2]))
        code, sample = factorize_counts(paid, self._cluster)
        return (
            paid[sample],
            code.reshape(2, -1),
            self._phases.compute_boundaries(self.lag * self._cluster.step)[[0, 1, 3]],
        )

    def _compute_net_costs(self, timeline: Timeline, starts: Floats, coverage: Coverage) -> Floats:
        """Return the commitments' net cost of each arc, of shape (arcs, starts), or (arcs, 1) if it is constant."""
        paid, paid_index, offsets = self._rentals
        prices = timeline.price_timeline
        rates = coverage.tabulate_net_rates(prices.prices, paid) / 3600
        if len(rates) == 1 and starts[-1] + offsets.max() <= timeline.end:
            return (rates[0, paid_index] * np.diff(offsets, axis=0)).sum(axis=0)[:, None]
        distinct_offsets, offset_index = np.unique(offsets, return_inverse=True)
        offset_index = offset_index.reshape(offsets.shape)
        ends = (distinct_offsets[:, None] + starts).ravel()
        totals = prices.build_duration_matrix(np.tile(starts, len(distinct_offsets)), ends) @ rates
        totals = totals.reshape(len(distinct_offsets), len(starts), -1)
        return (
            totals[offset_index[1], :, paid_index[0]]
            + totals[offset_index[2], :, paid_index[1]]
            - totals[offset_index[1], :, paid_index[1]]
        )

    def _compute_points(self, timeline: Timeline, times: Floats, weights: Weights) -> Floats:
        """Return the (points, starts) contribution of `timeline` to the running totals at (offsets, starts) `times`."""
        service = self.service
        work = timeline.load + self.overhead * weights.overhead
        violations = compute_violation_rate(work, service.throughput, service.drop, timeline.error)
        rate = np.vstack(
            [timeline.prices.T * (weights.vm_cost / 3600), violations * weights.compute_violation_weights(service)]
        )
        total = np.zeros_like(rate)
        np.cumsum(rate[:, :-1] * timeline.seconds[:-1], axis=1, out=total[:, 1:])

        times = times.clip(timeline.edges[0], timeline.end)
        segment = timeline.find_segments(times)
        cell = segment.take(self.offset, axis=0)
        cell += self.row[:, None] * rate.shape[1]
        points = (times - timeline.edges[segment]).take(self.offset, axis=0)
        points *= rate.take(cell)
        points += total.take(cell)
        return points


def factorize_rows(*columns: Floats) -> tuple[Ints, Ints]:
    """Return a code for each row of `columns`, equal for equal rows, and the index of one row with each code."""
    code, values = pd.factorize(columns[0])
    for column in columns[1:]:
        column_codes, column_values = pd.factorize(column)
        code, values = pd.factorize(code * len(column_values) + column_codes)
    sample = np.empty(len(values), dtype=np.int64)
    sample[code] = np.arange(len(code))
    return code, sample


def factorize_counts(counts: Ints, cluster: Cluster) -> tuple[Ints, Ints]:
    """Return `factorize_rows` of (sets, types) `counts` within the pool."""
    if cluster.combination_count >= 2**62:
        return factorize_rows(*counts.T)
    return factorize_rows(counts @ compute_strides(cluster.count))
