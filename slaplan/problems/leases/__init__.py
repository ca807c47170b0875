"""Leases: which lease runs where and when, across sites."""

from slaplan.problems.leases.generators import FAMILIES
from slaplan.problems.leases.problem import TABLE_NAMES, Leases, read_scenario

__all__ = ["FAMILIES", "TABLE_NAMES", "Leases", "read_scenario"]
