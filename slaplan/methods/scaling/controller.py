"""The controller for live use, which maps a configuration and a forecast to the next change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import NonNegative, SettingsModel, validate_settings
from slaplan.heuristics.scaling.lookahead import DEFAULT_HEDGE, Lookahead
from slaplan.heuristics.scaling.simulation import restrict_to_scale_up
from slaplan.heuristics.scaling.time_series import build_timeline, get_time_offsets
from slaplan.methods.scaling.heuristic import Window, get_window_solver
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.horizon import Horizon
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.settings import Seconds


@dataclass(frozen=True)
class Decision:
    """The outcome of `Controller.decide`.

    Attributes
    ----------
    configuration
        The VM counts by type to run from now on.
    change
        The VMs to add (positive) and remove (negative) now. It is empty if the cluster should stay as it is.
    wait_seconds
        The time until the next decision.
    saving
        The expected saving of `planned` over no change, in the window and its tail.
    planned
        The seconds from now and the configuration of each change in the window.
    reason
        An explanation in a few sentences.
    """

    configuration: dict[str, int]  # to run from now on
    change: dict[str, int]  # VMs to add (+) and remove (−) now; empty to hold
    wait_seconds: float  # until the next decision may be taken
    saving: float  # expected of `planned` against never changing, over the window and its tail
    planned: list[tuple[float, dict[str, int]]]  # seconds from now and configuration, for each change in the window
    reason: str


class _Options(SettingsModel):
    hedge: NonNegative = DEFAULT_HEDGE
    tail_seconds: NonNegative | None = None
    interval_seconds: Seconds | None = None
    recent: NonNegative = 0.0


class Controller:
    """Makes the decisions of `rhc` one at a time.

    The controller keeps no state about the cluster, so each call needs only the current VM counts.

    Parameters
    ----------
    problem
        The scenario that supplies the pool, the transition rules, the step and the window.
    window
        The solver of each window: "dp", "exact" or "tree".
    hedge
        The multiple of the forecast's error that is planned for. 0 trusts the forecast.
    tail_seconds
        The time for which the load is assumed to last after the window. The default depends on the scenario.

    Raises
    ------
    InputError
        If an option is invalid, or the window is too large for the pool.
    """

    def __init__(
        self,
        problem: Scaling,
        *,
        window: Window = "dp",
        hedge: float = DEFAULT_HEDGE,
        tail_seconds: float | None = None,
    ) -> None:
        options = validate_settings(_Options, {"hedge": hedge, "tail_seconds": tail_seconds}, "Controller")
        self._cluster = problem.cluster
        self._hedge = options.hedge
        self._solver = get_window_solver(window)
        self._prices = problem.timeline.prices[-1]
        self._lookahead = Lookahead(problem, Weights(), options.tail_seconds, Budget())

    @property
    def memory_seconds(self) -> float:
        """The period over which the argument `recent` of `decide` is the mean load."""
        return self._lookahead.memory_seconds

    def decide(
        self,
        current: Mapping[str, int],
        forecast: ArrayLike,
        error: ArrayLike | None = None,
        *,
        interval_seconds: float | None = None,
        recent: float = 0.0,
        prices: Mapping[str, float] | None = None,
    ) -> Decision:
        """Decide which change to start now.

        Parameters
        ----------
        current
            The VM count of each type.
        forecast
            The operations per second from now on. In a Series with a time index, the earliest timestamp is now and
            each value holds until the next. Otherwise each value holds for `interval_seconds`. The last value
            holds to the end of the window.
        error
            The forecast's mean absolute error, which sets the safety margin: one number, or one for each rate.
            Infinity means unknown, and then no VM is removed.
        interval_seconds
            The duration of each value of `forecast`. The default is the scenario's step.
        recent
            The recent mean load, which prevents a scale-down for a short drop in load.
        prices
            Prices per hour by type, which replace the scenario's latest.

        Returns
        -------
        Decision
            The change, the time until the next decision, and the reason.

        Raises
        ------
        InputError
            If a count, a rate, a price or the index of `forecast` is invalid.
        """
        cluster = self._cluster
        counts = self._validate_counts(current)
        options = validate_settings(_Options, {"interval_seconds": interval_seconds, "recent": recent}, "decide")
        _validate_index(forecast, options.interval_seconds, cluster.step)
        hourly_prices = cluster.parse_type_values(prices or {}, self._prices, "prices")
        interval = options.interval_seconds or cluster.step
        timeline, is_error_known = build_timeline(forecast, error, self._hedge, interval, hourly_prices)
        timeline = timeline.fit_duration(self._lookahead.steps * cluster.step)
        horizon = self._lookahead.build_horizon(counts, timeline, options.recent)
        route = self._solver(horizon, Budget())
        planned = [(step * cluster.step, horizon.graph.configurations[index]) for step, index in route.changes]
        next_configuration = planned[0][1] if planned and planned[0][0] == 0 else counts
        if is_error_known:
            saving = max(_compute_holding_cost(horizon) - route.value, 0.0)
            reason = self._explain_decision(horizon, counts, planned, saving)
        else:
            next_configuration = restrict_to_scale_up(cluster, counts, next_configuration, timeline)
            planned = [(0.0, next_configuration)] if (next_configuration != counts).any() else []
            saving = 0.0
            action = (
                f"Now {cluster.describe_change(next_configuration - counts)}, as the forecast exceeds capacity"
                if planned
                else "Hold"
            )
            reason = f"{action}. The forecast's error is unknown, so no VM is removed and no saving is estimated."
        return Decision(
            configuration=cluster.label_by_type(next_configuration),
            change={name: count for name, count in cluster.label_by_type(next_configuration - counts).items() if count},
            wait_seconds=cluster.count_change_steps(counts, next_configuration) * cluster.step,
            saving=saving,
            planned=[(time, cluster.label_by_type(configuration)) for time, configuration in planned],
            reason=reason,
        )

    def _explain_decision(
        self, horizon: Horizon, counts: Ints, planned: list[tuple[float, Ints]], saving: float
    ) -> str:
        window = horizon.timeline.slice_time(0.0, horizon.steps * self._cluster.step)
        new = planned[0][1] if planned else counts
        current_throughput, planned_throughput = self._cluster.compute_service(np.stack([counts, new])).throughput
        peak = int(window.load.argmax())
        outlook = (
            f"The forecast peaks at {window.load[peak]:,.6g} operations per second"
            + (f" in {window.edges[peak]:g} s" if peak else " now")
            + (f", give or take {window.error[peak]:,.3g}" if window.error is not None else "")
            + f", and the cluster handles {current_throughput:,.6g}"
        )
        if not planned:
            return f"Hold: no change pays for itself within the window. {outlook}."
        action = self._cluster.describe_change(new - counts)
        when = f"Hold, and expect to {action} in {planned[0][0]:g} s" if planned[0][0] else f"Now {action}"
        price_change = float((new - counts) @ window.prices[0])
        return (
            f"{when}. {outlook}; after the change it handles {planned_throughput:,.6g} "
            f"for {abs(price_change):,.4g} an hour {'more' if price_change > 0 else 'less'}. "
            f"The window's plan is expected to save {saving:,.4g} against holding."
        )

    def _validate_counts(self, current: Mapping[str, int]) -> Ints:
        cluster = self._cluster
        counts = cluster.parse_counts(current, np.zeros(len(cluster.names)), "current")
        if (counts > cluster.count).any() or counts.sum() < cluster.transition.min_nodes:
            remedy = (
                f"It needs counts of at most {cluster.label_by_type(cluster.count)}, "
                f"and {cluster.transition.min_nodes} VMs at least; restore min_nodes first."
            )
            raise InputError(Fault(f"current is {dict(current)}.", key="current", remedy=remedy))
        return counts


def _compute_holding_cost(horizon: Horizon) -> float:
    """Return the horizon's objective value without any change."""
    assert horizon.costs is not None
    return float(horizon.costs[:, horizon.start, 0].sum() + horizon.build_value_table()[0, horizon.start])


def _validate_index(forecast: ArrayLike, interval_seconds: float | None, step_seconds: float) -> None:
    """Raise InputError if the index of a Series contradicts `interval_seconds`, or may hold times of unknown unit."""
    if not isinstance(forecast, pd.Series) or len(forecast) < 2:
        return
    offsets = get_time_offsets(forecast, "forecast")
    if offsets is not None:
        spacing = float(np.median(np.diff(np.sort(offsets))))
        if interval_seconds is not None and not math.isclose(spacing, interval_seconds, rel_tol=0.01):
            message = (
                f"interval_seconds is {interval_seconds:g}, but the timestamps of forecast are {spacing:g} s apart."
            )
            raise InputError(Fault(message, key="interval_seconds", remedy="Omit interval_seconds."))
    elif interval_seconds is None:
        if pd.api.types.is_numeric_dtype(forecast.index) and set(np.diff(forecast.index)) in ({1}, {step_seconds}):
            return
        raise InputError(
            Fault(
                f"The index of forecast starts with {forecast.index[:2].tolist()}, "
                "which are neither timestamps nor consecutive steps.",
                key="forecast",
                remedy="Pass interval_seconds, or convert the index with pandas.to_datetime or pandas.to_timedelta.",
            )
        )
