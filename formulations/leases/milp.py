"""The leases problem as a MILP in Pyomo.

A node's load increases only when a lease starts, so capacity is checked at each start. Variables are indexed by the
zero-based rows of leases (i, j), nodes (n) and sites (g), and by a lease's offers (o), memory sizes (m) and the
resource (r).
"""

from collections.abc import Iterable

import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.var import VarData

from slaplan.core.arrays import Bools, Floats
from slaplan.core.budget import Budget
from slaplan.formulations.components import (
    Constraints,
    Expression,
    add_constraints,
    add_cost_objective,
    build_sum,
    build_weighted_sum,
    set_values,
)
from slaplan.formulations.leases.grid import Assignment, Grid, build_grid, decode_plan, encode_plan
from slaplan.formulations.leases.offer_mapping import OfferTerms, add_index_tables, match_assignments
from slaplan.formulations.pyomo_bridge import Formulation
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import LOWER_TOLERANCE
from slaplan.problems.leases.offers import Configurations, build_all_offers
from slaplan.problems.leases.plan import Plan

RESOURCES = ("slots", "memory")
OMITTED_PLANS = "plans that miss a deadline, or whose terms or start times lie between the model's steps"


def build_formulation(problem: Leases, budget: Budget, is_general: bool = False) -> Formulation[Plan]:
    """Build the MILP. Raises `TimeLimitExceeded` if `budget` expires first.

    With `is_general`, the model has every offer, its expressions equal the evaluator's values in every solution, and
    `encode` is exact. Without it, the model has only the offers and start times that a cheapest plan may need.
    """
    all_offers = None
    if is_general:
        all_offers = build_all_offers(problem, Configurations(problem, problem.unservable, includes_unprofitable=True))
    grid = build_grid(problem, all_offers)
    with PauseGC():
        milp = _LeasesMilp(problem, grid, budget, is_general)
    return Formulation(milp.model, milp.decode_plan, milp.encode_plan, omitted_plans=OMITTED_PLANS)


class _LeasesMilp:
    def __init__(self, problem: Leases, grid: Grid, budget: Budget, is_general: bool) -> None:
        self.problem = problem
        self.grid = grid
        self.is_general = is_general
        leases = {lease.row: lease for lease in grid.leases}
        self.leases = leases
        self.terms = OfferTerms.from_grid(problem, grid)
        self.shared_nodes = {
            (i, j): nodes
            for i, first in leases.items()
            for j, second in leases.items()
            if i != j and first.can_overlap(second) and (nodes := sorted(set(first.nodes).intersection(second.nodes)))
        }
        # For each lease and node, the most machines of each memory size that can run there.
        self.max_machines = {
            (i, n): {m: count for m in lease.memory_sizes if (count := grid.compute_max_machines(lease, n, m))}
            for i, lease in leases.items()
            for n in lease.nodes
        }
        self.capacity = {"slots": grid.slots, "memory": grid.memory}
        self.model = pyo.ConcreteModel("leases")
        self._add_variables()
        self._add_expressions()
        families = {
            "one_outcome": self._select_one_offer(),
            "one_site": self._select_one_site(),
            "machines_granted": self._grant_machines(),
            "eligible_nodes": self._restrict_nodes(),
            "wait": self._count_late_starts(),
            "late_only_if_waiting": self._forbid_late_flags_without_wait(),
            "late_only_if_served": ((i, self.model.late[i] + self.model.refused[i] <= 1) for i in leases),
            "slow_node": self._require_slow_nodes(),
            "order": self._order_starts(),
            "holding": self._hold_resources(),
            "node_capacity": self._limit_loads(),
        }
        add_constraints(self.model, families, budget)
        add_index_tables(self.model, problem, grid, self.terms)

    def _add_variables(self) -> None:
        model = self.model
        leases = self.leases
        model.refused = pyo.Var(range(len(self.problem.requests)), domain=pyo.Binary, initialize=1)
        for i in set(model.refused) - leases.keys():
            model.refused[i].setlb(1)
        model.late = pyo.Var(list(leases), domain=pyo.Binary)
        model.start = pyo.Var(
            list(leases), domain=pyo.Integers, bounds=lambda _, i: (leases[i].arrival, leases[i].latest_start)
        )
        model.takes = pyo.Var([(i, o) for i in leases for o in range(len(leases[i].offers))], domain=pyo.Binary)
        model.at = pyo.Var(sorted({(i, self.grid.site[n]) for i, n in self.max_machines}), domain=pyo.Binary)
        model.machines = pyo.Var(
            [(i, n, m) for (i, n), counts in self.max_machines.items() for m in counts],
            domain=pyo.Integers,
            bounds=lambda _, i, n, m: (0, self.max_machines[i, n][m]),
        )
        model.after = pyo.Var(list(self.shared_nodes), domain=pyo.Binary)  # lease i starts after lease j starts
        model.over = pyo.Var(list(self.shared_nodes), domain=pyo.Binary)  # lease i has ended when lease j starts
        # Plain dictionaries are faster to index than Pyomo's components.
        self.takes = dict(model.takes.items())
        self.machines = dict(model.machines.items())
        self.usage = {(i, n, r): self._list_usage_terms(i, n, r) for i, n in self.max_machines for r in RESOURCES}
        self.max_usage = {(i, n, r): self._compute_max_usage(i, n, r) for i, n, r in self.usage}
        held_indices = [(i, j, n, r) for (i, j), nodes in self.shared_nodes.items() for n in nodes for r in RESOURCES]
        model.held = pyo.Var(held_indices, domain=pyo.NonNegativeIntegers)  # what lease i uses when lease j starts
        self.held = dict(model.held.items())
        for (i, _, n, r), held in self.held.items():
            held.setub(self.max_usage[i, n, r])

    def _list_usage_terms(self, i: int, n: int, r: str) -> tuple[list[int], list[VarData]]:
        """Return the weights and the variables of lease i's usage of node n's resource r."""
        sizes = self.max_machines[i, n]
        return [m if r == "memory" else 1 for m in sizes], [self.machines[i, n, m] for m in sizes]

    def _compute_max_usage(self, i: int, n: int, r: str) -> int:
        return max((count * (m if r == "memory" else 1) for m, count in self.max_machines[i, n].items()), default=0)

    def _sum_over_offers(self, weights: Floats | Bools) -> Expression:
        return build_weighted_sum(weights.astype(float).tolist(), self.takes.values())

    def _sum_machines(self, i: int, nodes: Iterable[int]) -> Expression:
        return build_sum([self.machines[i, n, m] for n in nodes for m in self.max_machines[i, n]])

    def _add_expressions(self) -> None:
        model = self.model
        requests = self.problem.requests
        terms = self.terms
        lease = terms.lease
        breach_count = terms.breaches_memory.astype(int) + terms.breaches_cpu + terms.breaches_machines
        origin_site = requests.origin_site.tolist()
        model.violations = pyo.Expression(expr=build_sum(model.late.values()) + self._sum_over_offers(breach_count))
        model.refusals = pyo.Expression(expr=build_sum(model.refused.values()))
        model.counter_offers = pyo.Expression(expr=self._sum_over_offers(terms.agreed_share < LOWER_TOLERANCE))
        model.forwarded = pyo.Expression(expr=build_sum([model.at[i, g] for i, g in model.at if g != origin_site[i]]))
        breakdown = {
            "wait": build_weighted_sum([lease.penalty_wait for lease in self.grid.leases], model.late.values()),
            "memory": self._sum_over_offers(requests.penalty_memory[lease] * terms.breaches_memory),
            "cpu": self._sum_over_offers(requests.penalty_cpu[lease] * terms.breaches_cpu),
            "machines": self._sum_over_offers(requests.penalty_machines[lease] * terms.breaches_machines),
            "non_payment": self._sum_over_offers(requests.non_payment_penalty[lease]),
            "refused": build_weighted_sum(requests.payment.tolist(), model.refused.values()),
            "conceded": self._sum_over_offers(requests.payment[lease] * (1 - terms.agreed_share)),
            "forfeited": 0.0,
        }
        add_cost_objective(model, breakdown)

    def _select_one_offer(self) -> Constraints:
        for i, lease in self.leases.items():
            yield i, build_sum([self.model.refused[i], *(self.takes[i, o] for o in range(len(lease.offers)))]) == 1

    def _select_one_site(self) -> Constraints:
        for i, lease in self.leases.items():
            sites = sorted({self.grid.site[n] for n in lease.nodes})
            yield i, build_sum([self.model.refused[i], *(self.model.at[i, g] for g in sites)]) == 1

    def _grant_machines(self) -> Constraints:
        """Require that the nodes run exactly the machines of the selected offer."""
        for i, lease in self.leases.items():
            takes = [self.takes[i, o] for o in range(len(lease.offers))]
            for m in lease.memory_sizes:
                granted = build_sum([self.machines[i, n, m] for n in lease.nodes if m in self.max_machines[i, n]])
                counts = [offer.machines if offer.memory == m else 0 for offer in lease.offers]
                yield (i, m), granted == build_weighted_sum(counts, takes)

    def _restrict_nodes(self) -> Constraints:
        """Require that a machine runs only at the selected site, on a node that suits the selected offer."""
        for i, n in self.max_machines:
            granted = self._sum_machines(i, [n])
            max_count = self.max_usage[i, n, "slots"]
            suitable = [self.takes[i, o] for o, offer in enumerate(self.leases[i].offers) if n in offer.nodes]
            yield (i, n, "site"), granted <= max_count * self.model.at[i, self.grid.site[n]]
            yield (i, n, "offer"), granted <= build_weighted_sum([max_count] * len(suitable), suitable)

    def _count_late_starts(self) -> Constraints:
        model = self.model
        for i, lease in self.leases.items():
            max_delay = lease.latest_start - lease.latest_on_time_start
            yield i, model.start[i] <= lease.latest_on_time_start + max_delay * model.late[i]

    def _forbid_late_flags_without_wait(self) -> Constraints:
        model = self.model
        for i, lease in self.leases.items():
            yield i, model.start[i] >= lease.arrival + (lease.latest_on_time_start + 1 - lease.arrival) * model.late[i]

    def _require_slow_nodes(self) -> Constraints:
        """Require that an offer with the CPU penalty uses a node that is slower than agreed."""
        if not self.is_general:
            return
        breaching: dict[int, list[VarData]] = {}
        for ((i, _), takes), is_breach in zip(self.takes.items(), self.terms.breaches_cpu.tolist(), strict=True):
            if is_breach:
                breaching.setdefault(i, []).append(takes)
        for i, offers in breaching.items():
            is_slow = self.problem.fleet.speed < self.problem.requests.cpu[i] * LOWER_TOLERANCE
            yield i, build_sum(offers) <= self._sum_machines(i, [n for n in self.leases[i].nodes if is_slow[n]])

    def _order_starts(self) -> Constraints:
        """Require that `after` and `over` are 1 only if the start times imply them."""
        model = self.model
        start = dict(model.start.items())
        for (i, j), after, over in zip(self.shared_nodes, model.after.values(), model.over.values(), strict=True):
            first = self.leases[i]
            second = self.leases[j]
            big_m = max(0, 1 + second.latest_start - first.arrival)
            yield (i, j, "after"), build_weighted_sum((1, -1, -big_m), (start[i], start[j], after)) >= 1 - big_m
            big_m = first.latest_start + first.duration - second.arrival
            yield (
                (i, j, "over"),
                build_weighted_sum((1, -1, big_m), (start[i], start[j], over)) <= big_m - first.duration,
            )

    def _hold_resources(self) -> Constraints:
        """Require `usage - M * (after + over) <= held`."""
        after = dict(self.model.after.items())
        over = dict(self.model.over.items())
        for (i, j, n, r), held in self.held.items():
            weights, machines = self.usage[i, n, r]
            big_m = self.max_usage[i, n, r]
            excess = build_weighted_sum([*weights, -big_m, -big_m, -1], [*machines, after[i, j], over[i, j], held])
            yield (i, j, n, r), excess <= 0

    def _limit_loads(self) -> Constraints:
        """Require that, when lease j starts, the running leases fit each node's slots and memory."""
        held_by_others: dict[tuple[int, int, str], list[VarData]] = {index: [] for index in self.usage}
        for (_, j, n, r), held in self.held.items():
            held_by_others[j, n, r].append(held)
        for (j, n, r), others in held_by_others.items():
            yield (j, n, r), build_weighted_sum(*self.usage[j, n, r]) + build_sum(others) <= self.capacity[r][n]

    def decode_plan(self) -> Plan:
        """Return the plan that the variables' values represent."""
        assignments = {}
        for (i, o), takes in self.takes.items():
            if (takes.value or 0) > 0.5:
                offer = self.leases[i].offers[o]
                nodes = [n for n in self.leases[i].nodes if (i, n, offer.memory) in self.machines]
                machines = {n: round(self.machines[i, n, offer.memory].value or 0) for n in nodes}
                assignments[i] = Assignment(offer, round(self.model.start[i].value or 0), machines)
        return decode_plan(self.problem, self.grid, assignments)

    def encode_plan(self, plan: Plan) -> None:
        """Set the variables' values to the valid `plan`."""
        model = self.model
        leases = self.leases
        served = dict((match_assignments if self.is_general else encode_plan)(self.problem, self.grid, plan))
        start = {i: served[i].start if i in served else lease.arrival for i, lease in leases.items()}
        counts = {(i, n, offer.memory): k for i, (offer, _, machines) in served.items() for n, k in machines.items()}
        sites = {(i, self.grid.site[n]) for (i, n, _), count in counts.items() if count}
        set_values(model.refused.values(), [int(i not in served) for i in model.refused])
        set_values(model.start.values(), start.values())
        set_values(model.late.values(), [int(start[i] > leases[i].latest_on_time_start) for i in leases])
        is_taken = [i in served and leases[i].offers[o] is served[i].offer for i, o in self.takes]
        set_values(self.takes.values(), map(int, is_taken))
        set_values(model.at.values(), [int(index in sites) for index in model.at])
        set_values(self.machines.values(), [counts.get(index, 0) for index in self.machines])
        set_values(model.after.values(), [int(start[i] > start[j]) for i, j in self.shared_nodes])
        set_values(model.over.values(), [int(start[i] + leases[i].duration <= start[j]) for i, j in self.shared_nodes])
        usage = {index: pyo.value(build_weighted_sum(*terms)) for index, terms in self.usage.items()}
        held = [usage[i, n, r] if 0 <= start[j] - start[i] < leases[i].duration else 0 for i, j, n, r in self.held]
        set_values(self.held.values(), held)
