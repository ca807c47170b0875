"""An irreducible infeasible subset of a scenario's restrictions, by a deletion filter on shrinking blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

from slaplan.core.errors import InputError
from slaplan.core.formatting import format_count
from slaplan.io.restrictions import Restriction
from slaplan.studies.explanations.resolver import Resolver

RUN_FRACTION = 0.2  # of the remaining time


@dataclass(frozen=True)
class Conflict:
    """Restrictions that are proven to have no plan together."""

    restrictions: tuple[Restriction, ...]
    is_minimal: bool  # whether a plan was found without each one of them


def find_conflict(resolver: Resolver, restrictions: Sequence[Restriction]) -> Conflict:
    """Lift every block of restrictions without which an infeasible problem is still proven infeasible."""
    parts = [part for restriction in restrictions for part in restriction.parts or (restriction,)]
    kept = tuple(parts)
    statuses: dict[tuple[Restriction, ...], str] = {}  # by the restrictions that a run kept
    is_minimal = True
    block_size = len(kept)
    while block_size:
        # Lifting `needs` can tighten `max_skew`, so a plan found before a removal proves nothing about the final set.
        is_outdated = False
        is_minimal = True
        start = 0
        while start < len(kept):
            remaining = kept[:start] + kept[start + block_size :]
            if remaining not in statuses:
                statuses[remaining] = _find_status(resolver, [part for part in parts if part not in remaining])
            status = statuses[remaining]
            if status == "infeasible":
                kept = remaining
                is_outdated |= start > 0
            else:
                is_minimal &= status in ("optimal", "feasible")
                start += block_size
        if block_size == 1 and not is_outdated:
            break
        block_size = min((block_size + 1) // 2, len(kept))
    return Conflict(kept, is_minimal)


def _find_status(resolver: Resolver, lifted: list[Restriction]) -> str:
    if resolver.budget.expired:
        return "unknown"
    resolver.on_step(f"without {format_count(len(lifted), 'rule')}")
    try:
        variant = resolver.lift_restrictions(lifted)
        return resolver.allocate_fraction(RUN_FRACTION).solve_variant(variant, stops_at_plan=True).status
    except InputError:
        return "unknown"
