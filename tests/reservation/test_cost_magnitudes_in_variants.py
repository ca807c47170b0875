"""Proofs and bounds of `search` in each variant against exhaustive search, with costs from 0 and 1e-9 up to 1e15."""

import random

import numpy as np
import pytest
from reservation.instances import build_problem
from reservation.reference import enumerate_plans
from test_cost_magnitudes import LIMITS, SEEDS, assert_proves_optimum, draw_cost

import slaplan

MAX_SERVERS = 21  # at these loads, one more server saves less than 1e-24 of the cost of rejecting everything


@pytest.mark.filterwarnings("error:Discarded")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("variant", [{"buffer": 2}, {"exclusive": True}, {"times": [0.5, 1.5]}], ids=str)
def test_variant_optimum_is_proven_at_any_cost_magnitude(seed, variant):
    rng = random.Random(f"{seed}{variant}")
    problem = build_problem(
        rates=[rng.uniform(0.05, 0.2) for _ in range(2)],
        targets=[rng.choice([np.nan, 0.3, 0.002]) for _ in range(2)],
        costs=[draw_cost(rng, rng.uniform(0.1, 20)), rng.choice([1e6, 1e9, 1e15])][:: rng.choice([1, -1])],
        server_price=draw_cost(rng, 1) or 1,
        servers=rng.choice([None, None, 2, 6]),
        **variant,
    )
    optimum = problem.price_limits(enumerate_plans(2, problem.servers or MAX_SERVERS)).min()
    assert_proves_optimum(slaplan.solve(problem, "search", **LIMITS), optimum)
