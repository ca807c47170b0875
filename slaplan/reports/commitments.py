"""The commitments of a result: their levels, use and savings. Placement and scaling share this display."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.formatting import format_duration, format_hourly_rate, format_value
from slaplan.core.problem import TOLERANCE
from slaplan.core.problem_registry import load_spec
from slaplan.problems.commitments.terms import HOURS_PER_YEAR, Commitments, SpendCurve
from slaplan.reports.pages import MAX_SCROLLED_ROWS, Section

if TYPE_CHECKING:
    from slaplan.core.result import Result

TABLE_FILE = "commitment_use.csv"  # commitments.csv is the usual name of the input
MAX_DESCRIBED_COMMITMENTS = 3  # more are summarised in one sentence
_DISPLAY_NAMES = {
    "name": "name",
    "discount": "discount_share",
    "level": "level/h",
    "owned": "owned/h",
    "to_buy": "buy/h",
    "hourly_fee": "fee/h",
    "use": "use_share",
    "coverage": "coverage_share",
    "saving": "net_saving",  # `format_value` shows "saving" as a percentage
}
_LEGEND = (
    "A level is an hourly spend at list price, and the fee is what it costs after the discount, used or not. Use is "
    "the share of the level that running VMs take. Coverage is the share of the spend on its types that it pays for. "
    "The net saving is against list prices for the same VMs, over the horizon."
)


@dataclass(frozen=True, eq=False)
class CommitmentReport:
    """The commitments under one valid plan, at the levels that the evaluator takes."""

    commitments: Commitments
    curves: tuple[SpendCurve, ...]  # (commitments,)

    @classmethod
    def from_result(cls, result: Result) -> CommitmentReport | None:
        """Return None if the problem has no commitments, or the result has no valid plan."""
        hooks = load_spec(result.problem.kind).commitment_hooks
        if hooks is None or not result.valid or (commitments := hooks.get_commitments(result.problem)) is None:
            return None
        return cls(commitments, hooks.compute_spend(result.problem, result.require_plan()).curves)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each commitment, as `Result.commitments` describes it."""
        commitments = self.commitments
        levels = commitments.choose_levels(self.curves)
        fees = levels * commitments.paid_hours
        savings = -commitments.compute_net_costs(self.curves, levels)
        covered_costs = np.array(
            [curve.compute_covered_cost(level) for curve, level in zip(self.curves, levels, strict=True)]
        )
        list_costs = np.array([curve.list_cost for curve in self.curves])
        return pd.DataFrame(
            {
                "name": commitments.names,
                "discount": commitments.discount,
                "level": levels,
                "owned": commitments.owned,
                "to_buy": _remove_rounding_errors(levels - commitments.owned, levels),
                "hourly_fee": levels * (1 - commitments.discount),
                "fee": fees,
                "list_cost": list_costs,
                "use": _compute_shares(covered_costs, levels * commitments.horizon_hours),
                "coverage": _compute_shares(covered_costs, list_costs),
                "saving": _remove_rounding_errors(savings, fees),
            }
        )

    def describe_levels(self) -> list[str]:
        """Return what to buy and what it saves, and a warning if the horizon is shorter than a commitment's term."""
        table = self.table
        if len(table) <= MAX_DESCRIBED_COMMITMENTS:
            sentences = [_describe_commitment(row) for _, row in table.iterrows()]
        else:
            sentences = [
                f"Buy more of {(table['to_buy'] > 0).sum():,} of the {len(table):,} commitments, "
                f"{format_hourly_rate(table['to_buy'].sum())} at list price in all. "
                f"All commitments together {_describe_saving(table['saving'].sum(), is_plural=True)}."
            ]
        return sentences + describe_short_horizon(self.commitments.horizon_hours)

    def build_listing(self) -> Section:
        """Return the table that the terminal and the page show."""
        table = self.table[list(_DISPLAY_NAMES)].rename(columns=_DISPLAY_NAMES)
        return Section("Commitments", [_LEGEND], table=table, max_rows=MAX_SCROLLED_ROWS)

    def build_chart_section(self) -> Section:
        """Return the duration curves of the spend against the levels."""
        from slaplan.reports.commitment_charts import build_duration_chart

        return Section.from_chart(build_duration_chart(self.table, self.curves, self.commitments.horizon_hours))


def describe_short_horizon(horizon_hours: float) -> list[str]:
    """Return a warning if the horizon is shorter than a commitment's term."""
    if horizon_hours >= HOURS_PER_YEAR * (1 - TOLERANCE):
        return []
    return [
        f"The horizon of {format_duration(3600 * horizon_hours)} is shorter than the year or more that a commitment "
        "binds, so the levels and savings hold only if the demand stays like this."
    ]


def _compute_shares(amounts: Floats, totals: Floats) -> Floats:
    """Return `amounts / totals`, which is NaN where the total is 0."""
    return np.divide(amounts, totals, out=np.full(len(totals), np.nan), where=totals > 0).clip(max=1.0)


def _remove_rounding_errors(differences: Floats, magnitudes: Floats) -> Floats:
    return np.where(np.abs(differences) <= TOLERANCE * magnitudes, 0.0, differences)


def _describe_saving(saving: float, is_plural: bool = False) -> str:
    verb = "save" if saving >= 0 else "lose"
    return f"{verb}{'' if is_plural else 's'} {format_value(abs(saving))} against list prices"


def _describe_commitment(row: pd.Series) -> str:
    name = row["name"]
    if not row["level"]:
        return f"Buy nothing under the commitment {name}."
    if not row["to_buy"]:
        action = f"The commitment {name} stays at the {format_hourly_rate(row['level'])} that is owned."
    else:
        fee = format_hourly_rate(row["to_buy"] * (1 - row["discount"]))
        action = (
            f"Buy {format_hourly_rate(row['to_buy'])} of list price under the commitment {name}, for a fee of {fee}"
        )
        action += f", on top of the {format_hourly_rate(row['owned'])} that is owned." if row["owned"] else "."
    subject = "The whole level" if row["to_buy"] and row["owned"] else "It"
    return f"{action} {subject} is {row['use']:.1%} used, and {_describe_saving(row['saving'])}."
