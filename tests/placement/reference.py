"""The rules and costs of placement in plain Python. It shares no code with the product.

A scenario is the keywords of `Placement` with lists of dicts for tables; a plan is two lists of tuples.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from fnmatch import fnmatch
from itertools import pairwise

SECONDS = {"seconds": 1, "hours": 3600}


def expand_replicas(requests):
    """Return one row for each replica. A row ends for all its replicas when the tenant's next row starts."""
    expanded = []
    for request in requests:
        rows = [row for row in requests if row["tenant"] == request["tenant"]]
        end = min([request["end"], *(row["start"] for row in rows if row["start"] > request["start"])])
        is_numbered = any(row["replicas"] > 1 for row in rows)
        for number in range(1, request["replicas"] + 1):
            name = f"{request['tenant']}#{number}" if is_numbered else request["tenant"]
            expanded.append(request | {"tenant": name, "end": end, "group": request.get("group") or request["tenant"]})
    return expanded


def satisfies_needs(needs, labels, only_key=None):
    for condition in (needs or "").split():
        key, values = condition.replace("!", "").split("=")
        if only_key in (None, key) and (labels.get(key) in values.split("|")) == ("!" in condition):
            return False
    return True


def list_offerings(scenario):
    """Return the types by name or, with zones, one copy for each zone by (name, zone)."""
    if "zones" not in scenario:
        return {vm_type["type"]: vm_type for vm_type in scenario["vm_types"]}
    return {
        (vm_type["type"], zone): vm_type | {"zone": zone}
        for vm_type in scenario["vm_types"]
        for zone in (vm_type.get("zones") or "").split() or scenario["zones"]
    }


def count_peak(lifetimes):
    running = 0
    peak = 0
    for _, step in sorted(change for launch, stop in lifetimes for change in ((launch, 1), (stop, -1))):
        running += step
        peak = max(peak, running)
    return peak


class ReferenceEvaluator:
    def __init__(self, scenario):
        self.resources = scenario["resources"]
        self.unit = SECONDS[scenario.get("time_unit", "hours")]
        self.transfer_seconds_per_gb = scenario.get("transfer_seconds_per_gb", 0)
        self.sla = scenario.get("sla", {})
        self.rules = scenario.get("rules", {})
        self.types = list_offerings(scenario)
        self.zones = scenario.get("zones", [])
        self.overhead = scenario.get("overhead", {})
        self.today = {
            entry["vm"]: (entry["type"], entry["zone"]) if self.zones else entry["type"]
            for entry in scenario.get("today", [])
        }
        requests = scenario["requests"]
        if "replicas" in requests[0]:
            requests = expand_replicas(requests)
        self.initial_vms = {entry["tenant"]: entry["vm"] for entry in scenario.get("today", []) if entry["tenant"]}
        self.rows = defaultdict(list)
        for request in sorted(requests, key=lambda request: request["start"]):
            earlier = self.rows[request["tenant"]]
            row = dict(request, kind="rent", before=None)
            if earlier and row["start"] <= earlier[-1]["end"]:
                earlier[-1]["end"] = row["start"]
                row["before"] = earlier[-1]
                row["kind"] = "resize" if row.get("edition") == earlier[-1].get("edition") else "upgrade"
            elif not earlier and row["tenant"] in self.initial_vms:
                row["kind"] = None
            earlier.append(row)
        self.instants = {row[side] for rows in self.rows.values() for row in rows for side in ("start", "end")}
        self.first = min(self.instants)
        self.commitments = scenario.get("commitments", [])

    def price_plan(self, vms, stays):
        """Return the cost of VMs (name, type, launch, stop) and stays (tenant, vm, start, end); None if not valid."""
        vms = {name: (self.types[vm_type], launch, stop) for name, vm_type, launch, stop in vms}
        by_tenant = defaultdict(list)
        events = defaultdict(list)
        totals = Counter()
        for tenant, vm, start, end in stays:
            if start >= end or tenant not in self.rows or not vms[vm][1] <= start < end <= vms[vm][2]:
                return None
            by_tenant[tenant].append((start, end, vm))
        for tenant, rows in self.rows.items():
            if not self._check_tenant(tenant, rows, sorted(by_tenant[tenant]), vms, events, totals):
                return None
        for name, (vm_type, launch, stop) in vms.items():
            if not self._check_vm(name, vm_type, launch, stop, events[name]):
                return None
            totals["cost"] += vm_type["price"] * (stop - launch) * self.unit / 3600
            if name not in self.today:
                totals["cost"] += vm_type["price"] * vm_type.get("boot_seconds", 0) / 3600
                totals["cost"] += vm_type.get("launch_fee", 0)
        for vm_type in self.types.values():
            lifetimes = [times for other, *times in vms.values() if other["type"] == vm_type["type"]]
            if vm_type.get("quota") is not None and count_peak(lifetimes) > vm_type["quota"]:
                return None
            peak = count_peak(times for other, *times in vms.values() if other is vm_type)
            totals["cost"] += peak * vm_type.get("peak_fee", 0)
        if len({vm_type["type"] for vm_type, *_ in vms.values()}) > self.rules.get("max_types", len(vms)):
            return None
        if self.zones and not self._check_skew(vms, stays):
            return None
        if any(totals[name] > self.rules.get(f"max_{name}", totals[name]) for name in ("moves", "violations")):
            return None
        totals["cost"] += sum(self.price_commitment(commitment, vms.values()) for commitment in self.commitments)
        self.totals = totals
        self.violations = totals["violations"]  # of the last valid plan
        return totals["cost"]

    def price_commitment(self, commitment, vms):
        """Return the lowest net cost over all levels that can be optimal, for VMs (type, launch, stop)."""
        patterns = (commitment.get("types") or "*").split()
        covered = [
            (vm_type["price"], launch, stop)
            for vm_type, launch, stop in vms
            if any(fnmatch(vm_type["type"], pattern) for pattern in patterns) and vm_type.get("taints") != "spot"
        ]
        times = sorted(self.instants | {launch for _, launch, _ in covered if launch > self.first})
        periods = [
            (sum(price for price, launch, stop in covered if launch <= start < stop), (end - start) * self.unit / 3600)
            for start, end in pairwise(times)
        ]
        owned = commitment.get("owned") or 0
        levels = [owned, *(spend for spend, _ in periods if spend > owned and commitment.get("may_buy", True))]
        paid_share = 1 - commitment["discount"]
        return min(
            sum((level * paid_share - min(spend, level)) * hours for spend, hours in periods) for level in levels
        )

    def _check_skew(self, vms, stays):
        rows = {tenant: rows[0] for tenant, rows in self.rows.items() if rows and rows[0].get("max_skew") is not None}
        for group in {row.get("group") or tenant for tenant, row in rows.items()}:
            members = {tenant: row for tenant, row in rows.items() if (row.get("group") or tenant) == group}
            needs = [row.get("needs") for row in members.values()]
            zones = [
                zone for zone in self.zones if any(satisfies_needs(text, {"zone": zone}, "zone") for text in needs)
            ]
            for time in self.instants:
                active = [vm for tenant, vm, start, end in stays if tenant in members and start <= time < end]
                counts = [sum(vms[vm][0]["zone"] == zone for vm in active) for zone in zones]
                if max(counts) - min(counts) > next(iter(members.values()))["max_skew"]:
                    return False
        return True

    def _is_eligible(self, vm_type, row):
        labels = dict(label.split("=") for label in (vm_type.get("labels") or "").split())
        labels |= {"type": vm_type["type"], "zone": vm_type.get("zone")}
        tolerated = (row.get("tolerates") or "").split()
        is_tolerated = all(taint in tolerated for taint in (vm_type.get("taints") or "").split())
        return is_tolerated and satisfies_needs(row.get("needs"), labels)

    def _get_max_load(self, vm_type, resource):
        headroom = self.rules.get("headroom", 0)
        share = headroom.get(resource, 0) if isinstance(headroom, dict) else headroom * (resource != "pods")
        return (vm_type[resource] - self.overhead.get(resource, 0)) * (1 - share)

    def _check_tenant(self, tenant, rows, stays, vms, events, totals):
        if any(earlier[1] > later[0] for earlier, later in pairwise(stays)):
            return False
        starts = [stay[0] for stay in stays]
        served = defaultdict(float)
        previous = self.initial_vms.get(tenant)
        for row in rows:
            if row["kind"] == "rent":
                previous = None
            time = row["start"]
            while time < row["end"]:
                index = bisect_right(starts, time) - 1
                if index < 0 or stays[index][1] <= time:
                    return False
                start, end, vm = stays[index]
                editions = (vms[vm][0].get("editions") or "").split()
                if editions and row.get("edition") and row["edition"] not in editions:
                    return False
                if not self._is_eligible(vms[vm][0], row):
                    return False
                if not self._price_response(row, time, vm, previous not in (None, vm), vms[vm], totals):
                    return False
                until = min(end, row["end"])
                if served.get(index, start) != time:
                    return False
                served[index] = until
                events[vm] += [(time, 1, row), (until, -1, row)]
                time = until
                previous = vm
        return all(served.get(index) == stay[1] for index, stay in enumerate(stays))

    def _price_response(self, row, time, name, moved, vm, totals):
        (vm_type, launch, _) = vm
        at_start = time == row["start"]
        moves = self.rules.get("moves", "own")
        kind = row["kind"] if at_start else None
        transfer = 0
        if moved:
            if row.get("pinned") or moves == "none" or not (at_start or (moves == "any" and time in self.instants)):
                return False
            kind = kind or "move"
            transfer = ((at_start and row["before"]) or row).get("data_gb", 0) * self.transfer_seconds_per_gb
            totals["moves"] += 1
            totals["cost"] += self.rules.get("move_fee", 0)
            if time == launch and name not in self.today and not self.rules.get("prelaunch"):
                totals["cost"] += vm_type["price"] * transfer / 3600
        if kind in self.sla:
            boot = 0 if name in self.today else vm_type.get("boot_seconds", 0)
            delay = max(0, (launch - time) * self.unit + boot) + transfer - self.sla[kind]["limit_seconds"]
            if delay > 1e-6:
                totals["violations"] += 1
                totals["cost"] += self.sla.get("fixed_penalty", 0) + self.sla[kind]["penalty_per_second"] * delay
        return True

    def _check_vm(self, name, vm_type, launch, stop, events):
        if not events:
            return False
        events.sort(key=lambda event: event[:2])
        if name in self.today:
            if launch != self.first or vm_type is not self.types[self.today[name]]:
                return False
        elif launch != events[0][0] and not self.rules.get("prelaunch"):
            return False
        load = dict.fromkeys(self.resources, 0)
        labels = Counter()
        tenants = 0
        empty_since = launch
        idle = False
        for time, step, row in events:
            idle |= tenants == 0 and time > empty_since
            tenants = tenants + step
            empty_since = time
            if row.get("apart"):
                labels[row["apart"]] += step
                if labels[row["apart"]] > 1:
                    return False
            if row.get("max_per_vm"):
                group = ("group", row.get("group") or row["tenant"])
                labels[group] += step
                if labels[group] > row["max_per_vm"]:
                    return False
            for resource in self.resources:
                load[resource] += step * row[resource]
                if load[resource] > self._get_max_load(vm_type, resource) * (1 + 1e-9):
                    return False
        return self.rules.get("idle", True) or not (idle or stop > empty_since)
