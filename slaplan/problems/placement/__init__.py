"""Placement: which VMs to rent, and which tenant goes on which."""

from slaplan.problems.placement.generators import FAMILIES
from slaplan.problems.placement.problem import TABLE_NAMES, Placement, read_scenario

__all__ = ["FAMILIES", "TABLE_NAMES", "Placement", "read_scenario"]
