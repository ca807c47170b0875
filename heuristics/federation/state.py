"""The state of the whole federation during a simulation. Strategies access it only through their `Site`."""

from collections import defaultdict

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import InputError
from slaplan.core.problem import TOLERANCE
from slaplan.heuristics.federation.ratings import PartnerRecord
from slaplan.problems.federation.auction import compute_final_bids, compute_first_bids
from slaplan.problems.federation.instance import Instance
from slaplan.problems.federation.shortage import allocate_shortage
from slaplan.problems.federation.usage import CPU, MAX_AMOUNT, MILLI, RAM

# The search for the next overload scans windows of ticks that grow geometrically.
MIN_SCAN_TICKS = 4
MAX_SCAN_TICKS = 256
SCAN_GROWTH = 4
LOOKAHEAD_TICKS = 1024  # `projected_load` is computed this far ahead, and a move updates only that part


class RuleViolationError(InputError):
    """A strategy made a decision, or requested information, that its provider is not permitted."""


class SimulationState:
    """The assignment of VMs to hosts at `tick`.

    The use of the previous tick is known, and so is the first sample of a VM that starts.
    """

    def __init__(self, problem: Instance, budget: Budget) -> None:
        hosts = problem.hosts
        triggers = problem.settings.triggers
        vm_count = len(problem.usage.names)
        self.problem = problem
        self.use = problem.usage.use
        self.budget = budget
        self.tick = 0
        self.plan_rows: list[tuple[int, int, int, bool]] = []

        self.capacity = np.ascontiguousarray(hosts.capacity.T)  # (2, hosts)
        self.limit = np.floor(self.capacity * triggers.at_risk * (1 + TOLERANCE)).astype(np.int64)
        urgent_limit = np.floor(self.capacity * triggers.urgent * (1 + TOLERANCE))
        self.urgent_limit = urgent_limit.clip(max=MAX_AMOUNT).astype(np.int64)
        # The load (hosts, 2, ticks) if no VM moves again. A move updates the rows of two hosts, so a tick without
        # an event needs no computation.
        self.projected_load = np.zeros((len(hosts.name), 2, problem.ticks), np.int32)
        self._projected_ticks = min(LOOKAHEAD_TICKS, problem.ticks)
        self.load = np.zeros_like(self.capacity)  # the latest known load, with this tick's moves applied
        self.hosted_vms: list[dict[int, None]] = [{} for _ in hosts.name]  # ordered sets, by time of arrival

        self.host = [-1] * vm_count
        self.start = np.zeros(vm_count, np.int64)  # of the VM's current lifetime
        self.end = [0] * vm_count
        self.last_move_tick = [-1] * vm_count
        self.contract_start = np.zeros(vm_count, np.int64)  # the tick at which the VM came to its current provider
        self.migration_count = np.zeros(vm_count, np.int64)
        self.downtime = np.zeros(vm_count)  # seconds
        self.downtime_share = np.zeros(vm_count)  # of the allowed downtime, at most 1
        self.price_factor = np.ones(vm_count)  # the share of the list price that the VM's owner pays
        self.pending_offer: tuple[int, int] | None = None  # a VM, and the partner that is selecting its host
        self.outsourced_vms: list[dict[int, None]] = [{} for _ in problem.providers.name]
        # By owner and seller.
        self.records: dict[tuple[int, int], PartnerRecord] = defaultdict(lambda: PartnerRecord(problem.settings))

        # Lists are faster than arrays for scalar access.
        self.owner: list[int] = problem.vms.owner.tolist()
        self.provider: list[int] = hosts.provider.tolist()
        self.centre: list[int] = hosts.centre.tolist()
        self._first_bids: tuple[int, Floats] | None = None  # a tick, and the bids that were computed for it

    def build_violation(self, action: str) -> RuleViolationError:
        """Return the error for a strategy's forbidden `action`, which is a predicate in the past tense."""
        return RuleViolationError(f"A strategy, at tick {self.tick}, {action}")

    def format_vm(self, vm: int) -> str:
        """Format a VM's index and name for a message."""
        return f"VM number {vm} ({self.problem.usage.names[vm]!r})"

    def get_known_use(self, vm: int) -> Ints:
        """Return the use (2,) of the previous tick, or the first sample of a VM that starts now."""
        return self.use[vm, :, self.tick - 1 if self.start.item(vm) < self.tick else self.tick]

    def _extend_projection(self, tick_count: int) -> None:
        """Make `projected_load` valid for at least `tick_count` ticks."""
        start = self._projected_ticks
        if start >= tick_count:
            return
        stop = min(tick_count + LOOKAHEAD_TICKS, self.problem.ticks)
        self._projected_ticks = stop
        for host_load, vms in zip(self.projected_load, self.hosted_vms, strict=True):
            for vm in vms:
                end = min(self.end[vm], stop)
                window = host_load[:, start:end]
                window += self.use[vm, :, start:end]

    def find_next_overload(self, max_tick: int) -> int:
        """Return the next tick that follows one with a host above its limit, or `max_tick` if that is earlier."""
        start = self.tick
        scan_ticks = MIN_SCAN_TICKS
        limit = self.limit.T[:, :, None]
        if (self.projected_load[:, :, start] > limit[:, :, 0]).any():
            return start + 1
        while start < max_tick - 1:
            stop = min(start + scan_ticks, max_tick - 1)
            self._extend_projection(stop)
            has_overload = (self.projected_load[:, :, start:stop] > limit).any(axis=(0, 1))
            if has_overload.any():
                return start + int(has_overload.argmax()) + 1
            start += scan_ticks
            scan_ticks = min(scan_ticks * SCAN_GROWTH, MAX_SCAN_TICKS)
        return max_tick

    def advance_to(self, tick: int) -> list[int]:
        """Advance to a later tick, and return the hosts whose triggers fire."""
        self._extend_projection(tick + 1)
        self.tick = tick
        self.load[:] = self.projected_load[:, :, tick - 1].T
        is_at_risk = self.load > self.limit
        if not is_at_risk.any():
            return []
        if (is_overloaded := self.load > self.capacity).any():
            for resource, host in np.argwhere(is_overloaded).tolist():
                self._record_shortage(host, resource)
        is_urgent = self.load > self.urgent_limit
        is_triggered = is_urgent[CPU] | is_urgent[RAM]
        if tick > 1:
            was_at_risk = self.limit < self.projected_load[:, :, tick - 2].T
            is_triggered |= (is_at_risk[CPU] | is_at_risk[RAM]) & (was_at_risk[CPU] | was_at_risk[RAM])
        return is_triggered.nonzero()[0].tolist()

    def _record_shortage(self, host: int, resource: int) -> None:
        """Record an incident for each guest VM that had a shortage of `resource` on `host` in the previous tick."""
        vms = np.array(list(self.hosted_vms[host]))
        seller = self.provider[host]
        owners = self.problem.vms.owner[vms]
        if (owners == seller).all():
            return
        excess = self.load[resource, [host]] - self.capacity[resource, host]
        use = self.use[vms, resource, self.tick - 1]
        penalty_rate = self.problem.vms.shortage_penalty[vms, resource]
        has_shortage = allocate_shortage(excess, np.zeros(len(vms), int), use, penalty_rate) > 0
        ratings = self.problem.settings.ratings
        weight = ratings.cpu if resource == CPU else ratings.ram
        for owner in owners[has_shortage & (owners != seller)].tolist():
            self.records[owner, seller].record_event(self.tick, incident_weight=weight)

    def start_vm(self, vm: int, end: int) -> None:
        """Begin a lifetime of `vm` that lasts until the tick `end`."""
        self.start[vm] = self.tick
        self.end[vm] = end

    def end_vm(self, vm: int) -> None:
        """Remove a VM whose lifetime has ended from its host."""
        host = self.host[vm]
        self.load[:, host] -= self.get_known_use(vm)
        del self.hosted_vms[host][vm]
        self._change_provider(vm, self.provider[host], self.owner[vm])
        self.host[vm] = -1

    def assign_vm(self, vm: int, host: int, is_auction: bool = False) -> None:
        """Place or migrate a VM, with effect from this tick."""
        tick = self.tick
        source = self.host[vm]
        if self.last_move_tick[vm] == tick or source == host:
            reason = "to the host that it is on" if source == host else "twice"
            raise self.build_violation(f"moved {self.format_vm(vm)} {reason}")
        self.budget.check()
        end = min(self.end[vm], self._projected_ticks)
        cpu, ram = self.get_known_use(vm).tolist()
        future_use = self.use[vm, :, tick:end]
        load = self.load
        seller = self.provider[host]
        previous_seller = self.owner[vm]
        if source >= 0:
            previous_seller = self.provider[source]
            window = self.projected_load[source, :, tick:end]
            window -= future_use
            load[CPU, source] -= cpu
            load[RAM, source] -= ram
            del self.hosted_vms[source][vm]
            self._record_migration(vm, source, host, ram)
        if previous_seller != seller:
            self._change_provider(vm, previous_seller, seller)
            self.price_factor[vm] = self.compute_bids(vm)[seller] if is_auction else 1.0
        window = self.projected_load[host, :, tick:end]
        window += future_use
        load[CPU, host] += cpu
        load[RAM, host] += ram
        self.hosted_vms[host][vm] = None
        self.host[vm] = host
        self.last_move_tick[vm] = tick
        self.plan_rows.append((tick, vm, host, is_auction))

    def _record_migration(self, vm: int, source: int, target: int, ram_use: int) -> None:
        settings = self.problem.settings
        downtime = settings.downtime
        seller = self.provider[target]
        if self.provider[source] != seller:
            seconds = downtime.provider
        else:
            seconds = downtime.host if self.centre[source] == self.centre[target] else downtime.data_centre
            if seller != self.owner[vm]:
                self.records[self.owner[vm], seller].record_event(self.tick, incident_weight=settings.ratings.downtime)
        self.downtime[vm] += seconds + downtime.per_gb / MILLI * ram_use
        if total_seconds := self.downtime.item(vm):
            self.downtime_share[vm] = total_seconds / max(self.problem.vms.allowed_downtime.item(vm), total_seconds)
        self.migration_count[vm] += 1

    def _change_provider(self, vm: int, old_provider: int, new_provider: int) -> None:
        owner = self.owner[vm]
        self.contract_start[vm] = self.tick
        if old_provider != owner:
            self.records[owner, old_provider].record_event(self.tick, vm_count_change=-1)
            del self.outsourced_vms[owner][vm]
        if new_provider != owner:
            self.records[owner, new_provider].record_event(self.tick, vm_count_change=1)
            self.outsourced_vms[owner][vm] = None

    def compute_bids(self, vm: int) -> Floats:
        """Return each provider's final bid for `vm`, as a share of its list price."""
        if self._first_bids is None or self._first_bids[0] != self.tick:
            previous_load = self.projected_load[:, :, self.tick - 1] if self.tick else np.zeros_like(self.load.T)
            provider_load = np.array([previous_load[hosts].sum(axis=0) for hosts in self.problem.host_slices])
            self._first_bids = self.tick, compute_first_bids(self.problem, provider_load)
        return compute_final_bids(self.problem, self.owner[vm], self.get_known_use(vm), self._first_bids[1])
