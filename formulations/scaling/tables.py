"""The DataFrames that say what the indices of both scaling models stand for."""

import numpy as np
import pandas as pd
from pyomo.core import ConcreteModel

from slaplan.problems.scaling.instance import Instance


def add_index_tables(model: ConcreteModel, problem: Instance) -> None:
    """Add `model.steps`, with the start of each step, and `model.types`."""
    cluster = problem.cluster
    model.steps = pd.DataFrame({"time": np.arange(problem.steps) * cluster.step})
    if problem.start is not None:
        model.steps["timestamp"] = problem.start + pd.to_timedelta(model.steps["time"], unit="s")
    model.types = pd.DataFrame(
        {"type": cluster.names, "provider": cluster.providers, "price": cluster.price, "count": cluster.count}
    )
