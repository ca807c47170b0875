"""One run of a study, as a worker executes it. The arguments hold everything that it needs."""

import pickle
from typing import NamedTuple

from slaplan.core.errors import InputError, UnsupportedProblemError
from slaplan.io.output import format_csv
from slaplan.methods.dependencies import WRITTEN, Dependencies, find_named_dependencies, record_dependencies
from slaplan.methods.registry import resolve_method
from slaplan.methods.solving import solve
from slaplan.methods.user_code import describe_exception
from slaplan.studies.records import Record, create_empty_record, create_record


class RunOutput(NamedTuple):
    """What a worker returns for one run."""

    record: Record
    files: dict[str, str]  # the plan's CSV files by name


def execute_run(problem_pickle: bytes, call_payload: bytes, includes_plan: bool) -> RunOutput:
    """Solve a pickled problem as a `SolveCall.payload` says.

    Each run unpickles a new copy of the problem, so that it does not benefit from what an earlier run has cached.
    """
    bundle, directories, arguments_pickle = pickle.loads(call_payload)
    if bundle is None:
        return _solve_pickled(problem_pickle, arguments_pickle, includes_plan)
    named_dependencies = find_named_dependencies(bundle.literals, directories)
    observed_dependencies: Dependencies = {}
    with bundle.activate(), record_dependencies(observed_dependencies.setdefault):
        record, files = _solve_pickled(problem_pickle, arguments_pickle, includes_plan)
    dependencies = named_dependencies | observed_dependencies
    inputs = {key: checksum for key, checksum in dependencies.items() if checksum != WRITTEN}
    return RunOutput(record | {"dependencies": inputs}, files)


def _solve_pickled(problem_pickle: bytes, arguments_pickle: bytes, includes_plan: bool) -> RunOutput:
    try:
        problem = pickle.loads(problem_pickle)
        method, options, limits = pickle.loads(arguments_pickle)
        definition = resolve_method(problem, method, options)[0]
        if (reason := definition.get_unsupported_reason(problem)) and not problem.find_infeasibility_causes():
            raise UnsupportedProblemError(reason)
        result = solve(problem, method, **limits, **options)
        if result.interrupted:
            raise KeyboardInterrupt
        tables = result.plan.tables() if includes_plan and result.plan is not None else {}
        record = create_record(result) | {"fixed_policy": definition.has_exact_cost(result.stop_reason == "time_limit")}
        return RunOutput(record, {f"{name}.csv": format_csv(table) for name, table in tables.items()})
    except UnsupportedProblemError as error:
        return RunOutput(create_empty_record("skipped", str(error)), {})
    except InputError as error:
        return RunOutput(create_empty_record("failed", str(error)), {})
    except (Exception, SystemExit) as error:
        return RunOutput(create_empty_record("failed", describe_exception(error)), {})
