"""The function `decide`."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.settings import validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.futures import read_uncertainty
from slaplan.methods.two_stage.extensive import find_extensive_origin
from slaplan.studies.decisions.decision import Decision
from slaplan.studies.decisions.search import MethodName
from slaplan.studies.decisions.session import DecideLimits, DecisionSession
from slaplan.studies.execution.workers import ALL_CORES, validate_job_count

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel


def decide(
    scenario: str | Path | Problem | ConcreteModel,
    overrides: Mapping[str, object] | None = None,
    *,
    plan: object = None,
    variants: Mapping[str, SettingValues] | None = None,
    uncertainty: Mapping[str, object] | None = None,
    method: MethodName = "auto",
    gap: float = 0.0,
    time_limit: float | None = None,
    iterations: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    out: str | Path | None = None,
    jobs: int = ALL_CORES,
    scheduler: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Decision:
    """Choose one fleet, or one level for each commitment, for all the futures of a scenario.

    Parameters
    ----------
    scenario : str, Path, Problem or pyomo.core.ConcreteModel
        A scenario's file or name, a problem, or an extensive form from `build_model`, which may have been changed.
    overrides : dict, optional
        Changes to every future, as for `load`. Keys such as `"uncertainty.objective"` change that section.
    plan : str, Path, Decision, Plan, DataFrame or dict, optional
        A decision to price in place of the best one: the output directory of `decide` or `solve`, a table with `type`
        and `count` or with `name` and `level`, or a dict of those.
    variants : dict, optional
        Further variants by name, each a dict of overrides.
    uncertainty : dict, optional
        Keys of `[uncertainty]`, which replace the scenario's.
    method : {"auto", "extensive", "decomposition"}
        "auto" decomposes by future, and also solves the extensive form if that is small and leaves a gap.
    gap : float
        The relative gap at which the search stops.
    time_limit : float, optional
        The seconds for everything together. The default is 2 for each future and fresh sample, and at least 10,
        unless `iterations` is given.
    iterations, threads, seed, solver
        These apply to each run, as for `solve`.
    out : str or Path, optional
        The output directory. Each run is stored as it finishes, and a later call resumes from those.
    jobs : int
        The number of worker processes, or -1 for one per core.
    scheduler : str, optional
        The address of a Dask scheduler, whose cluster is used in place of local processes.
    progress : callable, optional
        Called with a description of each step.

    Returns
    -------
    Decision
        On Ctrl-C or at the time limit, the best so far.

    Raises
    ------
    InputError
        If the scenario or an argument is invalid, or a future has no plan whatever is added to the decision.
    """
    start_time = time.monotonic()
    values = {"time_limit": time_limit, "iterations": iterations, "threads": threads, "seed": seed, "solver": solver}
    limits = validate_settings(DecideLimits, values | {"method": method, "gap": gap}, "decide")
    validate_job_count(jobs)
    if origin := find_extensive_origin(scenario):
        if overrides or variants or uncertainty or plan is not None:
            message = "A model fixes its scenario, so overrides, variants, uncertainty and plan do not apply."
            raise InputError(
                Fault(message, remedy="Change the scenario before build_model, or fix the model's variables.")
            )
        futures = origin.uncertainty
    else:
        futures = read_uncertainty(scenario, overrides, variants, uncertainty)
    output_directory = None if out is None else Path(out)
    session = DecisionSession(futures, limits, plan, output_directory, start_time, progress or (lambda _: None))
    decision = session.make_decision(origin, jobs, scheduler)
    if output_directory and decision.valid:
        decision.save(output_directory)
    return decision
