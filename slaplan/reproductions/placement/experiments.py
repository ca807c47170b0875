"""The paper's experiments (section 4.2), and a runner that shares their runs between claims and ablations."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from slaplan.methods.registry import MethodLike
from slaplan.reproductions.placement.assumptions import Assumptions
from slaplan.reproductions.placement.measurement import (
    ALGORITHMS,
    BEST_FIT,
    STRATEGIES,
    Row,
    Workload,
    create_problem,
    measure_scenario,
    run_user_method,
)
from slaplan.reproductions.setup import Setup

SEED_COUNT = 10
QUICK_SEED_COUNT = 2
QUICK_SIZE_FACTOR = 0.03  # on `arrival_seconds`
TRIAL_CUSTOMER_COUNT = 5  # of the scenario on which users' methods are tried first

LEVELS = ("very low", "low", "medium", "high", "very high")
RANGES = {  # section 4.1.1
    "arrival_rate": (200, 650),
    "upgrade_share": (0.2, 0.8),
    "high_credit_share": (0.1, 0.9),
    "boot_minutes": (5, 15),
    "penalty_per_second": (3, 12),
}
# The settings that select among the results of a simulation, and do not change it.
_POSTPROCESSING_DEFAULTS = {"boot_penalty": "every-tenant", "service_quality": "text"}


@dataclass(frozen=True)
class Experiment:
    """The runs behind one figure."""

    title: str
    axis_label: str
    workloads: Mapping[str, Workload]  # by level
    algorithms: tuple[str, ...] = ALGORITHMS


def _create_workload(**levels: str) -> Workload:
    values = {name: np.linspace(*RANGES[name], len(LEVELS))[LEVELS.index(level)] for name, level in levels.items()}
    return Workload(**{name: value.round(6).item() for name, value in values.items()})


def _vary_parameter(parameter: str, **other_levels: str) -> dict[str, Workload]:
    return {level: _create_workload(**other_levels, **{parameter: level}) for level in LEVELS}


def _vary_overclaim(sign: int) -> dict[str, Workload]:
    return {f"{percent}%": Workload(overclaim=sign * percent / 100) for percent in range(0, 60, 10)}


_CREDIT_LABEL = "proportion of customers with a high credit level"
_UPGRADE_WORKLOADS = _vary_parameter("upgrade_share", arrival_rate="very high", boot_minutes="low")
_UPGRADE_WORKLOADS["very low"] = replace(_UPGRADE_WORKLOADS["very low"], has_product_upgrades=False)

EXPERIMENTS = {  # by figure number
    6: Experiment(
        "reservation strategies", _CREDIT_LABEL, _vary_parameter("high_credit_share"), (BEST_FIT, *STRATEGIES)
    ),
    7: Experiment(
        "arrival rate", "request arrival rate", _vary_parameter("arrival_rate", upgrade_share="low", boot_minutes="low")
    ),
    8: Experiment("upgrade requests", "proportion of upgrade requests", _UPGRADE_WORKLOADS),
    9: Experiment(
        "credit level",
        _CREDIT_LABEL,
        _vary_parameter("high_credit_share", arrival_rate="very high", upgrade_share="very high"),
    ),
    10: Experiment(
        "initiation time", "service initiation time", _vary_parameter("boot_minutes", arrival_rate="very high")
    ),
    11: Experiment(
        "penalty rate",
        "penalty rate",
        _vary_parameter("penalty_per_second", arrival_rate="very high", boot_minutes="low"),
    ),
    12: Experiment("over-claimed interest", "future interest over-claimed by", _vary_overclaim(1)),
    13: Experiment("under-claimed interest", "future interest under-claimed by", _vary_overclaim(-1)),
}


@dataclass
class ExperimentRunner:
    """Runs experiments on demand, and simulates each workload only once under the same assumptions."""

    setup: Setup
    assumptions: Assumptions  # the settings in force; users' methods run only under these
    _rows: dict[tuple[Workload, Assumptions, tuple[str, ...]], list[Row]] = field(default_factory=dict)

    @property
    def seeds(self) -> range:
        """The seeds of every point."""
        count = QUICK_SEED_COUNT if self.setup.quick else SEED_COUNT
        return range(self.setup.seed * count, (self.setup.seed + 1) * count)

    @property
    def user_methods(self) -> dict[str, MethodLike]:
        """The user's methods, by labels that differ from the names of the paper's algorithms."""
        return {
            f"{label} (added)" if label in (*ALGORITHMS, *STRATEGIES) else label: method
            for label, method in self.setup.methods.items()
        }

    def validate_user_methods(self) -> None:
        """Raise `InputError` if a user's method is unknown, or fails on a small scenario."""
        for label, method in self.user_methods.items():
            problem = create_problem(Workload(), self.assumptions, self.seeds[0], TRIAL_CUSTOMER_COUNT)
            run_user_method(problem, label, method, self.assumptions)

    def get_simulated_assumptions(self, assumptions: Assumptions) -> Assumptions:
        """Return the part of `assumptions` that a simulation depends on, at the size of this reproduction."""
        arrival_seconds = assumptions.arrival_seconds * (QUICK_SIZE_FACTOR if self.setup.quick else 1)
        return assumptions.model_copy(update={**_POSTPROCESSING_DEFAULTS, "arrival_seconds": arrival_seconds})

    def is_ablation(self, assumptions: Assumptions) -> bool:
        """Return whether `assumptions` need other simulations than the settings in force."""
        return self.get_simulated_assumptions(assumptions) != self.get_simulated_assumptions(self.assumptions)

    def run_experiment(self, figure_number: int, assumptions: Assumptions) -> pd.DataFrame:
        """Return a row for each level, seed and algorithm of a figure."""
        experiment = EXPERIMENTS[figure_number]
        simulated = self.get_simulated_assumptions(assumptions)
        user_methods = {} if self.is_ablation(assumptions) else self.user_methods
        keys = {level: (workload, simulated, experiment.algorithms) for level, workload in experiment.workloads.items()}
        if missing := [(key, seed) for key in keys.values() if key not in self._rows for seed in self.seeds]:
            calls = [(key[0], simulated, seed, experiment.algorithms, user_methods) for key, seed in missing]
            for (key, _), rows in zip(missing, self.setup.map_in_parallel(measure_scenario, calls), strict=True):
                self._rows.setdefault(key, []).extend(rows)
        table = pd.DataFrame(
            {"level": level, **row}
            for level, key in keys.items()
            for row in self._rows[key]
            if row["boot_penalty"] == assumptions.boot_penalty
        )
        # BestFit is the first algorithm of every scenario.
        base_seconds = table.groupby(["level", "seed"])["response_seconds"].transform("first")
        sign = 1 if assumptions.service_quality == "text" else -1
        return table.assign(quality_improvement_seconds=sign * (base_seconds - table["response_seconds"]))


class Samples:
    """The paper's algorithms' results in one or several experiments, as (seeds, levels) arrays."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._seed_count = table["seed"].nunique()
        self._tables = dict(iter(table.groupby("algorithm")))

    def get_values(self, metric: str, algorithm: str) -> np.ndarray:
        """Return the algorithm's values of `metric`."""
        return self._tables[algorithm][metric].to_numpy(float).reshape(-1, self._seed_count).T

    def compute_ratio(self, metric: str, algorithm: str, baseline: str = BEST_FIT) -> np.ndarray:
        """Return the algorithm's values divided by those of `baseline`."""
        return divide_samples(self.get_values(metric, algorithm), self.get_values(metric, baseline))


def divide_samples(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the ratios, with NaN where `denominator` is 0."""
    return numerator / np.where(denominator == 0, np.nan, denominator)
