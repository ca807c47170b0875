"""`rules.survive` in plain Python, and the optima of tiny random scenarios by trying every plan with its backups."""

import math
import random
from collections import Counter
from functools import cache
from itertools import pairwise

from placement.cluster_instances import generate_cluster_scenario
from placement.instances import enumerate_partitions, list_segments
from placement.reference import ReferenceEvaluator, satisfies_needs


class SurvivalReference(ReferenceEvaluator):
    def needs_backup(self, tenant):
        row = self.rows[tenant][0]
        zone_count = sum(satisfies_needs(row.get("needs"), {"zone": zone}, "zone") for zone in self.zones)
        return not row.get("pinned") and (self.rules["survive"] == "vm" or zone_count > 1)

    def price_plan(self, vms, stays):
        """Price stays (tenant, vm, start, end, backup), in which the backup is a VM's name or None."""
        self.stays = stays
        if not self._check_failures({name: (self.types[key], *times) for name, key, *times in vms}, stays):
            return None
        return super().price_plan(vms, [stay[:4] for stay in stays])

    def can_restart(self, vm_type, rows):
        for row in rows:
            editions = (vm_type.get("editions") or "").split()
            if not self._is_eligible(vm_type, row) or (editions and row.get("edition") not in (None, *editions)):
                return False
        for resource in self.resources:
            capacity = vm_type[resource] - self.overhead.get(resource, 0)
            if sum(row[resource] for row in rows) > capacity * (1 + 1e-9):
                return False
        labels = Counter(row.get("apart") for row in rows)
        groups = Counter(row.get("group") or row["tenant"] for row in rows)
        return all(
            (not row.get("apart") or labels[row["apart"]] == 1)
            and groups[row.get("group") or row["tenant"]] <= (row.get("max_per_vm") or math.inf)
            for row in rows
        )

    def _check_failures(self, vms, stays):
        domains = {name: vm[0]["zone"] if self.rules["survive"] == "zone" else name for name, vm in vms.items()}
        for tenant, vm, start, end, backup in stays:
            if self.needs_backup(tenant) != (backup is not None):
                return False
            if backup and (domains[backup] == domains[vm] or start < vms[backup][1] or vms[backup][2] < end):
                return False
        for earlier, later in pairwise(sorted(stays, key=lambda stay: (stay[0], stay[2]))):
            if earlier[:2] == later[:2] and earlier[3] == later[2] and earlier[4] != later[4]:
                return False
        for time in self.instants:
            for failure in set(domains.values()):
                hosted = {name: [] for name in vms}
                for tenant, vm, start, end, backup in stays:
                    host = backup if domains[vm] == failure else vm
                    if host and start <= time < end:
                        hosted[host] += [row for row in self.rows[tenant] if row["start"] <= time < row["end"]]
                if not all(self.can_restart(vms[name][0], rows) for name, rows in hosted.items() if rows):
                    return False
        return True

    def _check_vm(self, name, vm_type, launch, stop, events):
        empty_row = dict.fromkeys(self.resources, 0)
        for _, _, start, end, backup in self.stays:
            if backup == name:
                events = [*events, (start, 1, empty_row), (end, -1, empty_row)]
        return super()._check_vm(name, vm_type, launch, stop, events)


def generate_survival_scenario(seed, **sizes):
    scenario = generate_cluster_scenario(seed, **sizes)
    scenario["rules"]["survive"] = random.Random(f"survive-{seed}").choice(["vm", "zone"])
    return scenario


def enumerate_stays(reference):
    """Yield the stays of every assignment of segments and backups to VMs, with one stay for each segment."""
    segments = list_segments(reference)
    protected = [index for index, segment in enumerate(segments) if reference.needs_backup(segment[0])]
    today = list(reference.today)
    for partition in enumerate_partitions(len(segments) + len(protected), len(today)):
        names = [today[group] if group < len(today) else f"v{group}" for group in partition]
        backups = dict(zip(protected, names[len(segments) :], strict=True))
        if all(names[index] != backup for index, backup in backups.items()):
            yield [(tenant, names[i], start, end, backups.get(i)) for i, (tenant, start, end) in enumerate(segments)]


def list_vm_choices(reference, stays, name):
    """Return (rent, VM) for each type and launch time of the VM `name`."""
    uses = [stay for stay in stays if name in (stay[1], stay[4])]
    first = min(stay[2] for stay in uses)
    last = max(stay[3] for stay in uses)
    rows = [row for stay in uses for row in reference.rows[stay[0]] if row["start"] <= stay[2] < row["end"]]
    launches = [
        (key, first - lead_seconds)
        for key, vm_type in reference.types.items()
        for lead_seconds in range(vm_type["boot_seconds"] * reference.rules["prelaunch"] + 1)
    ]
    return sorted(
        (reference.types[key]["price"] * (last - launch) * reference.unit / 3600, (name, key, launch, last))
        for key, launch in ([(reference.today[name], reference.first)] if name in reference.today else launches)
        if all(reference.can_restart(reference.types[key], [row]) for row in rows)
    )


def find_optimum(reference):
    """Try every plan, except for those whose rent alone reaches the best cost so far."""
    best_cost = math.inf

    def extend_fleet(stays, choices, vms, rent):
        nonlocal best_cost
        if not choices:
            cost = reference.price_plan(vms, stays)
            best_cost = best_cost if cost is None else min(best_cost, cost)
            return
        for vm_rent, vm in choices[0]:
            if rent + vm_rent + sum(other[0][0] for other in choices[1:]) < best_cost:
                extend_fleet(stays, choices[1:], [*vms, vm], rent + vm_rent)

    for stays in enumerate_stays(reference):
        names = dict.fromkeys(name for stay in stays for name in (stay[1], stay[4]) if name)
        choices = [list_vm_choices(reference, stays, name) for name in names]
        if all(choices):
            extend_fleet(stays, choices, [], 0.0)
    return None if math.isinf(best_cost) else best_cost


@cache
def solve_survival_exhaustively(seed, segment_count=2):
    """Return a scenario with `segment_count` segments, and its optimum or None."""
    for attempt in range(10_000):
        scenario = generate_survival_scenario(f"{seed}-{attempt}")
        reference = SurvivalReference(scenario)
        if len(list_segments(reference)) == segment_count and (segment_count < 3 or not scenario["rules"]["prelaunch"]):
            return scenario, find_optimum(reference)
    raise AssertionError("no small scenario")


def price_with_reference(scenario, plan):
    vms = [(row.vm, (row.type, row.zone), row.launch, row.stop) for row in plan.vms.itertuples()]
    stays = [(*row[:4], row[4] or None) for row in plan.stays.fillna({"backup_vm": ""}).itertuples(index=False)]
    return SurvivalReference(scenario).price_plan(vms, stays)
