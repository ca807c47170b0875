"""Scaling: when a sharded cluster grows and shrinks, across clouds."""

from slaplan.heuristics.scaling.forecasts import Seasonal
from slaplan.heuristics.scaling.user_policy import Moment
from slaplan.io.scenario import generate_arguments
from slaplan.methods.scaling.controller import Controller, Decision
from slaplan.methods.scaling.user_policy import rhc_with
from slaplan.problems.scaling import FAMILIES, Scaling
from slaplan.problems.scaling.plan import Plan

__all__ = ["FAMILIES", "Controller", "Decision", "Moment", "Plan", "Scaling", "Seasonal", "generate", "rhc_with"]


def generate(family: str = "daily", **parameters: object) -> Scaling:
    """Generate a seeded scaling problem.

    Parameters
    ----------
    family
        "daily", "paper" or "paper-spikes".
    **parameters
        `size`, the number of samples, and `seed`. "daily" also takes `types` and `count`, the VMs of each type.

    Returns
    -------
    Scaling
        The problem.

    Raises
    ------
    InputError
        If the family or a parameter is invalid.
    """
    return Scaling(**generate_arguments(FAMILIES, {"family": family, **parameters}, "generate"))
