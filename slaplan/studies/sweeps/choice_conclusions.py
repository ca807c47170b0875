"""The choices of a sweep, as sentences."""

from collections import Counter
from collections.abc import Sequence

from slaplan.core.formatting import format_value
from slaplan.studies.grid import format_assignments
from slaplan.studies.sweeps.choices import GAPS, SEEDS, UNFINISHED, Choice
from slaplan.studies.sweeps.differences import estimate_mean_cost

MAX_DESCRIBED_CHOICES = 6  # the verdicts of more choices are only counted
_REASONS = {
    GAPS: "may be cheaper within the gaps: raise the time limit",
    SEEDS: "is within the noise of the seeds: add seeds",
    UNFINISHED: "has no finished result: see the notes, and run it again",
}


def describe_choices(choices: Sequence[Choice]) -> list[str]:
    """Return a headline, and a sentence for each of a few choices."""
    if len(choices) == 1:
        return _describe_choice(choices[0])
    verdict_counts = Counter(choice.verdict for choice in choices)
    tally = ", ".join(f"{verdict}: {count:,}" for verdict, count in verdict_counts.items())
    sentences = [f"{_describe_agreement(choices)} ({tally})."]
    if len(choices) <= MAX_DESCRIBED_CHOICES:
        sentences += [" ".join(_describe_choice(choice)) for choice in choices]
    return sentences


def _describe_agreement(choices: Sequence[Choice]) -> str:
    """Return whether one value is the cheapest, or tied with it, in every context."""
    keys = " and ".join(choices[0].keys)
    cheapest_values = [
        [choice.format_values(group, includes_keys=True) for group in (choice.best, *choice.tied_groups)]
        for choice in choices
        if choice.best is not None
    ]
    if not cheapest_values:
        return f"No value of {keys} can be chosen"
    context_keys = [key for key in choices[0].context if len({repr(choice.context[key]) for choice in choices}) > 1]
    for value in cheapest_values[0]:
        if all(value in values for values in cheapest_values):
            scope = "" if len(cheapest_values) == len(choices) else " that has a plan"
            return f"The cheapest choice is {value} for every {' and '.join(context_keys)}{scope}"
    return f"The cheapest {keys} depends on {' and '.join(context_keys)}"


def _describe_choice(choice: Choice) -> list[str]:
    context = format_assignments({key: value for key, value in choice.context.items() if value is not None})
    exclusions = [f"Excluded: {choice.format_list(choice.excluded, includes_keys=True)}."] if choice.excluded else []
    if choice.best is None:
        opening = f"With {context}, no" if context else "No"
        return [f"{opening} value of {' and '.join(choice.keys)} can be chosen.", *exclusions]
    opening = f"With {context}, choose" if context else "Choose"
    value = choice.format_values(choice.best, includes_keys=True)
    cost = f"{'a mean cost' if len(choice.best) > 1 else 'a cost'} of {format_value(estimate_mean_cost(choice.best))}"
    sentences = [f"{opening} {value}, at {cost} ({choice.verdict})."]
    if choice.best_online is not None:
        online_value = choice.format_values(choice.best_online, includes_keys=True)
        online_cost = format_value(estimate_mean_cost(choice.best_online))
        sentences.append(f"It sees the future; the cheapest online choice is {online_value}, at {online_cost}.")
    if choice.tied_groups:
        sentences.append(f"It ties with {choice.format_list(choice.tied_groups, includes_keys=True)}.")
    elif choice.rivals:
        runner_up = choice.rivals[0]
        share = format_value(runner_up.comparison["change_share"], "change_share")
        extra_cost = format_value(runner_up.comparison["difference"]) + ("" if share == "-" else f" ({share})")
        sentences.append(f"The runner-up, {choice.format_values(runner_up.group, True)}, costs {extra_cost} more.")
    for reason, groups in choice.list_contenders().items():
        subject = choice.format_list(groups, includes_keys=True)
        sentences.append(f"{'Each of' if len(groups) > 1 else 'The setting'} {subject} {_REASONS[reason]}.")
    return sentences + exclusions
