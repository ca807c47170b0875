"""A study's problems. All are read and validated before the first run, and are kept on disk to bound the memory."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from slaplan.core.errors import ExecutionError, Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.types import JsonObject, SettingValues
from slaplan.io.scenario import load, parse_overrides
from slaplan.methods.serialization import serialize_by_value
from slaplan.studies.execution.checksums import compute_problem_checksum
from slaplan.studies.execution.workers import WorkerCrash, map_on_cores
from slaplan.studies.grid import Axes, convert_to_labels, format_assignments, list_combinations

ScenarioLike: TypeAlias = str | Path | Problem
"""A scenario's file or name, or a problem."""

MAX_REPORTED_FAULTS = 20
MIN_INPUTS_FOR_PARALLEL_READ = 8  # fewer problems are read faster than the workers start


@dataclass(frozen=True)
class InputSpec:
    """A problem that has not been read yet."""

    labels: JsonObject  # the values that distinguish it, as the study's tables show them
    load_problem: Callable[[], Problem]


class ProblemProperties(NamedTuple):
    """What a study needs to know about a problem without unpickling it."""

    kind: str
    size: int
    checksum: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class LoadedInput:
    """A problem that has been read, and pickled into a temporary file."""

    labels: JsonObject
    properties: ProblemProperties
    spool_file: IO[bytes]
    offset: int
    byte_count: int

    def read_pickle(self) -> bytes:
        """Return the pickled problem."""
        self.spool_file.seek(self.offset)
        return self.spool_file.read(self.byte_count)


def build_input_specs(
    scenario: ScenarioLike, axes: Axes, overrides: Mapping[str, object], **labels: str
) -> list[InputSpec]:
    """Return the scenario under each combination of the axes' values. `labels` are added to those of each."""
    if not isinstance(scenario, str | Path | Problem):
        message = f"An object of type {type(scenario).__name__} is no scenario."
        raise InputError(Fault(message, remedy="Give a scenario's file or name, or a problem."))
    if conflicting_keys := [key for key in axes if key in overrides]:
        raise InputError(
            *(
                Fault(f"{key} is both varied and set.", key=key, remedy="Keep one of the two.")
                for key in conflicting_keys
            )
        )
    return [
        InputSpec(labels | convert_to_labels(values), partial(_load_with_overrides, scenario, {**overrides, **values}))
        for values in list_combinations(axes)
    ]


def _load_with_overrides(scenario: ScenarioLike, overrides: SettingValues) -> Problem:
    if isinstance(scenario, str | Path):
        return load(scenario, overrides)
    return scenario.replace(**parse_overrides(scenario.kind, overrides)) if overrides else scenario


@contextmanager
def load_inputs(specs: Sequence[InputSpec], jobs: int) -> Iterator[list[LoadedInput]]:
    """Read all problems, and yield them in the order of `specs`. The errors of all are raised together."""
    if not specs:
        raise InputError(Fault("There is nothing to solve.", remedy="Give at least one scenario."))
    if len(specs) < MIN_INPUTS_FOR_PARALLEL_READ:
        jobs = 1

    def get_arguments(index: int) -> tuple[bytes]:
        return (serialize_by_value(specs[index].load_problem),)

    inputs: dict[int, LoadedInput] = {}
    first_index_by_fault: dict[str, int] = {}
    with tempfile.TemporaryFile() as spool_file:
        for index, output in map_on_cores(_read_problem, range(len(specs)), get_arguments, jobs):
            if isinstance(output, WorkerCrash):
                message = "A worker process exited while reading the scenario, possibly out of memory. Lower jobs."
                raise ExecutionError(_prefix_labels(message, specs[index]))
            if isinstance(output, InputError):
                for fault in output.faults:
                    first_index_by_fault[fault] = min(index, first_index_by_fault.get(fault, index))
                continue
            properties, problem_pickle = output
            offset = spool_file.tell()
            spool_file.write(problem_pickle)
            inputs[index] = LoadedInput(specs[index].labels, properties, spool_file, offset, len(problem_pickle))
        if first_index_by_fault:
            faults = sorted(first_index_by_fault.items(), key=lambda item: item[1])[:MAX_REPORTED_FAULTS]
            raise InputError(*(_prefix_labels(fault, specs[index]) for fault, index in faults))
        kinds = sorted({loaded_input.properties.kind for loaded_input in inputs.values()})
        if len(kinds) > 1:
            message = f"These scenarios mix problems: {', '.join(kinds)}."
            raise InputError(Fault(message, remedy="Give the scenarios of one problem."))
        yield [inputs[index] for index in range(len(specs))]


def _read_problem(loader_pickle: bytes) -> tuple[ProblemProperties, bytes] | InputError:
    """Return a problem's properties and its pickle, or its errors. This runs in a worker."""
    try:
        problem = pickle.loads(loader_pickle)()
    except InputError as error:
        return error
    size = load_spec(problem.kind).get_size(problem)
    properties = ProblemProperties(problem.kind, size, compute_problem_checksum(problem), tuple(problem.notes))
    return properties, serialize_by_value(problem)


def _prefix_labels(message: str, spec: InputSpec) -> str:
    return f"With {format_assignments(spec.labels)}: {message}" if spec.labels else message
