"""A search over fleets: it proposes a fleet that is cheaper than the incumbent, and tries to fit all items in it."""

import math

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.packing.construction import downgrade_bins
from slaplan.heuristics.placement.packing.overload import OverloadSearch
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.bounds import CoveringRows
from slaplan.problems.placement.packing.incumbent import Incumbent

STEPS_PER_CHECK = 40
INITIAL_STALL_STEPS = 200  # without a lower overload, after which a fleet is abandoned
STALL_GROWTH = 1.5  # after each failure, with one offering
MIXED_STALL_GROWTH = 1.05  # with several offerings, where there are many other fleets to try
MAX_PROPOSAL_ELEMENTS = 100_000  # proposals times covering rows
MAX_PROPOSAL_COUNT = 3000
MIN_PROPOSAL_COUNT = 300
MIN_PROGRESS = 0.8  # the factor by which the overload of a given fleet must fall in each period
NO_BIN = -1


class FleetSearch:
    """The search's state between calls. `start` holds feasible bins, perhaps without some items."""

    def __init__(self, incumbent: Incumbent, rows: CoveringRows, start: Bins, random: np.random.Generator) -> None:
        self._incumbent = incumbent
        self._problem = incumbent.problem
        is_used = rows.demand > 0
        # (offerings + 1, rows) as fractions of the demand. The last entry is for NO_BIN.
        self._supply = np.vstack([rows.supply[is_used].T / rows.demand[is_used], np.zeros(is_used.sum())])
        self._start = start
        self._random = random
        self._search: OverloadSearch | None = None
        self._min_overload = math.inf
        self._last_improvement_step = 0
        self._stall_steps = float(INITIAL_STALL_STEPS)

    def run_steps(self, step_count: int, budget: Budget) -> None:
        """Continue the search until about `step_count` steps in a row have found no better solution."""
        incumbent = self._incumbent
        remaining_steps = step_count
        while remaining_steps > 0 and not (incumbent.poll_is_solved() or budget.expired):
            remaining_steps -= STEPS_PER_CHECK
            if self._search is None or self._problem.cost[self._search.offering].sum() > incumbent.target_cost:
                self._search = self._start_attempt()
                self._min_overload = math.inf
            search = self._search
            if search is None:
                continue
            if search.run_steps(STEPS_PER_CHECK, budget):
                if incumbent.offer(downgrade_bins(self._problem, search.get_bins())):
                    remaining_steps = step_count
                self._search = None
            elif (overload := search.compute_overload()) < self._min_overload:
                self._min_overload = overload
                self._last_improvement_step = search.step_count
            elif search.step_count - self._last_improvement_step > self._stall_steps:
                self._stall_steps *= STALL_GROWTH if self._problem.offering_count == 1 else MIXED_STALL_GROWTH
                self._search = None
            elif self._problem.offering_count > 1:
                search.upgrade_bins(incumbent.target_cost)

    def try_fleet(self, fleet: Ints, budget: Budget) -> bool:
        """Try to fit all items in `fleet`, the number of bins of each offering, and return whether that succeeds."""
        offering = np.repeat(np.arange(len(fleet)), fleet)
        bins = self._incumbent.bins or self._start
        # Each bin of the incumbent keeps its items if the fleet has a bin of its offering for it.
        order = np.argsort(bins.offering, kind="stable")
        new_index = np.empty(len(bins), dtype=np.int64)
        rank = np.arange(len(bins)) - np.searchsorted(bins.offering[order], bins.offering[order])
        new_index[order] = np.searchsorted(offering, bins.offering[order]) + rank
        is_kept = (new_index < np.cumsum(fleet)[bins.offering])[bins.bin_index]
        search = OverloadSearch(self._problem, offering, self._random)
        if not search.assign_items(new_index[bins.bin_index[is_kept]], bins.item_class[is_kept]):
            return False
        min_overload = math.inf
        stall_steps = max(self._stall_steps, 4 * len(offering), self._problem.item_count / 4)
        while (overload := search.compute_overload()) < MIN_PROGRESS * min_overload and not budget.expired:
            min_overload = overload
            if search.run_steps(int(stall_steps), budget):
                self._incumbent.offer(downgrade_bins(self._problem, search.get_bins()))
                return True
        return False

    def _start_attempt(self) -> OverloadSearch | None:
        bins = self._incumbent.bins or self._start
        is_too_costly = self._problem.compute_cost(bins) > self._incumbent.target_cost
        offering = self._propose_fleet(bins) if is_too_costly else self._extend_fleet(bins.offering)
        if offering is None or (offering == NO_BIN).all():
            return None
        item_offering = offering[bins.bin_index]
        is_kept = (item_offering != NO_BIN) & self._problem.fits[item_offering, bins.item_class]
        new_index = np.cumsum(offering != NO_BIN) - 1
        search = OverloadSearch(self._problem, offering[offering != NO_BIN], self._random)
        return search if search.assign_items(new_index[bins.bin_index[is_kept]], bins.item_class[is_kept]) else None

    def _extend_fleet(self, offering: Ints) -> Ints:
        """Add large bins while the quotas allow them, up to twice the fleet's size."""
        problem = self._problem
        volume = self._supply[:-1].sum(axis=1) * self._random.uniform(0.5, 1, problem.offering_count)
        for _ in range(len(offering) + 1):
            is_available = problem.is_allowed_beside(offering)
            if not is_available.any():
                break
            offering = np.append(offering, np.where(is_available, volume, -1).argmax())
        return offering

    def _propose_fleet(self, bins: Bins) -> Ints | None:
        """Change or remove two bins so that the cost falls and the covering rows keep much slack."""
        problem = self._problem
        random = self._random
        fill = bins.compute_load(problem.size) / problem.capacity[bins.offering].clip(1)
        emptiness = 1.02 - (fill.max(axis=1) + fill.mean(axis=1)) / 2
        if problem.offering_count == 1:
            removed = (emptiness * random.uniform(0.5, 1, len(bins))).argmax()
            return np.where(np.arange(len(bins)) == removed, NO_BIN, bins.offering)
        count = int(
            np.clip(MAX_PROPOSAL_ELEMENTS / max(self._supply.shape[1], 1), MIN_PROPOSAL_COUNT, MAX_PROPOSAL_COUNT)
        )
        fleet = np.append(bins.offering, NO_BIN)  # The extra position lets a proposal add a bin.
        probability = np.append(emptiness, emptiness.mean())
        changed = random.choice(len(fleet), (count, 2), p=probability / probability.sum())
        old = fleet[changed]
        is_usable = problem.is_allowed_beside(bins.offering)
        is_usable[bins.offering] = True
        # Half of the new offerings come from the fleet itself, whose offerings are known to suit the items.
        new = np.where(
            random.random((count, 2)) < 0.5,
            random.choice(np.flatnonzero(is_usable), (count, 2)),
            random.choice(fleet, (count, 2)),
        )
        new[: count // 3, 0] = NO_BIN
        new[::4, 1] = old[::4, 1]
        cost = np.append(problem.cost, 0.0)
        saving = (cost[old] - cost[new]).sum(axis=1)
        total_cost = problem.compute_cost(bins)
        is_valid = (total_cost - saving <= self._incumbent.target_cost) & (changed[:, 0] != changed[:, 1])
        is_valid &= total_cost - saving >= self._incumbent.bound * (1 - 1e-9)
        changed, old, new, saving = (array[is_valid] for array in (changed, old, new, saving))
        slack = self._supply[fleet].sum(axis=0) - 1 + (self._supply[new] - self._supply[old]).sum(axis=1)
        min_slack = slack.min(axis=1, initial=1.0) + 1e-9
        # The score is the slack of the tightest row, with a reward for the saving and some noise.
        noise = random.random(len(saving)) * random.random() * min_slack.max(initial=0) / 2
        score = min_slack + random.uniform(0, 1.3) * saving / total_cost + noise / math.sqrt(len(bins))
        candidates = np.flatnonzero(min_slack >= 0)
        for index in candidates[np.argsort(-score[candidates], kind="stable")][:MIN_PROPOSAL_COUNT]:
            offering = fleet.copy()
            offering[changed[index]] = new[index]
            if problem.is_valid_fleet(offering[offering != NO_BIN]):
                return offering
        return None
