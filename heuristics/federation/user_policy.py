"""Adapts a user's online policy to the `Strategy` protocol."""

import inspect
from collections.abc import Callable

from slaplan.core.errors import Fault, InputError
from slaplan.core.types import SettingValues
from slaplan.heuristics.federation.strategy import Strategy
from slaplan.heuristics.policy_adapter import create_policy_object, require_policy_signature

DECISION_PARAMETERS = {
    "relieve": ("site", "hosts"),
    "place": ("site", "vm"),
    "admit": ("site", "vm"),
    "order": ("site", "vms"),
    "review": ("site",),
}


class UserStrategy:
    """A new instance of a user's policy, with the decisions that it does not define delegated to `fallback`.

    A function is the decision `relieve`. A class defines any of `DECISION_PARAMETERS` as methods.
    """

    def __init__(self, policy: Callable[..., object], options: SettingValues, fallback: Strategy) -> None:
        instance = create_policy_object(policy, options)
        members: SettingValues = {"relieve": instance} if callable(instance) else {}
        # All members of a policy are optional, so they are looked up by name.
        for name in (*DECISION_PARAMETERS, "review_ticks"):
            if (member := getattr(instance, name, None)) is not None:
                members[name] = member
        _validate_members(members, policy.__name__ if inspect.isclass(policy) else "The policy")
        self.relieve = members.get("relieve", fallback.relieve)
        self.place = members.get("place", fallback.place)
        self.admit = members.get("admit", fallback.admit)
        self.order = members.get("order", lambda site, vms: vms)
        self.review = members.get("review", lambda site: None)
        self.review_ticks = members.get("review_ticks", 0)


def _validate_members(members: SettingValues, policy_name: str) -> None:
    decisions = [name for name in DECISION_PARAMETERS if name in members]
    if not decisions:
        remedy = f"Give it one of the methods {', '.join(DECISION_PARAMETERS)}."
        raise InputError(Fault(f"{policy_name} decides nothing.", remedy=remedy))
    for name in decisions:
        require_policy_signature(members[name], DECISION_PARAMETERS[name], name)
    review_ticks = members.get("review_ticks")
    has_review = "review" in members
    if (has_review or review_ticks) and not (has_review and isinstance(review_ticks, int) and review_ticks > 0):
        message = f"{policy_name} has review_ticks = {review_ticks!r} and {'a' if has_review else 'no'} review method."
        remedy = "Define both review(site) and review_ticks, an integer of at least 1, or neither."
        raise InputError(Fault(message, key="review_ticks", remedy=remedy))
