"""A plain-loop evaluator and exhaustive search that share no code with the product."""

import functools
import itertools
import math

import numpy as np
import pandas as pd


class ReferenceModel:
    def __init__(self, values):
        self.values = values
        self.end = values["until"]
        self.step = values["step_seconds"]
        self.types = values["vm_types"].to_dict("records")
        self.transition = values["transition"]
        self.samples = values["workload"].to_numpy().tolist()
        self.quotes = sorted(values["prices"].to_numpy().tolist()) if "prices" in values else []
        self.initial = tuple(vm_type["initial"] for vm_type in self.types)
        self.integrate_cached = functools.cache(self.integrate_interval)

    def compute_performance(self, serving):
        if not sum(serving):
            return 0.0, 0.0
        if callable(model := self.values["performance"]):
            return tuple(float(part[0]) for part in model(np.array([serving])))
        return sum(n * vm_type["throughput"] for n, vm_type in zip(serving, self.types, strict=True)), model["drop"]

    def integrate_interval(self, start, end, paid, serving, overhead):
        """Return the cost, VM cost and violations."""
        end = min(end, self.end)
        total = np.zeros(3)
        cuts = sorted({start, end, *(row[0] for row in self.samples + self.quotes if start < row[0] < end)})
        throughput, drop = self.compute_performance(serving)
        payback = sum(n * vm_type["payback"] for n, vm_type in zip(serving, self.types, strict=True)) / max(
            sum(serving), 1
        )
        for since, until in itertools.pairwise(cuts if start < end else []):
            work = [rate for time, rate in self.samples if time <= since][-1] + overhead
            violations = max(work - throughput, 0) + min(work, throughput) * drop
            price = 0.0
            for n, vm_type in zip(paid, self.types, strict=True):
                quoted = [quote for time, name, quote in self.quotes if name == vm_type["type"] and time <= since]
                price += n * [vm_type["price"], *quoted][-1] / 3600
            penalty = violations * (self.values["penalty_per_violation"] - payback)
            total += (until - since) * np.array([price + penalty, price, violations])
        return total

    def price_change(self, step, old, new):
        """Return the totals of a change or an idle step, and the next free step; None if it is not allowed."""
        rules = self.transition
        now = step * self.step
        added = sum(max(b - a, 0) for a, b in zip(old, new, strict=True))
        removed = sum(max(a - b, 0) for a, b in zip(old, new, strict=True))
        if added > rules.get("max_added", 99) or removed > rules.get("max_removed", 99):
            return None
        moved = max(added / max(sum(new), 1), removed / max(sum(old), 1)) * rules.get("shards", 0)
        booted = now + max(rules["boot_seconds"] if added else 0, rules["shutdown_seconds"] if removed else 0)
        ready = booted + moved * rules.get("seconds_per_shard", 0)
        following = max(step + 1, math.ceil((ready - 1e-6) / self.step))
        total = (
            self.integrate_interval(now, booted, tuple(map(max, old, new)), old, 0)
            + self.integrate_interval(
                booted, ready, new, tuple(map(min, old, new)), moved * rules.get("overhead_per_shard", 0)
            )
            + self.integrate_interval(ready, following * self.step, new, new, 0)
        )
        return np.append(total, old != new), following

    def enumerate_plans(self):
        """Return every plan as its rows, and its cost, VM cost, violations and number of changes."""
        counts = itertools.product(*(range(vm_type["count"] + 1) for vm_type in self.types))
        allowed = [new for new in counts if sum(new) >= self.transition["min_nodes"]]
        if self.transition.get("overlap"):
            return self.enumerate_overlapping_plans(allowed)
        cache = {}

        def enumerate_suffixes(step, old):
            if step * self.step >= self.end:
                return [((), np.zeros(4))]
            if (step, old) not in cache:
                cache[step, old] = [
                    (((step * self.step, *new),) * (new != old) + rows, move[0] + rest)
                    for new in allowed
                    if (move := self.price_change(step, old, new))
                    for rows, rest in enumerate_suffixes(move[1], new)
                ]
            return cache[step, old]

        return enumerate_suffixes(0, self.initial)

    def price_overlapping_plan(self, rows):
        """Return the totals of a plan under `transition.overlap`, from the life of each single VM."""
        rules = self.transition
        stacks = [
            [{"type": index, "requested": -math.inf, "removed": math.inf} for _ in range(count)]
            for index, count in enumerate(self.initial)
        ]
        vms = [vm for stack in stacks for vm in stack]
        for time, *counts in rows:
            for index, (stack, count) in enumerate(zip(stacks, counts, strict=True)):
                while len(stack) > count:
                    stack.pop()["removed"] = time
                while len(stack) < count:
                    stack.append({"type": index, "requested": time, "removed": math.inf})
                    vms.append(stack[-1])
        delays = (0, rules["boot_seconds"], rules["shutdown_seconds"])
        total = np.zeros(3)
        for start, end in itertools.pairwise(sorted({0, self.end, *(row[0] + d for row in rows for d in delays)})):
            paid = [0] * len(self.types)
            serving = [0] * len(self.types)
            for vm in vms:
                paid[vm["type"]] += vm["requested"] <= start < vm["removed"] + rules["shutdown_seconds"]
                serving[vm["type"]] += vm["requested"] + rules["boot_seconds"] <= start < vm["removed"]
            total += self.integrate_cached(start, end, tuple(paid), tuple(serving), 0)
        return np.append(total, len(rows))

    def enumerate_overlapping_plans(self, allowed):
        rules = self.transition
        plans = [((), self.initial)]
        for step in range(math.ceil(self.end / self.step)):
            plans = [
                (rows + ((step * self.step, *new),) * (new != old), new)
                for rows, old in plans
                for new in allowed
                if sum(max(b - a, 0) for a, b in zip(old, new, strict=True)) <= rules.get("max_added", 99)
                and sum(max(a - b, 0) for a, b in zip(old, new, strict=True)) <= rules.get("max_removed", 99)
            ]
        return [(rows, self.price_overlapping_plan(rows)) for rows, _ in plans]

    def list_paid_intervals(self, rows):
        """Return the start, the end and the VM counts of each rental of a plan."""
        rules = self.transition
        intervals = []
        since = 0
        old = self.initial
        for time, *new in rows:
            removed = [max(a - b, 0) for a, b in zip(old, new, strict=True)]
            waits_for_boot = not rules.get("overlap") and any(b > a for a, b in zip(old, new, strict=True))
            delay = max(rules["shutdown_seconds"], rules["boot_seconds"] if waits_for_boot else 0)
            intervals += [(since, time, old), (time, time + delay, removed)]
            since = time
            old = new
        return [*intervals, (since, self.end, old)]

    def price_commitments(self, rows, levels=None):
        """Return the net cost of the commitments at `levels`, or at the best allowed ones. Patterns are type names."""
        intervals = self.list_paid_intervals(rows)
        times = {time for interval in intervals for time in interval[:2]} | {quote[0] for quote in self.quotes}
        cuts = sorted(time for time in times if 0 <= time <= self.end)
        total = 0.0
        for index, commitment in enumerate(self.values["commitments"].to_dict("records")):
            periods = []
            for since, until in itertools.pairwise(cuts):
                spend = 0.0
                for column, vm_type in enumerate(self.types):
                    if vm_type["type"] in commitment["types"].split():
                        quoted = [
                            quote for time, name, quote in self.quotes if name == vm_type["type"] and time <= since
                        ]
                        count = sum(counts[column] for start, end, counts in intervals if start <= since < end)
                        spend += count * [vm_type["price"], *quoted][-1]
                periods.append((spend, (until - since) / 3600))
            candidates = {commitment["owned"]}
            if commitment["may_buy"]:
                candidates |= {spend for spend, _ in periods if spend > commitment["owned"]}
            total += min(
                sum((level * (1 - commitment["discount"]) - min(spend, level)) * hours for spend, hours in periods)
                for level in (candidates if levels is None else [levels[index]])
            )
        return total

    def build_tables(self, rows):
        return {"changes": pd.DataFrame(list(rows), columns=["time", *(vm_type["type"] for vm_type in self.types)])}
