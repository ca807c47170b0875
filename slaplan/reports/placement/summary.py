"""A placement result in sentences."""

import numpy as np
import pandas as pd

from slaplan.core.formatting import format_amount, format_count, format_duration
from slaplan.core.result import Result
from slaplan.problems.placement import Placement
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.migration.steps import BlockedMigration, Migration
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.readers.catalogue import SPOT_CAVEAT
from slaplan.problems.placement.readers.overhead import PODS
from slaplan.problems.placement.readers.scenario import SNAPSHOT_HOURS
from slaplan.reports.placement.survival import describe_failures, describe_initial_fleet_defect

MAX_NAMED_TYPES = 3  # in one sentence
SAVING_TOLERANCE = 1e-9  # relative to the cost of the initial fleet


def get_problem(result: Result[Plan]) -> Placement:
    """Return the problem of a placement result."""
    assert isinstance(result.problem, Placement)
    return result.problem


def describe_result(result: Result[Plan]) -> list[str]:
    """Return the recommendation as sentences. The first is the headline."""
    problem = get_problem(result)
    instance = problem.instance
    metrics = result.metrics
    shopping_list = problem.shopping_list(result.require_plan())
    has_initial_fleet = len(instance.initial_fleet) > 0
    sentences = [_describe_fleet_change(result, shopping_list)]
    sentences += describe_empty_requests(instance)
    if shopping_list["launch"].any():
        sentences.append(f"Launch {_describe_launches(shopping_list)}.")
    if metrics["moves"]:
        sentences.append(f"It takes {format_count(metrics['moves'], 'move')}.")
    elif has_initial_fleet:
        sentences.append("No tenant moves.")
    if metrics["moves"] and instance.is_snapshot:
        sentences += describe_migration(problem.find_migration(result.require_plan()), instance)
    if metrics["violations"]:
        sentences.append(
            f"The SLA's time limits are missed {format_count(metrics['violations'], 'time')} "
            f"({metrics['violation_share']:.1%} of responses), "
            f"which costs {format_money(result.breakdown['penalty'], instance)} in penalties."
        )
    elif np.isfinite(instance.source.sla.limits).any():
        sentences.append("Every response is within the SLA's time limits.")
    sentences += describe_failures(result.require_plan())
    if problem.offer and problem.offer.keys.prices == "spot":
        sentences.append(SPOT_CAVEAT)
    return sentences


def format_money(amount: float | None, instance: Instance) -> str:
    """Return `amount` with the scenario's `currency`."""
    return format_amount(amount, instance.source.currency)


def format_horizon(instance: Instance) -> str | None:
    """Return the time from the first start to the last end, or None if that is the month of a snapshot."""
    hours = float(instance.request_arrays.end.max() - instance.first_instant) * instance.clock.hours_per_tick
    return None if np.isclose(hours, SNAPSHOT_HOURS) else format_duration(3600 * hours)


def describe_period(instance: Instance) -> str:
    """Return the phrase that follows a cost: "a month", or for example "over 3 days"."""
    horizon = format_horizon(instance)
    return "a month" if horizon is None else f"over {horizon}"


def describe_migration(migration: Migration | BlockedMigration, instance: Instance) -> list[str]:
    """Return the sentences on the waves and the peak of `migration`, or on the limits that block it."""
    if isinstance(migration, BlockedMigration):
        fault = migration.build_fault()
        return [fault.message, fault.remedy]
    if not migration.wave_count:
        return []
    sentence = (
        f"The migration has {format_count(migration.wave_count, 'wave')}, and peaks at "
        f"{format_count(migration.peak_vms, 'VM')} and a rate of {format_money(migration.peak_cost, instance)} "
        f"{describe_period(instance)}{'' if instance.commitments is None else ' at list prices'}."
    )
    if migration.detour_count:
        sentence += f" It adds {format_count(migration.detour_count, 'move')} to an intermediate VM."
    return [sentence]


def _describe_fleet_change(result: Result[Plan], shopping_list: pd.DataFrame) -> str:
    instance = get_problem(result).instance
    cost_text = f"{format_money(result.cost, instance)} {describe_period(instance)}"
    counts = {action: int(shopping_list[action].sum()) for action in ("keep", "launch", "stop")}
    if len(instance.initial_fleet):
        return f"{_describe_actions(counts)}. {_compare_with_today(result, cost_text)}"
    sentence = f"Rent {format_count(counts['launch'], 'VM')} for {format_count(len(instance.tenants), 'tenant')}"
    if result.metrics["peak_vms"] < counts["launch"]:
        sentence += f", at most {result.metrics['peak_vms']:,} at a time"
    return f"{sentence}. That costs {cost_text}."


def describe_empty_requests(instance: Instance) -> list[str]:
    """Return a sentence on the pods that request nothing, if the scenario has the resource `pods` and such pods."""
    is_pod_count = np.array([name.lower() == PODS for name in instance.resources])
    if not is_pod_count.any() or is_pod_count.all():
        return []
    requests = instance.request_arrays
    count = len(instance.tenants) - len(np.unique(requests.tenant[requests.size[:, ~is_pod_count].any(axis=1)]))
    verb = "requests" if count == 1 else "request"
    sentence = (
        f"{count:,} of the {format_count(len(instance.tenants), 'pod')} {verb} nothing. "
        "The plan reserves no CPU and no memory for such a pod, so the fleet may be too small."
    )
    return [sentence] if count else []


def _describe_actions(counts: dict[str, int]) -> str:
    if not counts["launch"] and not counts["stop"]:
        return f"Keep today's {format_count(counts['keep'], 'VM')}"
    first, *others = [action for action, count in counts.items() if count]
    phrases = [f"{first.capitalize()} {format_count(counts[first], 'VM')}"]
    return _join_phrases(phrases + [f"{action} {counts[action]:,}" for action in others])


def _join_phrases(phrases: list[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last


def _compare_with_today(result: Result[Plan], cost_text: str) -> str:
    """Compare the costs. A plan is called more expensive only if the initial fleet is a valid alternative."""
    saving = result.metrics["saving"]
    cost_today = result.metrics["cost_today"]
    instance = get_problem(result).instance
    baseline = instance.baseline
    defects = []
    if baseline.unserved_tenant_count:
        defects.append(f"does not serve {format_count(baseline.unserved_tenant_count, 'tenant')}")
    if baseline.violations:
        defects.append(f"breaks a rule: {baseline.violations[0]}")
    defect = " and ".join(defects) or describe_initial_fleet_defect(result)
    today_text = format_money(cost_today, instance)
    if defect and saving < 0:
        return f"That costs {cost_text}. Today's fleet costs {today_text}, but it {defect}."
    comparison = "the same as today"
    if abs(saving) > SAVING_TOLERANCE * cost_today:
        share = f" ({abs(saving) / cost_today:.1%})" if cost_today else ""
        direction = "less" if saving > 0 else "more"
        comparison = f"{format_money(abs(saving), instance)}{share} {direction} than today's {today_text}"
    sentence = f"That costs {cost_text}, which is {comparison}."
    return f"{sentence} Today's fleet {defect}." if defect else sentence


def _describe_launches(shopping_list: pd.DataFrame) -> str:
    launched = shopping_list[shopping_list["launch"] > 0].groupby("type", sort=False)["launch"].sum()
    phrases = [f"{count:,} × {name}" for name, count in launched.items()]
    if len(launched) > MAX_NAMED_TYPES + 1:
        others = launched.iloc[MAX_NAMED_TYPES:]
        phrases[MAX_NAMED_TYPES:] = [f"{others.sum():,} VMs of {len(others):,} other types"]
    return _join_phrases(phrases)
