"""The quotas and skews that a migration must keep, and the overrides that raise them."""

from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.problems.placement.instance import Instance


@dataclass(frozen=True, eq=False)
class MigrationLimits:
    """The scenario's limits, or higher ones that are tried after a deadlock."""

    instance: Instance
    quota: Floats  # (offerings,) equal for the offerings of one base type
    skew_increment: int = 0  # added to each group's `max_skew`

    def with_quota(self, base_type: int, quota: int) -> "MigrationLimits":
        """Return a copy in which `quota` VMs of `base_type` may run."""
        return replace(self, quota=np.where(self.instance.types.base_type == base_type, quota, self.quota))

    def with_higher_skew(self) -> "MigrationLimits":
        """Return a copy in which each `max_skew` is higher by 1."""
        return replace(self, skew_increment=self.skew_increment + 1)

    def build_overrides(self) -> dict[str, int | str]:
        """Return the overrides that give the scenario these limits."""
        types = self.instance.source.types
        overrides: dict[str, int | str] = {
            f"vm_types.{types.type_name[offering]}.quota": int(self.quota[offering])
            for offering in np.flatnonzero(self.quota != types.quota).tolist()
        }
        if self.skew_increment:
            overrides["requests.max_skew"] = f"+{self.skew_increment}"
        return overrides
