"""The stages that build plans under commitments. The improvement stages that follow price commitments themselves."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.packing.integer_program import propose_fleet
from slaplan.formulations.placement.price_factors import compute_shadow_factors
from slaplan.methods.placement import conditions
from slaplan.methods.placement.linearization import FactorSearch, Solve
from slaplan.methods.placement.packing.engine import CUTOFF_FACTOR, solve_one_round, solve_packing, solve_quickly
from slaplan.methods.placement.packing.stage import build_packings, can_pack, has_only_vm_costs
from slaplan.methods.placement.packing.steps import TYPE_MARGIN, SearchSteps
from slaplan.methods.placement.packing.subproblems import select_offerings
from slaplan.methods.placement.stages import Stage, run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.commitments.linearization import (
    compute_marginal_factors,
    compute_max_factors,
    estimate_factors,
    linearize_prices,
)
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.problem import PackingProblem

SPEND_STEPS = 10**6  # in an owned level, for its integer quota
UNDERUSED_FACTOR_RATIO = 0.5  # likewise, if the best plan leaves a part of that spend unused
BRIEF_FRACTION = 0.5  # of the time of `prepaid-packing`, for its first run
TYPE_SELECTION_FRACTION = 0.4  # of the time of `prepaid-packing`
PREPAID_FACTOR_RATIO = 0.8  # With prices this far below the best factor, the packing uses up the prepaid spend.


@dataclass(eq=False)
class CommitmentSchedule:
    """The stages for one instance, and the price factors that one stage leaves for the next."""

    construct_plans: Solve  # the construction stages, for an instance without commitments
    profile_stages: list[Stage]  # `profile-search`, if the method has it
    solve_uncommitted: Solve  # the whole method, for such an instance
    _factors: Floats | None = None

    def list_stages(self, state: SearchState) -> list[Stage]:
        """Return the stages in their order."""
        params = state.params
        can_pack_prepaid = (conditions.is_snapshot, has_prepaid_spend, can_pack)
        return [
            Stage(
                "prepaid-packing",
                partial(self._pack_prepaid_spend, True),
                when=can_pack_prepaid,
                fraction=params.prepaid_packing_fraction,
            ),
            Stage("linearization", self._solve_linearized, ignores_deadline=True),
            Stage(
                "prepaid-packing",
                partial(self._pack_prepaid_spend, False),
                when=can_pack_prepaid,
                fraction=params.prepaid_packing_fraction,
            ),
        ]

    def _solve_linearized(self, state: SearchState, budget: Budget) -> None:
        """Run the constructions over time, and the whole method on a snapshot."""
        instance = state.instance
        params = state.params
        if not instance.is_snapshot:
            FactorSearch(state, partial(self._construct_over_time, state)).solve_linearized(
                estimate_factors(instance), budget
            )
            return
        if state.request_count <= params.packing_small_requests:  # The exact models with commitments are fast here.
            state = replace(state, params=replace(params, skip=(*params.skip, "proof", "lns")))
            budget = budget.allocate_fraction(params.linearization_fraction)
        search = FactorSearch(state, self.solve_uncommitted)
        max_factors = compute_max_factors(get_commitments(instance))
        factors = max_factors
        if has_prepaid_spend(state):
            initial_factors = self._get_factors(state)
            factors = search.search_factors(initial_factors, budget.allocate_fraction(params.linearization_fraction))
            self._factors = factors
            plan = state.run.plan
            if state.run.is_solved:
                return
            if plan is not None and not search.is_exact_at(factors):
                if (initial_factors < max_factors).any():
                    return
                # The linear program exceeds the owned levels, so other types merely tie with the covered ones.
                factors = np.where(factors < max_factors, PREPAID_FACTOR_RATIO * factors, factors)
                if (is_underused := compute_marginal_factors(plan) < max_factors).any():
                    factors = np.where(is_underused, UNDERUSED_FACTOR_RATIO * factors, factors)
                    budget = budget.allocate_fraction(params.prepaid_packing_fraction)
        search.solve_linearized(factors, budget)

    def _construct_over_time(self, state: SearchState, linearized_state: SearchState) -> None:
        self.construct_plans(linearized_state)
        run_stages(self.profile_stages, linearized_state)
        state.profile_cost = linearized_state.profile_cost  # It shows that `greedy-insertion` is not needed.

    def _get_factors(self, state: SearchState) -> Floats:
        """Return the best known factors of a snapshot, which are first those of the linear program."""
        if self._factors is None:
            self._factors = compute_shadow_factors(state.instance)
        return self._factors

    def _pack_prepaid_spend(self, is_brief: bool, state: SearchState, budget: Budget) -> None:
        """Run the packing engine with a quota on the spend of each commitment that is not worth exceeding.

        With `is_brief` it only constructs a packing, and stops within a part of `budget`.
        """
        instance = state.instance
        commitments = get_commitments(instance)
        factors = self._get_factors(state)
        limited = np.flatnonzero((commitments.min_level > 0) & (factors < compute_max_factors(commitments)))
        if not len(limited):
            return
        factors = np.where(np.isin(np.arange(len(factors)), limited), PREPAID_FACTOR_RATIO * factors, factors)
        linearized = linearize_prices(instance, factors)
        price = np.where(commitments.type_commitment == limited[:, None], instance.types.price, 0.0)
        usage = np.minimum(price / commitments.min_level[limited, None], 2.0) * SPEND_STEPS
        packing = build_packings(linearized, (usage.astype(np.int64), np.full(len(limited), SPEND_STEPS)))[0]
        offerings = np.arange(packing.problem.offering_count)
        if packing.problem.type_limit and conditions.is_large(state):
            offerings = _select_offerings(packing.problem, budget.allocate_fraction(TYPE_SELECTION_FRACTION))
        incumbent = Incumbent(packing.problem.take_offerings(offerings))
        if is_brief:
            budget = budget.allocate_fraction(BRIEF_FRACTION)
        elif state.run.plan is not None and len(offerings) == packing.problem.offering_count:
            incumbent.offer(packing.read_plan(state.run.plan))
        try:
            if is_brief:
                solve_quickly(incumbent, budget)
            elif state.request_count <= state.params.packing_small_requests or not has_only_vm_costs(linearized):
                solve_one_round(incumbent, budget.allocate_fraction(state.params.packing_fraction))
            else:
                solve_packing(incumbent, budget)
        finally:  # Ctrl-C keeps the best solution
            if incumbent.bins is not None:
                state.offer_constructed(
                    packing.build_plan(incumbent.bins.map_offerings(offerings)).with_instance(instance)
                )


def _select_offerings(problem: PackingProblem, budget: Budget) -> Ints:
    """Return the offerings of the types in the count program's fleet, or all if it has none within `budget`.

    The engine's own selection is by cost, which is misleading for the types of a prepaid spend.
    """
    incumbent = Incumbent(problem)
    rows = SearchSteps(incumbent, np.random.default_rng(budget.seed)).rows
    incumbent.cost = CUTOFF_FACTOR * incumbent.bound
    fleet = propose_fleet(incumbent, rows, TYPE_MARGIN, budget) if np.isfinite(incumbent.cost) else None
    return np.arange(problem.offering_count) if fleet is None else select_offerings(problem, fleet)


def has_prepaid_spend(state: SearchState) -> bool:
    """Return whether a level is paid for whatever the plan is."""
    return bool(get_commitments(state.instance).min_level.any())
