"""What `explain` lifts and reprices in a placement."""

import numpy as np
import pandas as pd

from slaplan.io.restrictions import Restriction, UnusedType, list_column_restrictions, list_key_restrictions
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.problem import Placement

LIFTED_MAX_PODS = 100_000  # removing the key would also remove the resource `pods`, which other keys may name


def list_restrictions(problem: Placement) -> list[Restriction]:
    """Return the rules, quotas and limits that the scenario uses."""
    instance = problem.instance
    settings = problem.settings
    rules = settings.rules
    can_move = len(instance.initial_fleet) > 0 or not instance.is_snapshot
    keys: dict[str, tuple[object, object]] = {
        "rules.headroom": (rules.headroom or 0, 0),
        "rules.max_types": (rules.max_types, None),
        "rules.survive": (rules.survive, "none"),
        "rules.scheduler": (rules.scheduler, "none"),
        "rules.max_violations": (rules.max_violations, None),
        "rules.idle": (rules.idle, True),
    }
    if can_move:
        keys["rules.moves"] = (rules.moves, "own" if instance.is_snapshot and rules.moves == "own" else "any")
        keys |= {"rules.max_moves": (rules.max_moves, None), "rules.move_fee": (rules.move_fee, 0)}
    if rules.idle and instance.start_costs.has_limits and instance.types.boot_seconds.any():
        keys["rules.prelaunch"] = (rules.prelaunch, True)
    for kind, limit in settings.sla.model_dump(exclude={"fixed_penalty"}).items():
        keys[f"sla.{kind}"] = (limit, None)
    preset = settings.overhead.preset
    for resource, amount in settings.overhead.model_dump(exclude={"preset"}).items():
        keys[f"overhead.{resource}"] = (amount, 0)
    if settings.max_pods is not None and preset is None:  # a preset's memory reserve grows with the pod limit
        keys["max_pods"] = (settings.max_pods, max(settings.max_pods, LIFTED_MAX_PODS))
    restrictions = list_key_restrictions(keys)
    if preset is not None:
        pod_limit = {"max_pods": LIFTED_MAX_PODS} if settings.max_pods is None else {}
        restrictions.append(Restriction(f"overhead.preset = {preset}", {"overhead.preset": None, **pod_limit}))

    requests = problem._tables["requests"]
    restrictions += list_column_restrictions("vm_types", problem._tables["vm_types"], "type", "quota", "")
    if instance.commitments is not None:
        restrictions += list_column_restrictions("commitments", problem._tables["commitments"], "name", "may_buy", True)
    if can_move:
        restrictions += list_column_restrictions("requests", requests, "tenant", "pinned", False)
    for column, group_column in {"apart": "apart", "max_per_vm": "group", "max_skew": "group", "needs": ""}.items():
        groups = requests.frame.get(group_column)
        restrictions += list_column_restrictions("requests", requests, "tenant", column, "", groups)
    if taints := sorted({taint for type_taints in instance.source.types.taints for taint in type_taints}):
        restrictions.append(Restriction(f"the taints {', '.join(taints)}", {"requests.tolerates": "*"}))
    return restrictions


def list_unused_types(problem: Placement, plan: Plan) -> list[UnusedType]:
    """Return the unused types that some request fits on, by ascending price for a share of the demand."""
    instance = problem.instance
    type_name = instance.source.types.type_name
    demand = instance.request_arrays.size.sum(axis=0)
    demand_share = (instance.usable_capacity[:, demand > 0] / demand[demand > 0]).min(axis=1, initial=np.inf)
    offerings = pd.DataFrame({"name": type_name, "price": instance.types.price, "demand_share": demand_share})
    offerings = offerings[
        ~type_name.isin(type_name[plan.vm_type]) & instance.fits.any(axis=0) & (offerings["price"] > 0)
    ]
    order = (offerings["price"] / offerings["demand_share"]).sort_values(kind="stable").index
    prices = offerings.loc[order].groupby("name", sort=False)["price"].min()
    return [UnusedType(str(name), price) for name, price in prices.items()]
