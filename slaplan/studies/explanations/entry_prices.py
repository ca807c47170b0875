"""The price below which an unused type enters the plan, by Dinkelbach's method.

A plan's cost is linear in the factor on one type's price. A plan that beats the base plan at some factor does so up to
the factor at which the two cost the same. The next run uses that factor, until no plan is cheaper there.
"""

import math
from typing import NamedTuple

from slaplan.core.problem import OPTIMALITY_GAP, Problem
from slaplan.core.result import Result
from slaplan.io.restrictions import UnusedType
from slaplan.studies.explanations.resolver import Resolver, price_plan

MIN_FACTOR = 1e-6  # stands for a price of 0, which a catalogue would refuse
MAX_RUNS = 12
RUN_FRACTION = 1 / 3  # of the type's remaining time


class EntryPrice(NamedTuple):
    """A row of `Explanation.entry_prices`. A value that is not known is NaN."""

    type: str
    price: float
    entry_price: float
    max_entry_price: float
    discount_share: float
    proven: bool


def compute_entry_price(resolver: Resolver, base: Result, vm_type: UnusedType) -> EntryPrice:
    """Return the highest price that was found to make a plan with `vm_type` as cheap as `base`, and a bound on it."""
    assert base.cost is not None
    threshold = base.cost - OPTIMALITY_GAP * abs(base.cost)
    factor = MIN_FACTOR
    entry_factor = math.nan
    max_factor = 1.0 if base.status == "optimal" else math.nan
    is_proven = False
    start = base.plan
    variant = _reprice_type(resolver, vm_type, factor)
    for _ in range(MAX_RUNS):
        if resolver.budget.expired:
            break
        result = resolver.allocate_fraction(RUN_FRACTION).solve_variant(variant, start)
        if not result.valid or result.cost is None:
            break
        if result.cost >= threshold:
            is_proven = result.status == "optimal"
            max_factor = factor if is_proven else max_factor
            break
        start = result.require_plan()
        list_cost = price_plan(resolver.problem, start, allows_faults=True)
        if list_cost is None or list_cost < threshold:  # the base plan is not optimal, and this run has beaten it
            break
        entry_factor = factor
        factor = min(1.0, factor + (1 - factor) * (base.cost - result.cost) / (list_cost - result.cost))
        variant = _reprice_type(resolver, vm_type, factor)
        if price_plan(variant, start) is not None:
            entry_factor = factor
    is_proven &= entry_factor == factor or factor == MIN_FACTOR
    max_price = 0.0 if max_factor == MIN_FACTOR else max_factor * vm_type.price
    return EntryPrice(vm_type.name, vm_type.price, entry_factor * vm_type.price, max_price, 1 - entry_factor, is_proven)


def _reprice_type(resolver: Resolver, vm_type: UnusedType, factor: float) -> Problem:
    return resolver.apply_overrides(vm_type.fixed_defaults | {f"vm_types.{vm_type.name}.price": f"x{factor:.15f}"})
