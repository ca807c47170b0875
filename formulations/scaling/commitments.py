"""The commitments in both MILPs: a variable for each level, and one for the spend above it in each period."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyomo.core as pyo
from scipy import sparse

from slaplan.core.arrays import Floats
from slaplan.formulations.scaling.matrix_model import Affine, MatrixModel
from slaplan.problems.commitments.terms import NO_COMMITMENT, SpendCurve
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Rentals:
    """Intervals of time, each with the VMs that are paid for throughout it."""

    start: Floats  # (intervals,) seconds
    end: Floats
    counts: Affine  # (intervals × types)


def add_commitments(builder: MatrixModel, problem: Instance, rentals: Sequence[Rentals]) -> Affine:
    """Add `commitment_level` and `excess_spend`, and return the sum of the commitments' net costs."""
    commitments = problem.commitments
    assert commitments is not None
    periods = _split_periods(problem.timeline.price_timeline, rentals)
    hours = periods.seconds / 3600
    shape = (len(hours), len(commitments))
    spend = Affine.from_constant(np.zeros(shape))
    for rental in rentals:
        spend += _compute_spend(problem, periods, rental)

    def encode_levels(values: Floats) -> Floats:
        columns = spend.compute_values(values).reshape(shape).T
        return commitments.choose_levels([SpendCurve.from_periods(column, hours) for column in columns])

    max_level = np.clip(problem.max_spend, commitments.min_level, commitments.max_level)
    level = builder.add_variables("commitment_level", shape[1:], pyo.NonNegativeReals, None, encode_levels)
    for variable, lower, upper in zip(
        builder.model.commitment_level.values(), commitments.min_level, commitments.max_level, strict=True
    ):
        variable.bounds = (float(lower), float(upper) if np.isfinite(upper) else None)
    excess = builder.add_positive_part(
        "excess_spend",
        shape,
        spend - level.take_entries(np.tile(np.arange(len(commitments)), len(hours))),
        np.tile(-max_level, len(hours)),
        np.tile(problem.max_spend, len(hours)),
        is_exact=False,
    )
    builder.model.commitments = pd.DataFrame({"name": commitments.names, "discount": commitments.discount})
    builder.model.spend_periods = pd.DataFrame({"start": periods.edges[:-1], "end": periods.edges[1:]})
    fees = (level * commitments.paid_hours).sum_entries()
    return fees + ((excess - spend) * hours.repeat(len(commitments))).sum_entries()


def _split_periods(prices: Timeline, rentals: Sequence[Rentals]) -> Timeline:
    """Return the periods in which the prices and the paid VMs of every plan are constant."""
    times = np.concatenate([prices.edges, *(time for rental in rentals for time in (rental.start, rental.end))])
    edges = np.unique(times.clip(max=prices.end))
    return Timeline(edges, np.zeros(len(edges) - 1), prices.prices[prices.find_segments(edges[:-1])])


def _compute_spend(problem: Instance, periods: Timeline, rental: Rentals) -> Affine:
    """Return the (periods × commitments) list price per hour of the VMs of `rental`."""
    assert problem.commitments is not None
    type_commitment = problem.commitments.type_commitment
    covered_types = np.flatnonzero(type_commitment != NO_COMMITMENT)
    interval, period, seconds = periods.intersect_intervals(rental.start, rental.end)
    interval = interval[seconds > 0, None]
    period = period[seconds > 0, None]
    rows = period * len(problem.commitments) + type_commitment[covered_types]
    columns = interval * len(type_commitment) + covered_types
    prices = sparse.csr_array(
        (periods.prices[period, covered_types].ravel(), (rows.ravel(), columns.ravel())),
        shape=(len(periods.load) * len(problem.commitments), len(rental.counts)),
    )
    return Affine(prices @ rental.counts.matrix, prices @ rental.counts.constant)
