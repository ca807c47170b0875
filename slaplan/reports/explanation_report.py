"""An explanation as sentences, tables and a page."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import format_count, format_value
from slaplan.core.problem_registry import load_spec
from slaplan.reports.pages import Page, Section

if TYPE_CHECKING:
    from slaplan.studies.explanations.explanation import Explanation

RULE_HEADERS = {"saving": "saves", "min_saving": "at least", "max_saving": "at most", "cost": "cost without it"}


def describe_explanation(explanation: Explanation) -> list[str]:
    """Return the findings as sentences. The first is the headline."""
    result = explanation.result
    if result.status == "infeasible":
        return _describe_conflict(explanation)
    if not result.valid:
        return ["No plan was found, and that does not show that none exists. Raise the time limit."]
    proof = (
        "which is optimal" if result.status == "optimal" else f"and none costs less than {format_value(result.bound)}"
    )
    sentences = [_describe_top_rule(explanation.rules), f"The plan costs {format_value(result.cost)}, {proof}."]
    entries = explanation.entry_prices.dropna(subset="entry_price")
    if len(entries):
        nearest = entries.iloc[0]
        sentences.append(
            f"Of the examined types, {nearest['type']} is the nearest to entering the plan: it does so below a price "
            f"of {nearest['entry_price']:,.6g}, which is {nearest['discount_share']:.1%} off "
            f"its {nearest['price']:,.6g}."
        )
    if len(explanation.rules) and not explanation.rules["proven"].all():
        sentences.append(
            "Where a saving is not proven, part of it may come from the further search, not from the rule."
        )
    return sentences


def build_tables(explanation: Explanation) -> list[Section]:
    """Return the table of rules and that of entry prices, except an empty one."""
    rules = explanation.rules
    if not explanation.result.valid:
        rules = rules.drop(columns=["saving", "min_saving", "max_saving", "proven"])
    elif rules["proven"].all():
        rules = rules.drop(columns=["min_saving", "max_saving", "status", "bound"])
    prices = explanation.entry_prices
    price_table = pd.DataFrame(
        {
            "type": prices["type"],
            "price/h": prices["price"],
            "enters below": [
                _format_price(price, "never" if is_proven else "not found")
                for price, is_proven in zip(prices["entry_price"], prices["proven"], strict=True)
            ],
            "not above": [_format_price(price, "-") for price in prices["max_entry_price"]],
            "discount_share": prices["discount_share"],
            "proven": prices["proven"],
        }
    )
    tables = {"Without each rule": rules.rename(columns=RULE_HEADERS), "Entry prices of unused types": price_table}
    return [Section(title, table=table, max_rows=len(table)) for title, table in tables.items() if len(table)]


def build_explanation_page(explanation: Explanation) -> Page:
    """Return the explanation's report."""
    problem = explanation.result.problem
    sections = [
        Section("Conflicting rules", items=explanation.conflict),
        Section("Causes", items=explanation.result.infeasibility_causes),
        *build_tables(explanation),
        Section("Assumptions", facts=load_spec(problem.kind).list_assumptions(problem)),
        Section("Notes", items=explanation.notes),
    ]
    return Page(f"slaplan · {problem.kind} · explanation", describe_explanation(explanation), sections)


def _format_price(price: float, missing_text: str) -> str:
    return missing_text if math.isnan(price) else f"{price:,.6g}"


def _describe_top_rule(rules: pd.DataFrame) -> str:
    if rules.empty:
        return "The scenario has no rule, quota or limit to lift."
    top = rules.iloc[0]
    if not top["saving"] > 0:
        if rules["proven"].all():
            return "It is proven that lifting any one rule saves nothing."
        return "No cheaper plan was found without any one rule."
    if top["proven"] and (rules["max_saving"] <= top["saving"]).all():
        return f"Lifting {top['rule']} saves the most: {format_value(top['saving'])}."
    if top["proven"]:
        return f"Lifting {top['rule']} saves {format_value(top['saving'])}. A rule without a proof may cost more."
    return (
        f"The largest saving found is {format_value(top['saving'])}, without {top['rule']}. "
        f"That rule costs from {format_value(top['min_saving'])} to {format_value(top['max_saving'])}."
    )


def _describe_conflict(explanation: Explanation) -> list[str]:
    count = len(explanation.conflict)
    if not count and not explanation.is_conflict_minimal:
        return ["There is no plan. The search for the conflicting rules did not finish."]
    if not count:
        return ["There is no plan, even without all the rules, quotas and limits that can be lifted."]
    if count == 1 and not explanation.is_conflict_minimal:
        return [f"There is no plan with {explanation.conflict[0]}. The run without it did not finish."]
    if count == 1:
        return [f"There is no plan, because of {explanation.conflict[0]}."]
    headline = f"There is no plan, because {format_count(count, 'rule')} conflict."
    if explanation.is_conflict_minimal:
        return [headline, "Lifting any one of them ends this conflict. The table shows whether another one remains."]
    return [headline, "Some runs did not finish, so a part of them may conflict too. Raise the time limit."]
