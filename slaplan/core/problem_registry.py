"""The names of the problems, and the lazy import of each one's `ProblemSpec`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slaplan.core.errors import Fault, InputError, suggest_name

if TYPE_CHECKING:
    from slaplan.specs.problem_spec import ProblemSpec

PROBLEM_NAMES = ["placement", "scaling", "reservation", "leases", "federation"]


def load_spec(kind: str) -> ProblemSpec:
    """Import and return the spec of the problem named `kind`, without importing the other problems."""
    match kind:
        case "placement":
            from slaplan.specs import placement

            return placement.SPEC
        case "scaling":
            from slaplan.specs import scaling

            return scaling.SPEC
        case "reservation":
            from slaplan.specs import reservation

            return reservation.SPEC
        case "leases":
            from slaplan.specs import leases

            return leases.SPEC
        case "federation":
            from slaplan.specs import federation

            return federation.SPEC
    raise InputError(Fault(f"There is no problem named {kind!r}.", remedy=suggest_name(kind, PROBLEM_NAMES)))
