"""The best values of some varied keys, within each combination of the other keys."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.types import JsonObject
from slaplan.studies.execution.calls import OPTION_PREFIX
from slaplan.studies.grid import format_assignments, format_literal
from slaplan.studies.ranking import CUT_OFF, NOT_COMPARABLE, is_ranked
from slaplan.studies.records import Record
from slaplan.studies.sweeps.differences import (
    Group,
    compare_groups,
    compute_tolerance,
    estimate_mean_cost,
    get_factor_values,
    has_foresight,
    is_seed_key,
)

GAPS = "gaps"
SEEDS = "seeds"
UNFINISHED = "unfinished runs"
MAX_LISTED_VALUES = 8


@dataclass(frozen=True)
class Rival:
    """A setting that was not chosen, although all its runs finished with a valid plan."""

    group: Group
    comparison: JsonObject  # `compare_groups` against the chosen setting


@dataclass(frozen=True)
class Choice:
    """The cheapest setting among those that differ only in the values of `keys`."""

    keys: Sequence[str]
    context: JsonObject  # the values of the other keys
    best: Group | None  # None if every setting is excluded
    rivals: list[Rival]  # by ascending cost
    excluded: list[Group]  # the settings in which some run did not finish with a valid plan

    @property
    def tied_groups(self) -> list[Group]:
        """The settings that are proven to cost the same as `best`."""
        return [rival.group for rival in self.rivals if rival.comparison["verdict"] == "same"]

    @property
    def best_online(self) -> Group | None:
        """The cheapest online setting, if `best` sees the future and methods or their options are chosen."""
        chooses_method = any(key == "method" or key.startswith(OPTION_PREFIX) for key in self.keys)
        if self.best is None or not (chooses_method and has_foresight(self.best)):
            return None
        return next((rival.group for rival in self.rivals if not has_foresight(rival.group)), None)

    @property
    def verdict(self) -> str:
        """One of "proven", "tied", "undecided", "not comparable", "infeasible" and "no plan"."""
        if self.best is None:
            return "infeasible" if all(map(_is_infeasible, self.excluded)) else "no plan"
        if self.best_online is not None:
            return NOT_COMPARABLE
        if self.list_contenders():
            return "undecided"
        return "tied" if self.tied_groups else "proven"

    def list_contenders(self) -> dict[str, list[Group]]:
        """Return the settings that may be cheaper than `best`, by the reason why that is undecided."""
        contenders: dict[str, list[Group]] = {}
        for rival in self.rivals:
            if rival.comparison["verdict"] == "undecided":
                contenders.setdefault(_find_undecided_reason(rival.comparison), []).append(rival.group)
        finished_groups = [self.best or [], *(rival.group for rival in self.rivals)]
        solved_inputs = {record["input"] for group in finished_groups for record in group}
        for group in self.excluded:
            if self.best is not None and not _is_ruled_out(group, self.best, solved_inputs):
                contenders.setdefault(UNFINISHED, []).append(group)
        return contenders

    def format_values(self, group: Group, includes_keys: bool = False) -> str:
        """Return the setting's values of `keys`. Several values are always shown with their keys."""
        values = {key: value for key, value in _get_setting(group).items() if key in self.keys}
        if includes_keys or len(self.keys) > 1:
            return format_assignments(values)
        return format_literal(values[self.keys[0]])

    def format_list(self, groups: Sequence[Group], includes_keys: bool = False) -> str:
        """Return the values of the settings, each with the cause of its exclusion. A long list is abbreviated."""
        texts = []
        for group in groups[:MAX_LISTED_VALUES]:
            cause = _describe_exclusion(group)
            texts.append(self.format_values(group, includes_keys) + (f" ({cause})" if cause else ""))
        if len(groups) > MAX_LISTED_VALUES:
            texts.append(f"{len(groups) - MAX_LISTED_VALUES:,} more")
        return "; ".join(texts)

    def build_row(self) -> JsonObject:
        """Return the choice's row of `Sweep.choices`."""
        setting = {} if self.best is None else _get_setting(self.best)
        runner_up = self.rivals[0].comparison if self.rivals else {}
        contenders = self.list_contenders()
        return {
            **self.context,
            **{key: setting.get(key) for key in self.keys},
            "cost": None if self.best is None else estimate_mean_cost(self.best),
            "verdict": self.verdict,
            "reason": ", ".join(contenders) or None,
            "runner_up": self.format_values(self.rivals[0].group) if self.rivals else None,
            "extra_cost": runner_up.get("difference"),
            "extra_share": runner_up.get("change_share"),
            "tied_with": self.format_list(self.tied_groups) or None,
            "contenders": self.format_list(list(itertools.chain(*contenders.values()))) or None,
            "best_online": None if self.best_online is None else self.format_values(self.best_online),
            "excluded": self.format_list(self.excluded) or None,
        }


def split_keys(choose: str | Iterable[str] | None, varied_keys: Collection[str] = ()) -> list[str]:
    """Return the distinct keys in `choose`. An item that is not among `varied_keys` may list keys with commas."""
    if choose is None:
        return []
    items = choose if isinstance(choose, Iterable) and not isinstance(choose, str) else [choose]
    keys = []
    for item in map(str, items):
        keys += [item] if item in varied_keys else [key.strip() for key in item.split(",")]
    return list(dict.fromkeys(keys))


def resolve_keys(choose: str | Iterable[str] | None, varied_keys: Collection[str]) -> list[str]:
    """Return the keys in `choose`, or raise `InputError` unless each is among `varied_keys` and is no seed."""
    keys = split_keys(choose, varied_keys)
    decision_keys = [key for key in varied_keys if key != "seed" and not is_seed_key(key)]
    faults = []
    for key in keys:
        if key in decision_keys:
            continue
        is_seed = key == "seed" or is_seed_key(key)
        cause = "is a seed, over which costs are averaged" if is_seed else "is not varied"
        remedy = "Vary a decision, as in --vary KEY=A,B --choose KEY."
        if key == "method":
            remedy = "Give at least two methods."
        elif decision_keys:
            remedy = suggest_name(key, decision_keys)
        faults.append(Fault(f"Cannot choose {key!r}: it {cause}.", key="choose", remedy=remedy))
    if faults:
        raise InputError(*faults)
    return keys


def compute_choices(groups: Sequence[Group], keys: Sequence[str], context_keys: Sequence[str]) -> list[Choice]:
    """Return a choice for each combination of the values of `context_keys`, in the order of the first runs.

    A method that lacks a varied option competes with other methods at every value of that option. A setting that has
    none of `keys`, which are then options of other methods, is part of no choice.
    """
    settings = list(map(_get_setting, groups))
    option_values = {
        key: list({repr(setting[key]): setting[key] for setting in settings if key in setting}.values())
        for key in context_keys
        if "method" in keys and key.startswith(OPTION_PREFIX)
    }
    candidates: dict[str, tuple[JsonObject, list[Group]]] = {}
    for group, setting in zip(groups, settings, strict=True):
        if not any(key in setting for key in keys):
            continue
        axes = [[setting[key]] if key in setting else option_values.get(key, [None]) for key in context_keys]
        for values in itertools.product(*axes):
            context = dict(zip(context_keys, values, strict=True))
            candidates.setdefault(repr(values), (context, []))[1].append(group)
    return [_choose_cheapest(keys, context, members) for context, members in candidates.values()]


def build_choice_table(choices: Sequence[Choice]) -> pd.DataFrame:
    """Return one row for each choice. A key's values keep their types, even beside a missing value."""
    table = pd.DataFrame([choice.build_row() for choice in choices], dtype=object)
    return table.astype(dict.fromkeys(("cost", "extra_cost", "extra_share"), float))


def _choose_cheapest(keys: Sequence[str], context: JsonObject, groups: Sequence[Group]) -> Choice:
    excluded = [group for group in groups if not all(map(is_ranked, group))]
    eligible = [group for group in groups if all(map(is_ranked, group))]
    if not eligible:
        return Choice(keys, context, None, [], excluded)
    # Among equal costs, an online method is preferred, and then the value that is listed first.
    costs = [estimate_mean_cost(group) for group in eligible]
    order = sorted(range(len(eligible)), key=costs.__getitem__)
    cheapest = eligible[order[0]]
    max_tied_cost = costs[order[0]] + compute_tolerance(costs[order[0]])
    tied_indices = [
        index
        for index in order[1:]
        if costs[index] <= max_tied_cost and compare_groups(eligible[index], cheapest)["verdict"] == "same"
    ]
    best = eligible[min([order[0], *tied_indices], key=lambda index: (has_foresight(eligible[index]), index))]
    others = [eligible[index] for index in order if eligible[index] is not best]
    return Choice(keys, context, best, [Rival(group, compare_groups(group, best)) for group in others], excluded)


def _find_undecided_reason(comparison: JsonObject) -> str:
    """Return `SEEDS` if the difference would be undecided without any gap, or if the gaps alone would allow a proof."""
    has_sampling_error = comparison["difference_low"] < comparison["difference"]  # a single pair has NaN
    return SEEDS if has_sampling_error and (comparison["difference_low"] <= 0 or comparison["proven_low"] > 0) else GAPS


def _get_setting(group: Group) -> JsonObject:
    return {"method": group[0]["method"]} | get_factor_values(group[0])


def _get_outcome(record: Record) -> str:
    return CUT_OFF if record["cut_off"] else str(record["status"]).replace("unknown", "no plan")


def _describe_exclusion(group: Group) -> str:
    """Return why some of the setting's runs are not ranked, or "" if all are."""
    outcomes = [_get_outcome(record) for record in group if not is_ranked(record)]
    share = f" in {len(outcomes):,} of {len(group):,} runs" if 0 < len(outcomes) < len(group) else ""
    return ", ".join(dict.fromkeys(outcomes)) + share


def _is_infeasible(group: Group) -> bool:
    return any(record["status"] == "infeasible" for record in group)


def _is_ruled_out(group: Group, best: Group, solved_inputs: Collection[object]) -> bool:
    """Return whether an excluded setting could not beat `best`, even if its runs were repeated with more time.

    A skipped run says nothing about its input, so it is ruled out only if that input is among `solved_inputs`.
    """
    for record in group:
        is_final_failure = record["fixed_policy"] and _get_outcome(record) in ("no plan", "invalid")
        is_unsuitable_method = record["status"] == "skipped" and record["input"] in solved_inputs
        if is_final_failure or is_unsuitable_method or record["status"] == "infeasible":
            return True
    max_cost = max(record["cost"] for record in best)
    min_bound = max_cost + compute_tolerance(max_cost)
    return all(record["bound"] is not None and record["bound"] > min_bound for record in group)
