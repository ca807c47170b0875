"""Scaling: when a sharded cluster grows and shrinks, across clouds."""

from slaplan.problems.scaling.generators import FAMILIES
from slaplan.problems.scaling.problem import TABLE_NAMES, Scaling, read_scenario

__all__ = ["FAMILIES", "TABLE_NAMES", "Scaling", "read_scenario"]
