"""The information that a strategy has about the VMs that its provider owns or hosts."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.federation.state import SimulationState
from slaplan.problems.federation.usage import MILLI, RAM


class Residents:
    """Some VMs with their latest known use and the state of their SLAs, as `Site.residents` returns them.

    Each array has a row for each VM.

    Attributes
    ----------
    vms : ndarray
        The VM indices.
    use : ndarray
        The latest known use in thousandths of a GHz and of a GB, with shape (vms, 2).
    """

    def __init__(self, state: SimulationState, vms: Ints) -> None:
        self._state = state
        self._slas = state.problem.vms
        self.vms = vms
        self.use = state.use[vms, :, np.maximum(state.start[vms], state.tick - 1)]

    @property
    def size(self) -> Ints:
        """The provisioned thousandths, with shape (vms, 2)."""
        return self._slas.size[self.vms]

    @property
    def rank(self) -> Ints:
        """The rank of the SLA category, from 0 for the lowest."""
        return self._slas.rank[self.vms]

    @property
    def shortage_penalty(self) -> Floats:
        """The penalty per thousandth not delivered and tick, with shape (vms, 2)."""
        return self._slas.shortage_penalty[self.vms]

    @property
    def remaining_downtime(self) -> Floats:
        """The seconds of downtime that the SLA still allows. It is negative once the SLA is violated."""
        return self._slas.allowed_downtime[self.vms] - self._state.downtime[self.vms]

    @property
    def remaining_migrations(self) -> Floats:
        """The number of migrations that the SLA still allows. It may be negative or infinite."""
        return self._slas.max_migrations[self.vms] - self._state.migration_count[self.vms]

    def compute_migration_penalty(self, seconds: float, is_exhausted: bool = False) -> Floats:
        """Compute the penalty of one more migration of each VM.

        Parameters
        ----------
        seconds : float
            The downtime of the migration, without the part that depends on RAM.
        is_exhausted : bool
            Whether to assume that the SLA's allowances are used up.

        Returns
        -------
        ndarray
            The sum of the downtime penalty and the migration penalty.
        """
        downtime = seconds + self._state.problem.settings.downtime.per_gb / MILLI * self.use[:, RAM]
        if is_exhausted:
            excess_downtime = downtime
            exceeds_limit = self.remaining_migrations < np.inf
        else:
            excess_downtime = np.minimum(np.maximum(downtime - self.remaining_downtime, 0), downtime)
            exceeds_limit = self.remaining_migrations < 1
        count_penalty = np.where(exceeds_limit, self._slas.migration_penalty[self.vms], 0.0)
        return excess_downtime * self._slas.downtime_penalty[self.vms] + count_penalty
