"""A reference implementation of the federation that visits every VM in every tick.

It shares no code with the product. The tests compare the simulation and the evaluator with it,
and bench/federation_speed.py times it.
"""

import math
from collections import Counter, defaultdict


class ReferenceEvaluator:
    def __init__(self, problem):
        self.settings = problem.settings
        self.ticks = problem.ticks
        # A memoryview gives Python's own ints nearly as fast as a list, in a tenth of the memory.
        self.cpu, self.ram = ([memoryview(row) for row in problem.usage.use[:, r]] for r in (0, 1))
        self.live = [row.tobytes() for row in problem.usage.live]
        for prefix, part in (("vm", problem.vms), ("host", problem.hosts), ("terms", problem.terms)):
            for name, values in vars(part).items():
                setattr(self, f"{prefix}_{name}", values.tolist())
        self.bid_range = list(
            zip(problem.providers.idle_bid.tolist(), problem.providers.full_bid.tolist(), strict=True)
        )
        self.providers, self.hosts, self.vms = (range(len(x)) for x in (self.bid_range, self.host_name, self.live))
        self.provider_hosts = [[h for h in self.hosts if self.host_provider[h] == p] for p in self.providers]

    def compute_downtime(self, source, target, ram):
        seconds = self.settings.downtime
        if self.host_provider[source] != self.host_provider[target]:
            return seconds.provider + seconds.per_gb * ram / 1000
        inside = seconds.host if self.host_centre[source] == self.host_centre[target] else seconds.data_centre
        return inside + seconds.per_gb * ram / 1000

    def compute_utilisation(self, hosts, load):
        return max(sum(load[h][r] for h in hosts) / sum(self.host_capacity[h][r] for h in hosts) for r in (0, 1))

    def compute_list_price(self, owner, seller, cpu, ram):
        return self.terms_price[owner][seller][0] * cpu + self.terms_price[owner][seller][1] * ram

    def compute_bids(self, owner, cpu, ram, load):
        """Each seller's final share of its list price."""
        first = {}
        for seller in self.providers:
            if self.terms_exist[owner][seller] and self.provider_hosts[seller]:
                idle, full = self.bid_range[seller]
                first[seller] = idle + (full - idle) * min(
                    self.compute_utilisation(self.provider_hosts[seller], load), 1
                )
        amounts = {seller: share * self.compute_list_price(owner, seller, cpu, ram) for seller, share in first.items()}
        cut = 1 - self.settings.second_round_cut
        return {s: share if amounts[s] == min(amounts.values()) else share * cut for s, share in first.items()}

    def allocate_shortage(self, vms, resource, tick, excess):
        use = (self.cpu, self.ram)[resource]
        shortage = {}
        for rate in sorted({self.vm_shortage_penalty[vm][resource] for vm in vms}):
            tier = [vm for vm in vms if self.vm_shortage_penalty[vm][resource] == rate and use[vm][tick]]
            total = sum(use[vm][tick] for vm in tier)
            taken = min(excess, total)
            shortage |= {vm: use[vm][tick] * taken / total for vm in tier if taken}
            excess -= taken
        return shortage

    def compute_accounts(self, rows):
        """Each provider's lines, for rows of (tick, VM, host, by auction)."""
        accounts = [Counter() for _ in self.providers]
        by_tick = defaultdict(list)
        for tick, *row in rows:
            by_tick[tick].append(row)
        host = {}
        bid = {}
        downtime = Counter()
        migrations = Counter()
        load = [[0, 0] for _ in self.hosts]

        def record_payment(owner, seller, fee=0.0, compensation=0.0):
            accounts[owner]["outsourcing_paid"] += fee
            accounts[seller]["outsourcing_received"] += fee
            accounts[seller]["compensation_paid"] += compensation
            accounts[owner]["compensation_received"] += compensation

        for t in range(self.ticks):
            for vm, target, auction in by_tick.get(t, ()):
                owner = self.vm_owner[vm]
                seller = self.host_provider[target]
                moves = t > 0 and self.live[vm][t - 1]
                stays = moves and self.host_provider[host[vm]] == seller
                if moves:
                    late_before = max(downtime[vm] - self.vm_allowed_downtime[vm], 0)
                    downtime[vm] += self.compute_downtime(host[vm], target, self.ram[vm][t - 1])
                    migrations[vm] += 1
                    late = max(downtime[vm] - self.vm_allowed_downtime[vm], 0) - late_before
                    late *= self.vm_downtime_penalty[vm]
                    surplus = self.vm_migration_penalty[vm] * (migrations[vm] > self.vm_max_migrations[vm])
                    accounts[owner].update(downtime_penalty=late, migration_penalty=surplus)
                    record_payment(
                        owner, seller, compensation=stays * (late + surplus) * self.terms_compensation[owner][seller]
                    )
                if not stays:
                    seen = t - 1 if moves else t
                    bid[vm] = (
                        self.compute_bids(owner, self.cpu[vm][seen], self.ram[vm][seen], load)[seller] if auction else 1
                    )
                host[vm] = target
            load = [[0, 0] for _ in self.hosts]
            members = [[] for _ in self.hosts]
            revenue = [0.0 for _ in self.providers]
            for vm in self.vms:
                if self.live[vm][t]:
                    h = host[vm]
                    owner = self.vm_owner[vm]
                    cpu = self.cpu[vm][t]
                    ram = self.ram[vm][t]
                    load[h][0] += cpu
                    load[h][1] += ram
                    members[h].append(vm)
                    revenue[owner] += (
                        self.vm_price[vm] + self.vm_use_price[vm][0] * cpu + self.vm_use_price[vm][1] * ram
                    )
                    if (seller := self.host_provider[h]) != owner:
                        record_payment(owner, seller, bid[vm] * self.compute_list_price(owner, seller, cpu, ram))
            for provider in self.providers:
                accounts[provider]["revenue"] += revenue[provider]
            for h in self.hosts:
                seller = self.host_provider[h]
                accounts[seller]["hosts"] += self.host_price[h] + self.host_power_price[h] * bool(members[h])
                for r, line in enumerate(("cpu_penalty", "ram_penalty")):
                    if (excess := load[h][r] - self.host_capacity[h][r]) > 0:
                        for vm, amount in self.allocate_shortage(members[h], r, t, excess).items():
                            owner = self.vm_owner[vm]
                            penalty = amount * self.vm_shortage_penalty[vm][r]
                            accounts[owner][line] += penalty
                            refund = bid[vm] * amount * self.terms_price[owner][seller][r]
                            record_payment(owner, seller, -refund, penalty * self.terms_compensation[owner][seller])
        return accounts


class ReferenceSimulation(ReferenceEvaluator):
    def simulate_plan(self, strategies):
        """The rows of the plan, for each provider's (scheduler, broker, cloud broker)."""
        self.strategies = strategies
        self.rows = []
        self.host = {}
        self.members = [[] for _ in self.hosts]
        self.downtime = Counter()
        self.last_partner = defaultdict(lambda: -1)
        self.moved = {}
        self.hosted = Counter()
        self.incidents = Counter()
        triggers = self.settings.triggers
        self.measured_load = [[0, 0] for _ in self.hosts]
        self.limit, urgent = (
            [[int(amount * share + 1e-6) for amount in capacity] for capacity in self.host_capacity]
            for share in (triggers.at_risk, triggers.urgent)
        )
        at_risk = set()
        triggered = []
        starting = [vm for vm in self.vms if self.live[vm][0]]
        for t in range(self.ticks):
            self.t = t
            self.load = [list(load) for load in self.measured_load]
            if self.t:
                starting = self.process_lifetimes()
            for h in triggered:
                self.relieve_host(h)
            for vm in starting:
                if vm not in self.moved and self.vm_first_host[vm] >= 0:
                    self.assign_vm(vm, self.vm_first_host[vm])
            for vm in sorted((vm for vm in starting if vm not in self.host), key=self.vm_owner.__getitem__):
                if not self.place_vm(vm):
                    owner = self.vm_owner[vm]
                    hosts = self.provider_hosts[owner] or [
                        h for h in self.hosts if self.terms_exist[owner][self.host_provider[h]]
                    ]
                    self.assign_vm(vm, min(hosts, key=self.compute_host_utilisation))
            self.measure_load()
            above = {
                h
                for h in self.hosts
                if self.measured_load[h][0] > self.limit[h][0] or self.measured_load[h][1] > self.limit[h][1]
            }
            triggered = sorted(
                h for h in above if h in at_risk or any(self.measured_load[h][r] > urgent[h][r] for r in (0, 1))
            )
            at_risk = above
        return self.rows

    def process_lifetimes(self):
        t = self.t
        starting = []
        for vm, live in enumerate(self.live):
            if live[t] != live[t - 1]:
                starting.append(vm) if live[t] else self.unassign_vm(vm)
        return starting

    def measure_load(self):
        t = self.t
        weights = self.settings.ratings
        decay_rate = math.log(2) * self.settings.tick_seconds / 3600 / weights.half_life_hours
        decay_factor = math.exp(-decay_rate)
        for record in (self.hosted, self.incidents):
            for pair in record:
                record[pair] *= decay_factor
        self.measured_load = [[0, 0] for _ in self.hosts]
        for h, load in enumerate(self.measured_load):
            seller = self.host_provider[h]
            for vm in self.members[h]:
                load[0] += self.cpu[vm][t]
                load[1] += self.ram[vm][t]
                if self.vm_owner[vm] != seller:
                    self.hosted[self.vm_owner[vm], seller] += (1 - decay_factor) / decay_rate
            for r, weight in enumerate((weights.cpu, weights.ram)):
                if (excess := load[r] - self.host_capacity[h][r]) > 0:
                    for vm in self.allocate_shortage(self.members[h], r, t, excess):
                        self.incidents[self.vm_owner[vm], seller] += weight

    def get_use(self, vm):
        t = self.t - 1 if self.t and self.live[vm][self.t - 1] else self.t
        return self.cpu[vm][t], self.ram[vm][t]

    def compute_host_utilisation(self, h):
        return max(self.load[h][0] / self.host_capacity[h][0], self.load[h][1] / self.host_capacity[h][1])

    def unassign_vm(self, vm):
        h = self.host.pop(vm)
        (cpu, ram) = self.get_use(vm)
        self.members[h].remove(vm)
        self.load[h] = [self.load[h][0] - cpu, self.load[h][1] - ram]
        return h

    def assign_vm(self, vm, h, auction=False):
        cpu, ram = self.get_use(vm)
        if vm in self.host:
            source = self.unassign_vm(vm)
            self.downtime[vm] += self.compute_downtime(source, h, ram)
            if self.host_provider[source] == self.host_provider[h]:
                self.incidents[self.vm_owner[vm], self.host_provider[h]] += self.settings.ratings.downtime
        self.host[vm] = h
        self.moved[vm] = self.t
        self.members[h].append(vm)
        self.load[h] = [self.load[h][0] + cpu, self.load[h][1] + ram]
        self.rows.append((self.t, vm, h, auction))

    def select_vms(self, rule, h):
        vms = [vm for vm in self.members[h] if self.moved[vm] != self.t]
        use = {vm: self.get_use(vm) for vm in vms}
        selected = []
        excess = [self.load[h][r] - self.limit[h][r] for r in (0, 1)]

        def compute_relief(vm, max_share=1):
            return sum(min(use[vm][r] * (1 / excess[r]), max_share) for r in (0, 1) if excess[r] > 0)

        if rule == "lslt":
            vms.sort(key=lambda vm: (self.vm_rank[vm], -compute_relief(vm)))
        if rule == "ltlt":
            vms.sort(key=lambda vm: (self.downtime[vm] - self.vm_allowed_downtime[vm], -compute_relief(vm)))
        while vms and max(excess) > 0:
            vm = vms[0]
            if rule in ("mmwf", "mmlt"):
                sufficient = [vm for vm in vms if use[vm][0] >= excess[0] and use[vm][1] >= excess[1]]
                vm = (
                    min(sufficient, key=lambda vm: compute_relief(vm, float("inf")))
                    if sufficient
                    else max(vms, key=compute_relief)
                )
                if not compute_relief(vm):
                    break
            vms.remove(vm)
            selected.append(vm)
            excess = [excess[r] - use[vm][r] for r in (0, 1)]
        return selected

    def compute_threat(self, hosts):
        shares = [min(self.downtime[vm] / self.vm_allowed_downtime[vm], 1) for h in hosts for vm in self.members[h]]
        return round(sum(shares) / max(len(shares), 1), 12)

    def select_host(self, vm, provider, present=None, present_only=False):
        (scheduler, broker, _) = self.strategies[provider]
        (cpu, ram) = self.get_use(vm)
        is_starting = vm not in self.host
        centres = defaultdict(list)
        for h in self.provider_hosts[provider]:
            centres[None if is_starting else self.host_centre[h]].append(h)
        order = [present] if present_only else list(centres)
        if broker != "first-fit" and len(order) > 1:
            order.sort(
                key=lambda centre: (
                    self.compute_threat(centres[centre]),
                    centre != present,
                    self.compute_utilisation(centres[centre], self.load),
                )
            )
        for centre in order:
            fitting = (
                h
                for h in centres[centre]
                if self.load[h][0] + cpu <= self.limit[h][0]
                and self.load[h][1] + ram <= self.limit[h][1]
                and h != self.host.get(vm)
            )
            h = (
                next(fitting, None)
                if scheduler == "first-fit" and not is_starting
                else min(fitting, key=self.compute_host_utilisation, default=None)
            )
            if h is not None:
                return h
        return None

    def try_internal_move(self, vm, provider, present=None, present_only=False):
        if (h := self.select_host(vm, provider, present, present_only)) is not None:
            self.assign_vm(vm, h)
        return h is not None

    def place_vm(self, vm):
        return self.try_internal_move(vm, self.vm_owner[vm]) or self.outsource_vm(vm)

    def relieve_host(self, h):
        provider = self.host_provider[h]
        centre = self.host_centre[h]
        scheduler, broker, _ = self.strategies[provider]
        unresolved = [
            vm for vm in self.select_vms(scheduler, h) if not self.try_internal_move(vm, provider, centre, True)
        ]
        for vm in self.select_vms(broker, h) if unresolved and broker != "first-fit" else unresolved:
            if not self.try_internal_move(vm, provider, centre):
                self.outsource_vm(vm) if self.vm_owner[vm] == provider else self.place_vm(vm)

    def outsource_vm(self, vm):
        owner = self.vm_owner[vm]
        use = self.get_use(vm)
        present = self.host_provider[self.host[vm]] if vm in self.host else None
        rule = self.strategies[owner][2]
        sellers = [seller for seller in self.providers if self.terms_exist[owner][seller] and seller != present]
        if not (candidates := [seller for seller in sellers if self.select_host(vm, seller) is not None]):
            return False
        share = (
            self.compute_bids(owner, *use, self.measured_load) if rule == "auction" else dict.fromkeys(candidates, 1)
        )
        price = {seller: share[seller] * self.compute_list_price(owner, seller, *use) for seller in candidates}
        compensation_share = self.terms_compensation[owner]
        if rule == "fair-fit":
            candidates.sort(key=lambda seller: seller <= self.last_partner[owner])
        elif rule == "mrq":
            candidates = sorted(candidates, key=lambda s: price[s] / (1 + compensation_share[s]))[
                : self.settings.ratings.shortlist
            ]
            candidates.sort(key=lambda s: self.incidents[owner, s] / (self.hosted[owner, s] + 1))
        elif rule != "first-fit":
            candidates.sort(key=lambda seller: (price[seller], -compensation_share[seller]))
        self.last_partner[owner] = candidates[0]
        self.assign_vm(vm, self.select_host(vm, candidates[0]), rule == "auction")
        return True
