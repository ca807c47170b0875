"""The tables and the page of a decision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import format_duration, format_value
from slaplan.problems.placement.labels import ON_DEMAND
from slaplan.reports.decisions.charts import build_charts
from slaplan.reports.decisions.sentences import format_cost
from slaplan.reports.pages import MAX_SCROLLED_ROWS, Page, Section

if TYPE_CHECKING:
    from slaplan.studies.decisions.decision import Decision

ALTERNATIVE_TITLES = {
    "decision": "this decision",
    "base": "planning on the base case",
    "today": "today's fleet",
    "nothing": "no further commitment",
    "known": "knowing the future",
}
CHOICE_HEADERS = {
    "price": "price/h",
    "discount": "discount_share",
    "level": "level/h",
    "owned": "owned/h",
    "to_buy": "buy/h",
    "break_even": "break-even/h",
}
FUTURE_HEADERS = {
    "weight": "weight_share",
    "top_up_vms": "top-up VMs",
    "unused_vms": "unused VMs",
    "known_cost": "cost if known",
}
FUTURES_LEGEND = (
    "The regret is the cost above that of knowing the future. The base cost is that of the decision which is best for "
    "the base case alone."
)


def build_listings(decision: Decision) -> list[Section]:
    """Return the decision, the alternatives and the futures, as the terminal and the page show them."""
    if not decision.valid:
        return []
    alternatives = decision.alternatives.replace({"alternative": ALTERNATIVE_TITLES})
    alternatives = alternatives.drop(columns=[f"{decision.objective}_cost", "is_solved"])
    futures = decision.futures.drop(
        columns=["bound", "known_bound", "top_up_cost", "today_regret", "nothing_cost", "nothing_regret"],
        errors="ignore",
    )
    if "variant" in futures and futures["variant"].nunique() == 1:
        futures = futures.drop(columns=["variant", "weight"])
    sections = [
        _build_choice_section("Decision", decision.choice),
        Section("Alternatives", table=alternatives.rename(columns={"cost": f"{decision.objective} cost"})),
        Section("Futures", [FUTURES_LEGEND], table=futures.rename(columns=FUTURE_HEADERS), max_rows=MAX_SCROLLED_ROWS),
    ]
    return [section for section in sections if not section.is_empty]


def build_decision_page(decision: Decision) -> Page:
    """Return the report, which opens with the decision in one sentence."""
    record = decision.record
    sections: list[Section] = []
    tiles = {}
    if decision.valid:
        *overview, futures = build_listings(decision)
        sections = [*overview, *map(Section.from_chart, build_charts(decision)), futures]
        sections.append(_build_choice_section("The base case's decision", decision.base_choice))
        extra_costs = decision.alternatives.set_index("alternative")["extra_cost"]
        tiles = {
            f"{decision.objective} cost": format_cost(decision, decision.cost),
            "gap": format_value(decision.gap, "gap"),
            "extra cost of the base case": format_cost(decision, extra_costs.dropna().get("base")),
        }
    sections += [Section("Assumptions", facts=_list_assumptions(decision)), Section("Notes", items=decision.notes)]
    return Page(f"slaplan · {record['problem']} · decision", decision.answer(), sections, tiles)


def _build_choice_section(title: str, choice: pd.DataFrame) -> Section:
    """Return a decision's table without the columns that say nothing."""
    defaults = {"zone": "", "market": ON_DEMAND}
    choice = choice.drop(
        columns=[name for name, value in defaults.items() if name in choice and (choice[name] == value).all()]
    )
    return Section(
        title, table=choice.rename(columns=CHOICE_HEADERS) if len(choice) else None, max_rows=MAX_SCROLLED_ROWS
    )


def _list_assumptions(decision: Decision) -> dict[str, str]:
    record = decision.record
    facts = {
        "decided now": "the level of each commitment",
        "decided in each future": "the whole plan, with full knowledge of that future",
    }
    if decision.fixed == "fleet":
        facts = {
            "decided now": "the count of each type in each zone, which is paid in every future at that future's prices",
            "decided in each future": f"the placement, and further VMs at {record['top_up']:g} times their price",
        }
    objective = (
        "the weighted mean of the futures' costs"
        if decision.objective == "expected"
        else "the highest of the futures' costs"
    )
    return facts | {"objective": objective, "horizon": format_duration(3600 * record["horizon_hours"])}
