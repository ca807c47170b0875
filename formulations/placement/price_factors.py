"""The linear programs that choose the price factors of a snapshot's commitments. Their results only guide a search."""

import highspy
import numpy as np

from slaplan.core.arrays import Floats
from slaplan.formulations.placement.packing.integer_program import add_covering_rows
from slaplan.formulations.solver import ModelBuilder
from slaplan.formulations.solver.highs import create_highs_instance
from slaplan.problems.placement.commitments.linearization import (
    MIN_SEARCH_FACTOR,
    compute_max_factors,
    estimate_factors,
    linearize_prices,
)
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.bounds import build_covering_rows
from slaplan.problems.placement.packing.snapshot import SnapshotPacking


def compute_shadow_factors(instance: Instance) -> Floats:
    """Return the shadow prices of the owned levels in the linear program over the numbers of VMs."""
    commitments = get_commitments(instance)
    max_factors = compute_max_factors(commitments)
    problem = SnapshotPacking.from_instance(linearize_prices(instance, max_factors)).problem
    rent = instance.types.price * commitments.horizon_hours
    covered_rent = np.where(commitments.type_commitment == np.arange(len(commitments))[:, None], rent, 0.0)
    unit = float(problem.cost.mean()) or 1.0
    builder = ModelBuilder()
    fleet = builder.add_columns((problem.cost - max_factors @ covered_rent) / unit, integer=False)
    excess = builder.add_columns(max_factors, integer=False)
    level_rows = builder.add_rows(upper=commitments.min_level * commitments.horizon_hours / unit)
    builder.add_coefficients(level_rows[:, None], fleet, covered_rent / unit)
    builder.add_coefficients(level_rows, excess, -1)
    builder.add_coefficients(builder.add_rows(upper=problem.quota_limit)[:, None], fleet, problem.quota_usage)
    add_covering_rows(builder, build_covering_rows(problem), fleet)
    solution = _solve_program(builder)
    if solution is None:
        return estimate_factors(instance)
    factors = np.minimum((-np.array(solution.row_dual)[level_rows]).clip(MIN_SEARCH_FACTOR), max_factors)
    return np.where((commitments.min_level == 0) | np.isclose(factors, max_factors), max_factors, factors)


def maximize_lowest_plane(intercepts: Floats, slopes: Floats, lower: Floats, upper: Floats) -> Floats | None:
    """Return the factors within the bounds that maximize the minimum of `intercepts + slopes @ factors`.

    The (planes,) `intercepts` and the (planes, commitments) `slopes` must be scaled to about 1.
    """
    builder = ModelBuilder()
    factors = builder.add_columns(0.0, lower, upper, integer=False)
    height = builder.add_columns(-1.0, lower=-np.inf, integer=False)
    rows = builder.add_rows(upper=intercepts)
    builder.add_coefficients(rows, height)
    builder.add_coefficients(rows[:, None], factors, -slopes)
    solution = _solve_program(builder)
    return None if solution is None else np.array(solution.col_value)[factors].clip(lower, upper)


def _solve_program(builder: ModelBuilder) -> highspy.HighsSolution | None:
    highs = create_highs_instance(builder.build(), {})
    highs.run()
    return highs.getSolution() if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal else None
