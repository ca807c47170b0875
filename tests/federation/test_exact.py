"""The two MILPs and the bound against exhaustive search."""

from itertools import product

import numpy as np
import pytest
from federation.instances import build_federation, build_random_federation
from federation.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.federation import rebalancing_milp
from slaplan.formulations.solver import solve_linear
from slaplan.methods.federation import build_formulation
from slaplan.problems.federation.rebalancing import Rebalancing


def enumerate_plans(problem):
    """The rows of each plan, once at list prices and once with every possible auction."""
    cells = np.argwhere(problem.usage.live).tolist()
    provider = problem.hosts.provider.tolist()
    owner = problem.vms.owner
    first_host = problem.vms.first_host
    for choice in product(*(np.flatnonzero(problem.may_host[owner[vm]]).tolist() for vm, _ in cells)):
        host = dict(zip(map(tuple, cells), choice, strict=True))
        rows = []
        placed = set()
        for (vm, t), h in host.items():
            fixed = vm not in placed and first_host[vm] >= 0
            before = host.get((vm, t - 1))
            placed.add(vm)
            if fixed and h != first_host[vm]:
                break
            if h != before:
                known = (owner[vm], owner[vm] if before is None else provider[before])
                rows.append((t, vm, h, not fixed and provider[h] not in known))
        else:
            yield rows
            yield [(*row[:3], False) for row in rows]


def compute_cost(lines):
    return lines.total() - lines["revenue"] - 2 * (lines["outsourcing_received"] + lines["compensation_received"])


@pytest.mark.parametrize("seed", range(8))
def test_exact_finds_the_optimum_and_no_bound_is_above_it(seed):
    problem = build_random_federation(seed, vms=2, ticks=3, hosts=3, tick_seconds=3600)
    reference = ReferenceEvaluator(problem)
    costs = np.array(
        [[compute_cost(lines) for lines in reference.compute_accounts(rows)] for rows in enumerate_plans(problem)]
    )
    best = costs.sum(axis=1).min()
    result = slaplan.solve_model(slaplan.build_model(problem))  # from no starting plan
    assert (result.status, result.cost) == ("optimal", pytest.approx(best))
    assert slaplan.solve(problem, "exact").cost == pytest.approx(best)
    assert problem.compute_lower_bound() <= best + 1e-9
    for provider in (0, 1, 4):
        provider_problem = problem.replace(account=problem.providers.name[provider])
        assert provider_problem.compute_lower_bound() <= costs[:, provider].min() + 1e-9


def test_the_bound_counts_hosts_that_must_be_on_and_use_that_no_host_can_serve():
    vms = {"p": ("a", "gold", "", [12, 6, 1], 1), "q": ("a", "bronze", "", [1, 6, 1], 1)}
    problem = build_federation(["a/x/a1", "a/x/a2", "a/x/a3"], vms)
    assert problem.compute_lower_bound() == pytest.approx(9 + 0.5 * (2 + 2 + 1) + 2 * 10)


def test_initial_plan_round_trips_through_the_formulation():
    problem = build_random_federation(0, vms=5, ticks=6)
    plan = slaplan.solve(problem, "combination-2").plan
    formulation = build_formulation(problem)
    formulation.encode(plan)
    assert problem.evaluate(formulation.decode()).cost == pytest.approx(problem.evaluate(plan).cost)


def test_rebalancing_model_matches_exhaustive_search(solver):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        source = rng.integers(2, size=5)
        move_cost = rng.random((5, 4))
        move_cost[rng.random(5) < 0.5, 3] = np.inf
        move_cost[np.arange(5), source] = 0
        use = rng.integers(1, 50, (5, 2))
        free_capacity = rng.integers(20, 70, (3, 2))
        task = Rebalancing(use, source, free_capacity, move_cost, np.array([0, 0, 0.4]), np.array([0.03, 0.05]))

        def compute_objective(targets, task=task):
            excess = (np.array([task.use[targets == h].sum(axis=0) for h in range(3)]) - task.free_capacity).clip(0)
            if (excess > task.max_excess).any():
                return np.inf
            return (
                task.move_cost[np.arange(5), targets].sum() + (excess @ task.excess_cost).sum() + 0.4 * (2 in targets)
            )

        model = rebalancing_milp.build_rebalancing_model(task)
        outcome = solve_linear(model.linear, Budget(solver=solver), model.start)
        best = min(compute_objective(np.array(targets)) for targets in product(range(4), repeat=5))
        assert compute_objective(model.decode_targets(outcome.values)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_provider_bound_is_valid_with_deterrent_costs(seed):
    rng = np.random.default_rng(seed)
    problem = build_random_federation(seed, vms=2, ticks=3, hosts=3 - seed % 2, tick_seconds=3600)
    tables = {name: problem.table(name) for name in ("categories", "hosts", "terms")}
    for table in tables.values():
        for column in table.filter(regex="penalty|(power|cpu|ram)_price"):
            table[column] *= rng.choice([1, 0, 1e-9, 1e6, 1e12], len(table), p=[0.6, 0.05, 0.05, 0.15, 0.15])
    problem = problem.replace(**tables)
    reference = ReferenceEvaluator(problem)
    accounts = [reference.compute_accounts(rows) for rows in enumerate_plans(problem)]
    for provider in (0, 1, 4):
        # Revenue is omitted rather than subtracted, because a deterrent price would absorb the small costs.
        optimum = min(
            sum(
                -amount if "received" in line else amount
                for line, amount in lines[provider].items()
                if line != "revenue"
            )
            for lines in accounts
        )
        bound = problem.replace(account=problem.providers.name[provider]).compute_lower_bound()
        assert bound <= optimum + 1e-9 * max(1, abs(optimum))


def test_auto_starts_from_the_initial_plan_and_labels_its_stages():
    problem = build_random_federation(0, vms=8, ticks=10, hosts=5)
    result = slaplan.solve(problem, iterations=1)
    assert next(entry.stage for entry in result.history if entry[1] is not None) == "listed"
    reordered = problem.replace(hosts=problem.table("hosts")[::-1])
    restarted = slaplan.solve(reordered, initial_plan=result.plan, iterations=1)
    assert restarted.cost <= result.cost * (1 + 1e-9)
