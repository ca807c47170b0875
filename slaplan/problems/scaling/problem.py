"""The public class of a scaling problem."""

from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Evaluation
from slaplan.core.settings import validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.scenario import Scenario, merge_values
from slaplan.io.tables import TableSource
from slaplan.io.uncertainty import UncertainProblem
from slaplan.problems.scaling import bounds, evaluator
from slaplan.problems.scaling.generators import FAMILIES
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.performance import PerformanceModel
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.readers.checks import check_objective
from slaplan.problems.scaling.readers.scenario import read_instance
from slaplan.problems.scaling.readers.workload import Workload
from slaplan.problems.scaling.settings import Settings

TABLES = ("workload", "vm_types", "prices", "observed", "commitments")
TABLE_NAMES = (*TABLES, "profile")


class Scaling(Instance, UncertainProblem):
    """A validated, immutable scaling problem.

    Parameters
    ----------
    **values
        The keys of a scenario file, with a DataFrame or a path for each table, as in `Scaling(workload=...,
        vm_types=..., penalty_per_violation=0.3, transition={"boot_seconds": 60})`. `performance` may also be a function
        from (configurations, types) counts to throughputs and drop rates.

    Attributes
    ----------
    cluster
        The pool of VMs, its performance model and its transition rules.
    initial
        The VM count of each type at time 0.
    commitments
        The terms of the table `commitments`, or None.
    observed
        The table `observed` as a plan, or None.
    settings
        The validated scenario keys.
    notes
        Remarks on how the input was read.

    Raises
    ------
    InputError
        If a key or a table is invalid.
    """

    kind: ClassVar[str] = "scaling"
    plan_tables: ClassVar[tuple[str, ...]] = ("changes",)
    summary_columns: ClassVar[tuple[str, ...]] = ("vm_cost", "penalty", "violation_share", "changes")

    observed: Plan | None
    load_samples: Workload
    settings: Settings
    notes: tuple[str, ...]
    _sources: SettingValues  # the parsed tables, with their edits
    _model: PerformanceModel | None  # a user-defined model

    def __init__(self, _source_name: str = "Scaling", /, **arguments: object) -> None:
        values: SettingValues = dict(arguments)
        sources = {name: source for name in TABLES if (source := values.pop(name, None)) is not None}
        model = values.pop("performance") if callable(values.get("performance")) else None
        if isinstance(values.get("performance"), dict):
            values["performance"] = dict(values["performance"])
            if (runs := values["performance"].pop("profile", None)) is not None:
                sources["profile"] = runs
        settings = validate_settings(Settings, values, _source_name, extra_known_keys=TABLES)
        check_objective(settings, _source_name)
        if missing := [name for name in ("workload", "vm_types") if name not in sources]:
            raise InputError(
                *(Fault(f"the key {name!r} is missing.", _source_name, key=name, remedy="Add it.") for name in missing)
            )
        instance_fields, observed, parsed_sources, load, notes = read_instance(sources, settings, model)
        super().__init__(**instance_fields)
        self.observed = observed
        self.load_samples = load
        self.settings = settings
        self.notes = tuple(notes)
        self._sources = parsed_sources
        self._model = model

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached graph, which is large and quick to rebuild."""
        return {name: value for name, value in self.__dict__.items() if name != "graph"}

    def __repr__(self) -> str:
        return f"<Scaling: {self.steps:,} steps of {self.cluster.step:g} s, {len(self.cluster.names)} VM types>"

    @property
    def workload(self) -> pd.DataFrame:
        """The load as it is priced: `time` in seconds from the start, and `rate` in operations per second."""
        return pd.DataFrame({"time": self.timeline.edges[:-1], "rate": self.timeline.load})

    def replace(self, **changes: object) -> "Scaling":
        """Return a copy with other tables or settings, without reading the files again.

        Parameters
        ----------
        **changes
            Scenario keys. A dict is merged into its section, so `transition={"max_added": 2}` keeps the other keys of
            `[transition]`.

        Returns
        -------
        Scaling
            The new problem.
        """
        return Scaling(**self._collect_arguments(changes))

    def copy_with(self, **changes: object) -> "Scaling":
        """Return a copy with other values of the fields of `Instance`. The tables and the settings are shared."""
        names = {field.name for field in fields(Instance)} | set(Scaling.__annotations__)
        if "cluster" not in changes:
            names.add("graph")
        problem = Scaling.__new__(Scaling)
        problem.__dict__.update({name: value for name, value in self.__dict__.items() if name in names} | changes)
        return problem

    def with_levels(self, levels: Floats) -> "Scaling":
        """Return a copy in which each commitment has its entry of `levels` as its only allowed level."""
        assert self.commitments is not None
        return self.copy_with(commitments=self.commitments.with_levels(levels))

    def _collect_arguments(self, changes: SettingValues) -> SettingValues:
        """Return the constructor's arguments for this problem with `changes`."""
        performance = changes.get("performance")
        runs = performance.get("profile") if isinstance(performance, dict) else None
        values = self.settings.dump_for_replace(changes | {"profile": runs}) | self._sources
        if "since" in values:
            values["from"] = values.pop("since")
        if "profile" in values:
            values["performance"] = values.get("performance", {}) | {"profile": values.pop("profile")}
        if self._model:
            values["performance"] = self._model
        return merge_values(values, changes)

    def convert_to_time(self, seconds: float) -> datetime | float:
        """Return the time `seconds` after the start as the workload writes it: a timestamp or a number."""
        load = self.load_samples
        time = load.clock.to_times(np.array([load.origin + seconds / load.clock.seconds_per_tick]))[0]
        return time.to_pydatetime() if isinstance(time, pd.Timestamp) else float(time)

    def split_workload(self, seconds: float) -> "tuple[Scaling, Scaling]":
        """Return the problems before and after `seconds`. The later one has the earlier load as its history.

        Both have the default initial configuration, and only the later one has `observed`.
        """
        time = self.convert_to_time(seconds)
        pool = self._sources["vm_types"]
        values = self._collect_arguments({})
        values["vm_types"] = replace(pool, frame=pool.frame.drop(columns="initial", errors="ignore"))
        unobserved = {key: value for key, value in values.items() if key != "observed"}
        return Scaling(**unobserved | {"until": time}), Scaling(**values | {"from": time})

    def read_plan(self, tables: Mapping[str, TableSource]) -> Plan:
        """Read a plan from `tables`, which maps "changes" to a path or a DataFrame."""
        return Plan.from_tables(self, tables, self.settings.format)

    def align_plan(self, plan: Plan) -> Plan:
        """Return `plan` with integer counts in the order of this problem's VM types."""
        is_aligned = plan.types == self.cluster.names and np.issubdtype(plan.counts.dtype, np.signedinteger)
        is_aligned &= plan.start is None or plan.start == self.start
        return plan if is_aligned else self.read_plan(plan.tables())

    def evaluate(self, plan: Plan) -> Evaluation:
        """Return the cost, metrics and rule violations of `plan`."""
        return evaluator.evaluate_plan(self, self.align_plan(plan))

    def compute_lower_bound(self) -> float:
        """Return a lower bound that serves each instant with its cheapest configuration, within the SLO if any."""
        return self._bound

    def find_infeasibility_causes(self) -> tuple[str, ...]:
        """Return a message for each limit that no plan can meet according to that bound."""
        return self._infeasibility_causes

    @cached_property
    def _bound(self) -> float:
        return max(bounds.compute_instant_bound(self), bounds.compute_slo_bound(self))

    @cached_property
    def _infeasibility_causes(self) -> tuple[str, ...]:
        return bounds.find_infeasibility_causes(self)


def read_scenario(scenario: Scenario, workload: TableSource | None = None) -> Scaling:
    """Build the problem of a scenario file, whose paths are relative to that file. `workload` replaces its own."""

    def resolve_path(key: str, path: object) -> Path:
        if not isinstance(path, str):
            remedy = "It should be a file's path."
            raise InputError(Fault(f"{key} is {path!r}.", str(scenario.path), key=key, remedy=remedy))
        return scenario.path.parent / path

    values = dict(scenario.values)
    if "workload" in values:
        files = values["workload"] if isinstance(values["workload"], list) else [values["workload"]]
        values["workload"] = [resolve_path("workload", path) for path in files]
    if workload is not None:
        values["workload"] = workload
    if isinstance(performance := values.get("performance"), dict) and "profile" in performance:
        values["performance"] = performance | {"profile": resolve_path("performance.profile", performance["profile"])}
    return Scaling(str(scenario.path), **replace(scenario, values=values).build_arguments(TABLES[1:], FAMILIES))
