"""A snapshot's node pools in the files of a result."""

import pandas as pd

from slaplan.problems.placement import Placement
from slaplan.problems.placement.plan import Plan


def build_node_pool_table(problem: Placement, plan: Plan) -> pd.DataFrame | None:
    """Return the table of `node_pools.csv`, which only a snapshot has."""
    return problem.node_pools(plan) if problem.instance.is_snapshot else None


def format_manifest(problem: Placement, plan: Plan) -> str | None:
    """Return the text of `karpenter.yaml`, which only a snapshot has."""
    return problem.format_karpenter_manifest(plan) if problem.instance.is_snapshot else None
