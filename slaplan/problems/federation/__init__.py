"""Federation: which VMs migrate between hosts, data centres and partners."""

from slaplan.problems.federation.generators import FAMILIES
from slaplan.problems.federation.problem import TABLE_NAMES, Federation, read_scenario

__all__ = ["FAMILIES", "TABLE_NAMES", "Federation", "read_scenario"]
