"""Reads the table `commitments`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from slaplan.core.arrays import Bools
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.io.tables import Column, FaultCollector, Table
from slaplan.problems.commitments.terms import NO_COMMITMENT, Commitments

MAX_COMMITMENTS = 1000
_TYPES_HEADER = "(vm_|instance_|machine_)?(types?|famil(y|ies))|applies_to|covers|patterns?"
_MAY_BUY_HEADER = "((can|may|allow)_?)?buy(_?more)?"
COMMITMENT_COLUMNS = (
    Column("name", "text", unique=True),
    Column("discount", "share"),
    Column("types", "text", optional=True, nullable=True, synonyms=(_TYPES_HEADER,)),
    Column("owned", optional=True, nullable=True, synonyms=("level|bought|committed|existing",)),
    Column("may_buy", "flag", optional=True, nullable=True, synonyms=(_MAY_BUY_HEADER,), is_true_by_default=True),
)
# Columns that are not read but could change the answer, each with its remedy.
SIGNIFICANT_COMMITMENT_COLUMNS = {
    r"owned_.*|(hourly_|monthly_)?(commit(ment|ted)?|amount|spend)(_.*)?|count|quantity|qty|instances|vms|v?cpus?": (
        "Write what is already bought in `owned`, as its list price per hour."
    ),
    r"(start|end|expir(es|y|ation))(_?(time|date|at|on))?|(valid_?)?(from|until)": (
        "A commitment lasts for the whole horizon, so write one scenario for each period."
    ),
    r"(availability_?)?zones?|az": "A commitment applies in every zone.",
    r"up_?front(_.*)?": "Include it in the discount.",
    r"max(imum)?(_?level)?|cap|limit": "To limit a level, write it in `owned` and set `may_buy` to no.",
}


def build_commitments(
    table: Table,
    type_names: Sequence[str],
    is_spot: Bools,
    horizon_hours: float,
    other_names: Sequence[str] = (),
    is_default: Bools | bool = True,
) -> Commitments:
    """Match the rows of `table` with the (types,) names, or raise `InputError`. No commitment covers a spot type.

    A pattern may also name any of `other_names`, which are types that exist but need not be on offer.
    A row without patterns covers only the types that `is_default` marks.
    """
    if len(table) > MAX_COMMITMENTS:
        message = f"there are {len(table):,} commitments, and a scenario may have {MAX_COMMITMENTS:,} at most."
        raise InputError(Fault(message, table.source_name, remedy="Merge the rows that have the same discount."))
    collector = FaultCollector()
    names = table.get_strings("name").tolist()
    discount = table.get_values("discount").astype(float)
    collector.add_rows(
        table,
        discount >= 1,
        lambda row: f"the discount of {names[row]!r} is {discount[row]:.4g}, which is not below 100%.",
        column="discount",
        remedy="Write a share, such as 37% or 0.37.",
    )
    type_commitment = np.full(len(type_names), NO_COMMITMENT)
    for row, cell in enumerate(table.get_strings("types")):
        patterns = _split_patterns(cell, type_names)
        is_covered = np.full(len(type_names), not patterns) & is_default
        for pattern in patterns:
            is_matched = _match_names(pattern, type_names)
            is_covered |= is_matched
            if not (is_matched & ~is_spot).any() and not _match_names(pattern, other_names).any():
                _report_pattern(table, row, pattern, type_names, bool(is_matched.any()), collector)
        is_covered &= ~is_spot
        for shared_type in np.flatnonzero(is_covered & (type_commitment != NO_COMMITMENT))[:1]:
            owners = f"{names[type_commitment[shared_type]]!r} and {names[row]!r}"
            message = f"the type {type_names[shared_type]!r} belongs to both {owners}."
            remedy = "Give each type to one commitment at most, and compare alternatives as variants."
            _add_types_fault(table, row, message, remedy, collector)
        type_commitment[is_covered] = row
    collector.raise_if_any()
    owned = table.get_values("owned", 0.0).astype(float)
    may_buy = table.get_values("may_buy", True).astype(bool)
    max_level = np.where(may_buy, np.inf, owned)
    return Commitments(tuple(names), discount, owned, owned, max_level, type_commitment, horizon_hours)


def _split_patterns(cell: str, type_names: Sequence[str]) -> list[str]:
    """Split `cell` at commas, semicolons and spaces, except within a part that is the name of a type."""
    names = {name.lower() for name in type_names}
    parts = [cell] if cell.lower() in names else [part.strip() for part in re.split("[,;]", cell)]
    return [pattern for part in parts for pattern in ([part] if part.lower() in names else part.split())]


def _match_names(pattern: str, names: Sequence[str]) -> Bools:
    """Return whether each name is `pattern`, or matches it in any letter case."""
    return np.array([name == pattern or fnmatchcase(name.lower(), pattern.lower()) for name in names], dtype=bool)


def _report_pattern(
    table: Table, row: int, pattern: str, type_names: Sequence[str], matches_spot: bool, collector: FaultCollector
) -> None:
    """Report a `pattern` that covers no type."""
    if matches_spot:
        message = f"the pattern {pattern!r} matches only spot types, which no commitment covers."
        remedy = "Name types that are rented on demand."
    else:
        message = f"the pattern {pattern!r} matches no type."
        remedy = f"Separate patterns by spaces, and write * for any text. {suggest_name(pattern, type_names)}"
    _add_types_fault(table, row, message, remedy, collector)


def _add_types_fault(table: Table, row: int, message: str, remedy: str, collector: FaultCollector) -> None:
    collector.add_rows(table, [row], lambda _: message, column="types", remedy=remedy)
