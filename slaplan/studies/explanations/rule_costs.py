"""The cost of each restriction, from a run without it."""

import math
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slaplan.core.errors import InputError
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.core.result import Result
from slaplan.io.restrictions import Restriction, format_setting
from slaplan.studies.explanations.resolver import Resolver

MAX_RANKED_PARTS = 6  # a column that states more restrictions is ranked as a whole


class RuleCost(NamedTuple):
    """A row of `Explanation.rules`. A value that is not known is NaN."""

    rule: str
    saving: float
    min_saving: float
    max_saving: float
    proven: bool
    status: str
    cost: float
    bound: float
    override: str


def select_ranked_restrictions(restrictions: Sequence[Restriction]) -> list[Restriction]:
    """Replace each restriction of a few rows by those of the rows."""
    return [
        part
        for restriction in restrictions
        for part in (restriction.parts if 0 < len(restriction.parts) <= MAX_RANKED_PARTS else (restriction,))
    ]


def compute_rule_costs(resolver: Resolver, base: Result, restrictions: Sequence[Restriction]) -> Iterator[RuleCost]:
    """Solve without each restriction in turn. A run that ends early leaves its time to the others."""
    for index, restriction in enumerate(restrictions):
        resolver.on_step(f"without {restriction.description}")
        result = None
        status = "not run"
        if not resolver.budget.expired:
            try:
                variant = resolver.lift_restrictions([restriction])
                share = resolver.allocate_fraction(1 / (len(restrictions) - index))
                result = share.solve_variant(variant, base.plan if base.valid else None)
                status = result.status
            except InputError as error:
                status = f"not solved: {error.details[0].message}"
        yield _build_rule_cost(restriction, base, result, status)


def format_overrides(restriction: Restriction) -> str:
    """Return the command-line options that lift `restriction`."""
    assignments = (f"{key}={format_setting(value)}" for key, value in restriction.overrides.items())
    return " ".join(f"--set {shlex.quote(assignment)}" for assignment in assignments)


def _build_rule_cost(restriction: Restriction, base: Result, result: Result | None, status: str) -> RuleCost:
    base_cost, base_bound = _get_cost_and_bound(base)
    cost, bound = _get_cost_and_bound(result)
    saving = base_cost - cost
    is_proven = base.status == status == "optimal"
    if abs(saving) <= OPTIMALITY_GAP * abs(base_cost):
        saving = 0.0
    min_saving = saving if is_proven else base_bound - cost
    if saving >= 0 and min_saving < 0:  # lifting a restriction keeps every plan
        min_saving = 0.0
    max_saving = saving if is_proven else base_cost - bound
    override = format_overrides(restriction)
    return RuleCost(restriction.description, saving, min_saving, max_saving, is_proven, status, cost, bound, override)


def _get_cost_and_bound(result: Result | None) -> tuple[float, float]:
    if result is None:
        return math.nan, math.nan
    cost = result.cost if result.valid else None
    return math.nan if cost is None else cost, math.nan if result.bound is None else result.bound
