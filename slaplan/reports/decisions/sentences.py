"""A decision in sentences."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import format_amount, format_count, format_duration, format_hourly_rate
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.problems.placement.labels import SPOT
from slaplan.reports.commitments import describe_short_horizon

if TYPE_CHECKING:
    from slaplan.studies.decisions.decision import Decision

MAX_NAMED_ITEMS = 3  # in one sentence
MAX_UNSTATED_GAP = 0.05  # A sentence qualifies a cost whose bound is lower by more than this share.


def describe_decision(decision: Decision) -> list[str]:
    """Return the conclusions. The first sentence states the decision and its cost."""
    if not decision.valid:
        return ["No decision was found that has a plan for every future."]
    record = decision.record
    action = describe_choice(decision, decision.choice)
    kind = "an expected" if decision.objective == "expected" else "a worst-case"
    period = format_duration(3600 * record["horizon_hours"])
    cost = f"{kind} cost of {format_cost(decision, decision.cost)} over {period}"
    headline = (
        f"Buying {action.removeprefix('buy ')} has {cost}."
        if record["is_given"]
        else f"{action[0].upper()}{action[1:]}, for {cost}."
    )
    sentences = [headline, _describe_proof(decision), *_describe_top_up(decision), *_describe_alternatives(decision)]
    sentences += _describe_break_even(decision) + _describe_validation(decision)
    if decision.fixed == "commitments":
        sentences += describe_short_horizon(record["horizon_hours"])
    return sentences


def format_cost(decision: Decision, amount: float | None) -> str:
    """Return `amount` with the scenario's currency."""
    return format_amount(amount, decision.record["currency"])


def describe_choice(decision: Decision, choice: pd.DataFrame) -> str:
    """Return a decision as an imperative clause, such as "buy 4 VMs of small"."""
    if decision.fixed == "commitments":
        bought = choice[choice["to_buy"] > 0]
        if bought.empty:
            return "buy no further commitment" if choice["owned"].any() else "buy no commitment"
        if len(bought) > MAX_NAMED_ITEMS:
            return f"buy {format_hourly_rate(bought['to_buy'].sum())} of list price under {len(bought):,} commitments"
        parts = [
            f"{format_hourly_rate(row['to_buy'])} of list price under {row['name']}" for _, row in bought.iterrows()
        ]
        return f"buy {_join_items(parts)}"
    if choice.empty:
        return "buy no VM in advance"
    names = choice["type"].mask(choice["market"] == SPOT, choice["type"] + f" ({SPOT})")
    counts = choice["count"].groupby(names, sort=False).sum()
    total = format_count(counts.sum(), "VM")
    if len(counts) == 1:
        return f"buy {total} of the type {counts.index[0]}"
    parts = [f"{count:,} × {name}" for name, count in counts.iloc[:MAX_NAMED_ITEMS].items()]
    if len(counts) > MAX_NAMED_ITEMS:
        parts.append(format_count(counts.iloc[MAX_NAMED_ITEMS:].sum(), "other"))
    return f"buy {total} ({_join_items(parts)})"


def _join_items(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def _describe_proof(decision: Decision) -> str:
    futures = format_count(len(decision.futures), "sampled future" if decision.record["is_sampled"] else "future")
    subject = "no plans for it cost" if decision.record["is_given"] else "no decision costs"
    if decision.status == "optimal":
        return f"It is proven that {subject} less over the {futures}."
    return (
        f"Over the {futures}, {subject} less than {format_cost(decision, decision.bound)}, a gap of {decision.gap:.2%}."
    )


def _describe_top_up(decision: Decision) -> list[str]:
    if decision.fixed != "fleet":
        return []
    futures = decision.futures
    topped_up = futures[futures["top_up_vms"] > 0]
    if topped_up.empty:
        return ["No future needs a top-up."]
    largest = topped_up.iloc[int(topped_up["top_up_cost"].argmax())]
    cost = format_cost(decision, largest["top_up_cost"])
    return [
        f"A top-up is needed with a probability of {topped_up['weight'].sum():.0%}. The largest is in the future "
        f"{largest['future']}: {format_count(largest['top_up_vms'], 'VM')} for {cost}."
    ]


def _describe_alternatives(decision: Decision) -> list[str]:
    sentences = []
    alternatives = decision.alternatives.set_index("alternative")
    subjects = {
        "base": "Planning on the base case alone",
        "today": "Keeping today's fleet",
        "nothing": "Buying no further commitment",
        "known": "Knowing the future",
    }
    assert decision.cost is not None
    for name, subject in subjects.items():
        if name not in alternatives.index:
            continue
        extra_cost = alternatives["extra_cost"][name]
        if name == "base" and decision.base_choice.equals(decision.choice[decision.base_choice.columns]):
            sentences.append(f"{subject} gives the same decision.")
            continue
        if name == "base":
            subject += f", which is to {describe_choice(decision, decision.base_choice)},"
        is_tight = alternatives["bound"][name] >= (1 - MAX_UNSTATED_GAP) * alternatives["cost"][name]
        is_solved = alternatives["is_solved"][name] and is_tight  # If not, its own best plans may cost less.
        if pd.isna(extra_cost):
            sentences.append(f"{subject} would leave a future without a plan.")
        elif abs(extra_cost) > OPTIMALITY_GAP * decision.cost:
            share = f" ({abs(extra_cost) / decision.cost:.1%})" if decision.cost else ""
            verb, limit = ("lose", " up to") if extra_cost > 0 else ("save", " at least")
            amount = format_cost(decision, abs(extra_cost))
            sentences.append(f"{subject} would {verb}{'' if is_solved else limit} {amount}{share}.")
        elif is_solved and (name != "nothing" or decision.choice["to_buy"].any()):
            sentences.append(f"{subject} would cost the same.")
    return sentences


def _describe_break_even(decision: Decision) -> list[str]:
    if decision.fixed != "commitments":
        return []
    return [
        f"The commitment {row['name']} breaks even at a level of {format_hourly_rate(row['break_even'], 3)}: above "
        "that, it costs more than it saves."
        for _, row in decision.choice.dropna(subset="break_even").head(MAX_NAMED_ITEMS).iterrows()
    ]


def _describe_validation(decision: Decision) -> list[str]:
    validation = decision.validation
    if not validation:
        return []
    sentences = []
    served_count = validation["samples"] - len(validation["unserved"])
    if validation["unserved"]:
        samples = format_count(validation["samples"], "fresh sample")
        sentences.append(f"No plan was found for {len(validation['unserved']):,} of {samples}, which the mean omits.")
    if validation["mean"] is not None:
        mean = format_cost(decision, validation["mean"])
        sentence = f"On {format_count(served_count, 'fresh sample')}, the mean cost is {mean}"
        if validation["low"] is not None:
            low, high = (format_cost(decision, validation[key]) for key in ("low", "high"))
            sentence += f", with a 95% confidence interval from {low} to {high}"
        sentences.append(f"{sentence}. The highest is {format_cost(decision, validation['worst'])}.")
        if validation["mean_bound"] < (1 - MAX_UNSTATED_GAP) * validation["mean"]:
            sentences.append(
                "That mean is for the plans that were found in the time limit. With the best plans, it could be as low "
                f"as {format_cost(decision, validation['mean_bound'])}."
            )
    return sentences
