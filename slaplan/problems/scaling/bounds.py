"""Lower bounds that need no graph: at each instant, a plan costs at least as much as the cheapest configuration."""

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.problem import CANCELLATION_MARGIN, TOLERANCE
from slaplan.problems.scaling.cluster import MAX_CONFIGURATIONS
from slaplan.problems.scaling.evaluator import describe_limit_excess, is_within_limit
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.performance import AdditiveModel
from slaplan.problems.scaling.phases import compute_violation_rate, count_vms
from slaplan.problems.scaling.pricing import Weights

MAX_CELLS = 3_000_000  # sets of VMs × groups of instants


def compute_instant_bound(problem: Instance, weights: Weights | None = None) -> float:
    """Return a lower bound on the objective of any plan, for a pool of any size.

    The bound holds during changes too: the serving VMs are a subset of the paid ones, and overhead only adds
    violations.
    """
    weights = weights or Weights()
    rate = _compute_covered_rate(problem, weights)
    if problem.cluster.combination_count <= MAX_CONFIGURATIONS:
        rate = np.maximum(rate, _compute_integer_rate(problem, weights))
    return max(float(rate @ problem.timeline.seconds), _compute_peak_load_bound(problem, weights))


def compute_slo_bound(problem: Instance) -> float:
    """Return a Lagrangian bound on the cost under `limits.max_violation_share`, with fractional VMs, or else 0.

    The multipliers raise the penalty to the lowest and to the highest rent of one operation.
    """
    cluster = problem.cluster
    model = cluster.performance
    if "violations" not in problem.metric_limits or not isinstance(model, AdditiveModel) or model.drop >= 1:
        return 0.0
    has_throughput = model.throughput > 0
    if not has_throughput.any():
        return 0.0
    price_range = np.stack([problem.timeline.prices.min(axis=0), problem.timeline.prices.max(axis=0)])
    if problem.coverage is not None:
        price_range[0] = problem.coverage.scale_prices(price_range[0], problem.coverage.paid_share)
    rents = price_range[:, has_throughput] / 3600 / model.throughput[has_throughput]
    multipliers = np.unique([rents.min(), rents.max()]) / (1 - model.drop) - (cluster.penalty - cluster.payback.max())
    max_violations = problem.metric_limits["violations"] * (1 + TOLERANCE) + CANCELLATION_MARGIN * problem.operations
    bound = 0.0
    for multiplier in multipliers[multipliers > 0].tolist():
        weights = Weights(violations=multiplier)
        value = float(_compute_covered_rate(problem, weights) @ problem.timeline.seconds)
        bound = max(bound, max(value, _compute_peak_load_bound(problem, weights)) - multiplier * max_violations)
    return bound


def find_infeasibility_causes(problem: Instance) -> tuple[str, ...]:
    """Return a message for each limit that the instant bound shows to be unreachable."""
    metrics = [metric for metric in problem.metric_limits if metric != "changes"]  # zero changes are always possible
    min_amounts = {metric: compute_instant_bound(problem, Weights.for_metric(metric)) for metric in metrics}
    return tuple(
        filter(None, (describe_unreachable_limit(problem, metric, amount) for metric, amount in min_amounts.items()))
    )


def describe_unreachable_limit(problem: Instance, metric: str, min_amount: float) -> str | None:
    """Return a message if `min_amount`, a lower bound on `metric`, exceeds its limit beyond rounding."""
    rounding = TOLERANCE * problem.operations * 1e-3 if metric == "violations" else 0.0
    if is_within_limit(min_amount * (1 - TOLERANCE) - rounding, problem.metric_limits[metric]):
        return None
    return f"every plan has at least {describe_limit_excess(problem, metric, min_amount)}"


def _compute_covered_rate(problem: Instance, weights: Weights) -> Floats:
    """Return the (segments,) cost per second with fractional VMs, as the best of the tangents of the convex rent."""
    timeline = problem.timeline
    prices = timeline.prices[:1] if timeline.has_fixed_prices else timeline.prices
    if (coverage := problem.coverage) is None:
        return compute_fractional_rate(problem, prices, weights)
    share = coverage.paid_share
    rates = [
        compute_fractional_rate(problem, coverage.scale_prices(prices, factors), weights)
        + coverage.compute_min_fee(factors) * weights.vm_cost / 3600
        for factors in (np.zeros_like(share), share, np.ones_like(share))
    ]
    return np.max(rates, axis=0)


def _compute_peak_load_bound(problem: Instance, weights: Weights) -> float:
    """Return a bound in which covered VMs cost their list price at the highest loads, and nothing at the others.

    If each commitment's peak lasts for its paid share of the horizon, the bound does not depend on its level.
    """
    if (coverage := problem.coverage) is None or coverage.is_exact:
        return 0.0
    timeline = problem.timeline
    seconds = timeline.seconds
    order = np.argsort(-timeline.load, kind="stable")
    seconds_above = np.empty(len(order))
    seconds_above[order] = np.cumsum(seconds[order]) - seconds[order]
    factors = ((coverage.paid_share * timeline.end - seconds_above[:, None]) / seconds[:, None]).clip(0, 1)
    rate = compute_fractional_rate(problem, coverage.scale_prices(timeline.prices, factors), weights)
    min_fee = coverage.compute_min_fee(seconds @ factors / timeline.end)
    return float(rate @ seconds) + min_fee * weights.vm_cost * timeline.end / 3600


def compute_fractional_rate(problem: Instance, hourly_prices: Floats, weights: Weights) -> Floats:
    """Return the (segments,) cost per second with fractional VMs, and the largest payback for any violation.

    `hourly_prices` has the shape (segments, types) or (1, types).
    """
    cluster = problem.cluster
    timeline = problem.timeline
    prices = hourly_prices * (weights.vm_cost / 3600)
    model = cluster.performance
    price_order = np.argsort(prices, axis=1)
    count = cluster.count[price_order]
    required_counts = np.clip(cluster.transition.min_nodes - (np.cumsum(count, axis=1) - count), 0, count)
    min_cluster_rate = (required_counts * np.take_along_axis(prices, price_order, axis=1)).sum(axis=1)
    if not isinstance(model, AdditiveModel):
        return np.broadcast_to(min_cluster_rate, timeline.load.shape)

    penalty = weights.penalty * (cluster.penalty - cluster.payback.max()) + weights.violations
    unmet_cost = penalty * (1 - model.drop)
    has_throughput = model.throughput > 0
    per_operation = prices[:, has_throughput] / model.throughput[has_throughput]
    capacity = (cluster.count * model.throughput)[has_throughput]
    remaining_load = timeline.load.copy()
    cost = np.zeros(len(timeline.load))
    for type_index, price in zip(np.argsort(per_operation).T, np.sort(per_operation).T, strict=True):
        served_load = np.where(price < unmet_cost, np.minimum(remaining_load, capacity[type_index]), 0.0)
        cost += served_load * price
        remaining_load -= served_load
        if not remaining_load.any():
            break
    remaining_load = (remaining_load - CANCELLATION_MARGIN * timeline.load).clip(
        0
    )  # a large penalty would amplify its rounding error
    return np.maximum(cost + remaining_load * unmet_cost, min_cluster_rate) + penalty * model.drop * timeline.load


def _compute_integer_rate(problem: Instance, weights: Weights) -> Floats:
    """Return the (segments,) minimum cost per second over all sets of serving VMs."""
    cluster = problem.cluster
    timeline = problem.timeline
    transition = problem.cluster.transition
    min_serving_count = transition.min_nodes
    if transition.has_rebalance:  # during a swap, fewer than min_nodes VMs serve
        min_serving_count -= min(transition.change_limits)
    elif transition.overlap and transition.boot_seconds and len(cluster.names) > 1:  # every VM may be booting
        min_serving_count = 0
    serving = cluster.subsets[count_vms(cluster.subsets) >= min_serving_count]
    service = cluster.compute_service(serving)
    idle_count = np.maximum(transition.min_nodes - count_vms(serving), 0)

    # Similar segments are grouped, and each group is priced at its lowest load and prices.
    group_count = max(MAX_CELLS // len(serving), 1)
    segment_count = len(timeline.load)
    epoch = np.append(0, np.cumsum((timeline.prices[1:] != timeline.prices[:-1]).any(axis=1)))
    order = np.lexsort((timeline.load, epoch * int(group_count**0.5) // (epoch[-1] + 1)))
    group_starts = np.arange(0, segment_count, -(-segment_count // group_count))
    load = np.minimum.reduceat(timeline.load[order], group_starts)[:, None]
    prices = np.minimum.reduceat(timeline.prices[order], group_starts)

    cost = compute_violation_rate(load, service.throughput, service.drop) * weights.compute_violation_weights(service)
    if timeline.has_fixed_prices:
        prices = prices[:1]
    rent = prices @ serving.T
    if (coverage := problem.coverage) is not None:  # the rent does not fall with any price, or with an idle VM
        rent += coverage.tabulate_net_rates(prices, serving)
        prices = coverage.compute_min_marginal_prices(prices)
    cost += (rent + prices.min(axis=1, keepdims=True) * idle_count) * (weights.vm_cost / 3600)
    rate = np.empty(segment_count)
    rate[order] = np.repeat(cost.min(axis=1), np.diff(group_starts, append=segment_count))
    return rate
