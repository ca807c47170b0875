"""Builders of small reservation problems."""

import numpy as np
import pandas as pd

from slaplan.reservation import Reservation


def build_problem(rates, targets, costs=None, times=None, **settings):
    table = {"class": list("abcdefghij")[: len(rates)], "arrival_rate": rates, "max_rejection": targets}
    optional = {"rejection_cost": costs, "service_time": times}
    table |= {name: values for name, values in optional.items() if values is not None}
    return Reservation(classes=pd.DataFrame(table), **settings)


def build_random_problem(seed, classes, load=3.0, times=None, **settings):
    """Build a problem in which some classes have no target or no requests. Odd seeds have rejection costs."""
    rng = np.random.default_rng([seed, classes])
    rates = rng.dirichlet(np.ones(classes)) * load * (rng.random(classes) > 0.08)
    targets = np.where(rng.random(classes) < 0.12, np.nan, 10 ** rng.uniform(-2.3, -0.2, classes))
    costs = 10 ** rng.uniform(-1, 1.3, classes) if seed % 2 else None
    return build_problem(rates, targets, costs, times, server_price=float(rng.choice([1, 0.6, 3])), **settings)
