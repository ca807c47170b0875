"""A reference evaluator and an exhaustive search, which share no code with the product."""

import itertools
import math

import pandas as pd

TOLERANCE = 1e-9


def get_revenue(lease):
    return lease.payment if lease.pays else 0


class ReferenceEvaluator:
    """The manual's rules as loops over the leases, for the problems of `build_random_problem`."""

    def __init__(self, problem):
        self.nodes = {node.node: node for node in problem.nodes.fillna("").itertuples()}
        self.leases = list(problem.leases.fillna({"os": "", "software": ""}).itertuples())
        self.memory_steps = problem.rules.memory_steps

    def is_eligible(self, lease, node):
        return node.site >= lease.site and lease.os in ("", node.os) and lease.software in ("", node.software)

    def get_memory_sizes(self, lease):
        steps = range(self.memory_steps + 1)
        return {lease.memory * (1 - lease.flexibility * step / self.memory_steps) for step in steps}

    def is_servable(self, lease):
        min_share = 1 - lease.flexibility
        capacity = {"a": 0, "b": 0}
        for node in self.nodes.values():
            if self.is_eligible(lease, node) and node.speed >= lease.cpu * min_share - TOLERANCE:
                capacity[node.site] += min(node.slots, int(node.memory / (lease.memory * min_share) + TOLERANCE))
        misses_deadline = lease.arrival + lease.duration > lease.deadline
        return max(capacity.values()) >= lease.machines * min_share - TOLERANCE and not misses_deadline

    def compute_lease_cost(self, lease, site, start, cpu, memory, machines, grants):
        """Return one served lease's cost, or infinity if it violates a rule. A grant is (node, machines, memory)."""
        min_agreed_share = 1 - lease.flexibility - TOLERANCE
        min_share = min(min_agreed_share, 0.5 - TOLERANCE)
        granted_machines = sum(count for _, count, _ in grants)
        shares = cpu / lease.cpu, memory / lease.memory, machines / lease.machines
        is_valid = self.is_servable(lease) and start >= lease.arrival
        is_valid &= all(min_agreed_share <= share <= 1 for share in shares)
        is_valid &= any(math.isclose(memory, size) for size in self.get_memory_sizes(lease))
        is_valid &= min_share * lease.machines <= granted_machines <= machines
        for name, count, size in grants:
            node = self.nodes[name]
            is_valid &= node.site == site and self.is_eligible(lease, node) and node.speed >= min_share * lease.cpu
            is_valid &= count > 0 and min_share * lease.memory <= size <= memory + TOLERANCE
        if not is_valid:
            return math.inf

        revenue = get_revenue(lease)
        cost = revenue if start + lease.duration > lease.deadline else revenue * (1 - math.prod(shares))
        if start - lease.arrival > lease.max_wait:
            cost += lease.penalty_wait
        if any(self.nodes[name].speed < cpu - TOLERANCE for name, _, _ in grants):
            cost += lease.penalty_cpu
        if any(size < memory - TOLERANCE for _, _, size in grants):
            cost += lease.penalty_memory
        if granted_machines < machines:
            cost += lease.penalty_machines
        if not lease.pays:
            cost += lease.penalty_payment
        return cost

    def is_within_capacity(self, runs):
        """Check every node at every start. A run is (start, end, grants)."""
        for time, _, _ in runs:
            active_grants = [grant for start, end, grants in runs if start <= time < end for grant in grants]
            for node in self.nodes.values():
                usage = [(count, count * size) for name, count, size in active_grants if name == node.node]
                if sum(slots for slots, _ in usage) > node.slots:
                    return False
                if sum(memory for _, memory in usage) > node.memory + 1e-8:
                    return False
        return True

    def compute_cost(self, slas, grants):
        """Return the cost of a plan's tables, or infinity if the plan is invalid."""
        assert sorted(slas["lease"]) == sorted(lease.lease for lease in self.leases)
        total = 0.0
        runs = []
        grant_rows = list(grants.itertuples(index=False, name=None))
        for lease, sla in zip(self.leases, slas.itertuples(), strict=True):
            lease_grants = [row[1:] for row in grant_rows if row[0] == lease.lease]
            if pd.isna(sla.site):
                total += math.inf if lease_grants else get_revenue(lease)
            else:
                terms = sla.cpu, sla.memory, sla.machines
                total += self.compute_lease_cost(lease, sla.site, sla.start, *terms, lease_grants)
                runs.append((sla.start, sla.start + lease.duration, lease_grants))
        return total if self.is_within_capacity(runs) else math.inf

    def enumerate_runs(self, lease):
        """Return every (cost, run) that beats a refusal, each with its cheapest agreement, sorted by cost."""
        speeds = {lease.cpu, lease.cpu * (1 - lease.flexibility), *(node.speed for node in self.nodes.values())}
        sizes = self.get_memory_sizes(lease)
        agreements = list(itertools.product(speeds, sizes, range(1, int(lease.machines) + 1)))
        runs = []
        for counts in itertools.product(range(int(lease.machines) + 1), repeat=len(self.nodes)):
            if not 0 < sum(counts) <= lease.machines:
                continue
            for size in sizes | {lease.memory / 2}:
                grants = [(name, count, size) for name, count in zip(self.nodes, counts, strict=True) if count]
                site = self.nodes[grants[0][0]].site
                best = min(
                    agreements, key=lambda terms: self.compute_lease_cost(lease, site, lease.arrival, *terms, grants)
                )
                for start in range(int(lease.arrival), int(lease.deadline - lease.duration) + 2):
                    if (cost := self.compute_lease_cost(lease, site, start, *best, grants)) < get_revenue(lease):
                        runs.append((cost, (start, start + lease.duration, grants)))
        return sorted(runs)

    def find_optimum(self):
        """Return the minimum cost, by depth-first search over each lease's runs and its refusal."""
        options = [self.enumerate_runs(lease) for lease in self.leases]

        def search_from(index, runs, partial_cost, best_cost):
            if partial_cost >= best_cost or index == len(options):
                return min(partial_cost, best_cost)
            for cost, run in options[index]:
                if partial_cost + cost < best_cost and self.is_within_capacity([*runs, run]):
                    best_cost = search_from(index + 1, [*runs, run], partial_cost + cost, best_cost)
            return search_from(index + 1, runs, partial_cost + get_revenue(self.leases[index]), best_cost)

        return search_from(0, [], 0.0, math.inf)
