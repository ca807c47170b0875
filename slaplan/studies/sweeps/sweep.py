"""A what-if study: one scenario solved under several values of its keys."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.types import JsonObject
from slaplan.io.output import convert_to_json_rows
from slaplan.io.scenario import list_variants
from slaplan.methods.registry import Methods, label_methods
from slaplan.studies.execution.calls import build_calls, split_axes
from slaplan.studies.execution.engine import execute_study
from slaplan.studies.execution.inputs import ScenarioLike, build_input_specs
from slaplan.studies.execution.keywords import StudyKeywords, extract_limits, resolve_keywords
from slaplan.studies.grid import format_literal
from slaplan.studies.ranking import is_ranked
from slaplan.studies.study import Study
from slaplan.studies.sweeps import differences
from slaplan.studies.sweeps.choice_conclusions import describe_choices
from slaplan.studies.sweeps.choices import Choice, build_choice_table, compute_choices, resolve_keys, split_keys
from slaplan.studies.sweeps.conclusions import describe_fixed_policies, describe_sweep

if TYPE_CHECKING:
    from slaplan.reports.study_report import StudyReport

NO_CHOSEN_KEY = Fault("There are no choices: no key is chosen.", key="choose", remedy="Name one with --choose KEY.")


class Sweep(Study):
    """The result of `sweep`: one scenario under several settings."""

    kind = "sweep"
    table_names = ("summary", "choices")
    chart_names = ("cost",)

    @cached_property
    def factors(self) -> list[str]:
        """The varied keys, except the seeds."""
        return [key for key in self.varied_keys if not differences.is_seed_key(key)]

    @cached_property
    def groups(self) -> list[differences.Group]:
        """The records of each row of `summary`."""
        return differences.group_by_setting(self.records)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each setting and method: the means over the seeds, their 95% intervals, and a verdict."""
        return differences.summarize_groups(self.groups, self.factors)

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The values that distinguish the rows of `summary`. They are text, so that formatting does not round them."""
        columns = self._list_setting_keys() or ["method"]
        rows = [group[0]["values"] | {"method": group[0]["method"]} for group in self.groups]
        return pd.DataFrame(
            [{key: format_literal(value) for key, value in row.items()} for row in rows], columns=columns
        )

    @property
    def chosen_keys(self) -> list[str]:
        """The keys whose best values are in `choices`."""
        return list(self.index.get("choose", ()))

    @cached_property
    def choices(self) -> pd.DataFrame:
        """One row for each combination of the other keys: the best values of `chosen_keys`, and a verdict."""
        if not self.chosen_keys:
            raise InputError(replace(NO_CHOSEN_KEY, remedy="Call choose_values(KEY), or give sweep choose=KEY."))
        return build_choice_table(self._choices)

    @cached_property
    def _choices(self) -> list[Choice]:
        context_keys = [key for key in self._list_setting_keys() if key not in self.chosen_keys]
        return compute_choices(self.groups, self.chosen_keys, context_keys)

    def choose_values(self, keys: str | Iterable[str]) -> Sweep:
        """Choose the best values of other keys from the same runs.

        Parameters
        ----------
        keys : str or list of str
            A varied key or "method", or several of them, whose values are then chosen together.

        Returns
        -------
        Sweep
            A copy whose `choices`, answer and report are for `keys`. Nothing is run or written.

        Raises
        ------
        InputError
            If a key is not varied, or is a seed.
        """
        index = self.index | {"choose": resolve_keys(keys, self._list_setting_keys())}
        return Sweep(replace(self._study_records, index=index))

    @property
    def notes(self) -> list[str]:
        """Messages on the keys that change nothing and on the runs without a valid plan, and the notes of the runs."""
        # A key without effect is probably a mistake, and its identical runs would look like agreement.
        unused_keys = filter(self._has_no_effect, self.varied_keys)
        notes = [f"{key} changes nothing here: all its values give the same input." for key in unused_keys]
        return notes + super().notes

    def answer(self) -> list[str]:
        """Return the sweep's conclusions as sentences. The first is the headline."""
        if self.chosen_keys:
            sentences = describe_choices(self._choices)
        else:
            ranked_counts = [sum(map(is_ranked, group)) for group in self.groups]
            sentences = describe_sweep(self.summary, self.settings, ranked_counts)
        return sentences + describe_fixed_policies(self.records)

    def list_json_records(self) -> list[JsonObject]:
        """Return each run's record, with the difference and the verdict of its setting, and whether that is chosen."""
        table = self.summary[["difference", "verdict"]]
        if self.chosen_keys:
            chosen_group_ids = {id(choice.best) for choice in self._choices}
            table = table.assign(chosen=[id(group) in chosen_group_ids for group in self.groups])
        rows = convert_to_json_rows(table)
        row_by_record_id = {id(record): row for row, group in zip(rows, self.groups, strict=True) for record in group}
        return [
            json_record | row_by_record_id[id(record)]
            for json_record, record in zip(super().list_json_records(), self.records, strict=True)
        ]

    def _list_setting_keys(self) -> list[str]:
        """Return the factors, with "method" if there are several methods."""
        has_several_methods = len({record["method"] for record in self.records}) > 1
        return [*self.factors, "method"] if has_several_methods else self.factors

    def _has_no_effect(self, varied_key: str) -> bool:
        """Return whether the runs that differ only in `varied_key` always have the same run key."""
        run_keys_by_context: dict[str, set[str]] = {}
        for record in self.records:
            other_values = {key: value for key, value in record["values"].items() if key != varied_key}
            context = repr((other_values, record["method"], record["seed"]))
            run_keys_by_context.setdefault(context, set()).add(record["key"])
        has_several_values = len(run_keys_by_context) < len(self.records)
        return has_several_values and all(len(run_keys) == 1 for run_keys in run_keys_by_context.values())

    def _create_report(self) -> StudyReport:
        from slaplan.reports.sweep_report import SweepReport

        return SweepReport(self)


def sweep(
    scenario: ScenarioLike | Mapping[str, ScenarioLike],
    vary: Mapping[str, object] | None = None,
    methods: Methods | None = None,
    *,
    choose: str | Iterable[str] | None = None,
    seeds: Iterable[int] | str | int | None = None,
    overrides: Mapping[str, object] | None = None,
    **keywords: Unpack[StudyKeywords],
) -> Sweep:
    """Solve a scenario for each combination of the values in `vary`, with each method and seed.

    Parameters
    ----------
    scenario : str, Path, Problem or dict
        A scenario's file or name, a problem, or a dict of problems by name.
    vary : dict, optional
        The values of each varied key, as a list or as text such as "a,b,c", "0..9" or "0..1..0.25". A key is a dotted
        key of `load`'s overrides, "variant", "method", "method.OPTION", or a limit of `solve`. Without `vary`, the
        variants of the scenario file are run.
    methods : str, list or dict, default "auto"
        The methods, as `solve` takes them. A dict gives them names.
    choose : str or list of str, optional
        A varied key or "method", whose best value within each combination of the other keys is put in
        `Sweep.choices`. Several keys are chosen together. "variant" runs all variants unless `vary` lists some.
    seeds : iterable of int or str, optional
        The seeds of the methods, such as `range(5)` or "0..4".
    overrides : dict, optional
        Changes to the scenario that apply to every run, as in `load`.
    **keywords
        `out`, `jobs`, `scheduler`, `plans`, `retry_failed` and `progress`, and the limits `time_limit`, `iterations`,
        `threads`, `seed` and `solver`. `StudyKeywords` describes them.

    Returns
    -------
    Sweep
        The runs and their summary. After Ctrl-C it has the runs that had finished.

    Raises
    ------
    InputError
        If a scenario, value, method or keyword is invalid, or `out` holds another study. This is raised before any run.
    ExecutionError
        If the Dask cluster fails, or a worker process exits while it reads a scenario.
    """
    keywords = resolve_keywords(keywords)
    Sweep.validate_output_directory(keywords["out"])
    scenario_axes, call_axes, methods = split_axes(vary, methods, seeds)
    overrides = dict(overrides or {})
    choose = split_keys(choose, vary or ())
    if isinstance(scenario, Mapping):
        scenarios = dict(scenario)
        input_specs = [
            spec
            for name, variant in scenarios.items()
            for spec in build_input_specs(variant, scenario_axes, overrides, variant=name)
        ]
    else:
        scenarios = {str(scenario): scenario}
        runs_all_variants = (not vary or "variant" in choose) and "variant" not in overrides | scenario_axes
        if isinstance(scenario, str | Path) and runs_all_variants:
            variants = list_variants(scenario)
            scenario_axes = scenario_axes | ({"variant": list(variants)} if len(variants) > 1 else {})
        input_specs = build_input_specs(scenario, scenario_axes, overrides)
    labelled_methods = label_methods(methods or "auto")
    build_sweep_calls = partial(
        build_calls, methods=labelled_methods, call_axes=call_axes, limits=extract_limits(keywords)
    )
    index_header = Sweep.build_index_header(scenarios, overrides)
    if choose:
        varied_keys = [*scenario_axes, *call_axes]
        if isinstance(scenario, Mapping):
            varied_keys.append("variant")
        if len(labelled_methods) > 1:
            varied_keys.append("method")
        index_header["choose"] = resolve_keys(choose, varied_keys)
    study = Sweep(execute_study(index_header, input_specs, build_sweep_calls, keywords))
    if keywords["out"] is not None:
        study.save(keywords["out"])
    return study
