"""The performance model of the paper's §III, fitted to a table of measured runs."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.io.tables import Column, FaultCollector, Table
from slaplan.problems.scaling.cluster import (
    COUNT_DTYPE,
    MAX_CONFIGURATIONS,
    compute_strides,
    count_combinations,
    enumerate_subsets,
)

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

SPECS = ("cores", "ghz", "ram_gb")
COLUMNS = (
    Column("nodes", "whole"),
    *(Column(name, optional=True) for name in SPECS),
    Column("provider", "text", optional=True),
    Column("throughput"),
    Column("drop", "share"),
)
FOLD_COUNT = 5
MAX_RUNS = 5_000


class ProfileModel:
    """Linear regression for throughput, and RBF support vector regression for the drop rate.

    The features of a cluster are its number of VMs, their mean specifications, and the providers that it uses.

    Attributes
    ----------
    errors
        The cross-validated mean absolute errors of "throughput" and "drop".
    ranges
        The minimum and maximum of each profiled feature.
    notes
        Remarks on the quality and range of the fit.
    """

    def __init__(self, runs: Table, vm_types: Table, extrapolate: bool) -> None:
        self.extrapolate = extrapolate
        specs = [name for name in SPECS if name in runs]
        _check_runs(runs, vm_types, specs)
        provider_lists = runs.get_strings("provider").str.replace(r"\s*\+\s*", "+", regex=True)
        uses_provider = (
            provider_lists.str.get_dummies("+") if "provider" in runs else pd.DataFrame(index=runs.frame.index)
        )
        self._specs = vm_types.frame[specs].to_numpy(float)  # (types, specs)
        self._provides = vm_types.get_strings("provider").to_numpy()[:, None] == uses_provider.columns.to_numpy()
        shape = runs.frame[["nodes", *specs]].to_numpy(float)
        self._low = shape.min(axis=0)
        self._high = shape.max(axis=0)
        self.ranges = dict(
            zip(["nodes", *specs], zip(self._low.tolist(), self._high.tolist(), strict=True), strict=True)
        )
        self._max_throughput = float(runs.frame["throughput"].max())
        self.errors = self._fit_models(runs, shape, uses_provider.to_numpy(bool))
        self.notes = [
            f"{runs.source_name}: fitted to {len(runs):,} runs. The cross-validated mean error is "
            f"{self.errors['throughput']:,.4g} operations per second in throughput "
            f"({self.errors['throughput'] / runs.frame['throughput'].mean():.1%} of its mean) and "
            f"{self.errors['drop']:.2g} in drop (whose mean is {runs.frame['drop'].mean():.2g}).",
            *self._describe_extrapolation(runs.source_name, vm_types),
        ]
        # Predicting is slow, and would otherwise be repeated within every method's time limit.
        self._count = vm_types.get_values("count").astype(COUNT_DTYPE)
        self._table = None
        if count_combinations(self._count) <= MAX_CONFIGURATIONS:
            self._table = np.pad(self._predict_performance(enumerate_subsets(self._count)[1:]), ((0, 0), (1, 0)))

    def __call__(self, configurations: Ints) -> tuple[Floats, Floats]:
        """Return the throughput and drop rate of each of the (configurations, types) counts."""
        configurations = np.asarray(configurations)
        is_tabulated = (
            configurations.dtype.kind == "i" and ((configurations >= 0) & (configurations <= self._count)).all()
        )
        if self._table is None or not is_tabulated:
            return self._predict_performance(configurations)
        throughput, drop = self._table[:, configurations @ compute_strides(self._count)]
        return throughput, drop

    def _predict_performance(self, configurations: Ints) -> tuple[Floats, Floats]:
        nodes = configurations.sum(axis=1, keepdims=True)
        shape = np.hstack([nodes, configurations @ self._specs / nodes])
        providers = configurations @ self._provides > 0
        clipped = shape if self.extrapolate else shape.clip(self._low, self._high)
        throughput = self._throughput.predict(_build_total_features(clipped, providers))
        drop = self._drop.predict(np.hstack([clipped, providers]))
        if not self.extrapolate:
            # A cluster below the range gets a proportional share of the smallest profiled one's throughput.
            shortfall_ratio = np.divide(shape, clipped, out=np.ones_like(shape), where=shape < clipped)
            throughput = np.minimum(throughput, self._max_throughput) * shortfall_ratio.min(axis=1)
        return throughput, drop

    def _fit_models(self, runs: Table, shape: Floats, providers: Bools) -> dict[str, float]:
        inputs = np.hstack([shape, providers])
        distinct, cluster = np.unique(inputs, axis=0, return_inverse=True)
        if len(distinct) < FOLD_COUNT:
            message = f"the runs cover {len(distinct)} different clusters, and a fit needs {FOLD_COUNT}."
            remedy = "Measure more, or state each type's throughput in vm_types."
            raise InputError(Fault(message, runs.source_name, remedy=remedy))
        from sklearn.compose import TransformedTargetRegressor
        from sklearn.linear_model import LinearRegression
        from sklearn.model_selection import GroupKFold, cross_val_predict
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVR

        def fit_regressor(model: "BaseEstimator", features: Floats, column: str) -> tuple["BaseEstimator", float]:
            measured = runs.get_values(column)
            # Repeated runs of one cluster stay in one fold, or the error would look smaller than it is.
            unseen = cross_val_predict(model, features, measured, groups=cluster, cv=GroupKFold(FOLD_COUNT))
            return model.fit(features, measured), float(np.abs(unseen - measured).mean())

        drop_regressor = TransformedTargetRegressor(
            make_pipeline(StandardScaler(), SVR(C=3.0)), transformer=StandardScaler()
        )
        self._throughput, throughput_error = fit_regressor(
            LinearRegression(), _build_total_features(shape, providers), "throughput"
        )
        self._drop, drop_error = fit_regressor(drop_regressor, inputs, "drop")
        return {"throughput": throughput_error, "drop": drop_error}

    def _describe_extrapolation(self, source_name: str, vm_types: Table) -> list[str]:
        low = np.append(1, self._specs.min(axis=0))
        high = np.append(vm_types.get_values("count").sum(), self._specs.max(axis=0))
        exceeded_ranges = [
            f"{name} {minimum:g} to {maximum:g}"
            for (name, (minimum, maximum)), is_outside in zip(
                self.ranges.items(), (low < self._low) | (high > self._high), strict=True
            )
            if is_outside
        ]
        if self._provides.size and not self._provides.any(axis=1).all():
            unseen = sorted(set(vm_types.get_strings("provider")[~self._provides.any(axis=1)]))
            exceeded_ranges.append(f"no run on {', '.join(unseen)}")
        if not exceeded_ranges:
            return []
        effect = (
            "The model is extrapolated there."
            if self.extrapolate
            else "The model is held to that range; [performance] extrapolate = true lifts this."
        )
        return [f"{source_name}: the pool goes beyond what was profiled ({'; '.join(exceeded_ranges)}). {effect}"]


def _build_total_features(shape: Floats, providers: Bools) -> Floats:
    """Return the throughput's features. It grows with the cluster's total cores, not with their mean."""
    return np.hstack([shape[:, :1], shape[:, :1] * shape[:, 1:], providers])


def _check_runs(runs: Table, vm_types: Table, specs: list[str]) -> None:
    if len(runs) > MAX_RUNS:
        message = f"there are {len(runs):,} runs, but a profile may have {MAX_RUNS:,} runs at most."
        raise InputError(Fault(message, runs.source_name, remedy="Average the repeated ones."))
    faults = FaultCollector()
    for name in [*specs, "provider"]:
        if name in runs and name not in vm_types:
            message = f"there is no column {name!r}, which the profile has."
            remedy = "Add it to vm_types, or remove it from the profile."
            faults.faults.append(Fault(message, vm_types.source_name, column=name, remedy=remedy))
    if not runs.get_values("throughput").any():
        remedy = "Give the measured operations per second."
        faults.faults.append(Fault("every throughput is 0.", runs.source_name, column="throughput", remedy=remedy))
    faults.add_rows(
        runs, runs.get_values("nodes") < 1, lambda _: "nodes is 0.", column="nodes", remedy="A run needs a VM."
    )
    remedy = "Write a share such as 0.02 or 2%."
    faults.add_rows(runs, runs.get_values("drop") > 1, lambda _: "drop is above 1.", column="drop", remedy=remedy)
    faults.raise_if_any()
