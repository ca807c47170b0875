"""The arguments of a reproduction, as each paper's experiments receive them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from slaplan.core.errors import ExecutionError
from slaplan.core.settings import SettingsModel, validate_settings
from slaplan.core.types import SettingValues
from slaplan.methods.registry import MethodLike
from slaplan.studies.execution.workers import WorkerCrash, map_on_cores

OutputT = TypeVar("OutputT")
AssumptionsT = TypeVar("AssumptionsT", bound=SettingsModel)


@dataclass(frozen=True)
class Setup:
    """How a paper's experiments are run.

    Attributes
    ----------
    quick
        Whether to run small versions of the experiments, which take a few seconds.
    seed
        The seed of the generated instances.
    jobs
        The number of worker processes, or -1 for one per core.
    overrides
        The user's values of the paper's named assumptions.
    methods
        The user's methods by label, which are added to the figures and take no part in any verdict.
    data
        The directory of a real trace, for a paper that can use one.
    report_step
        Called with the name of each experiment as it starts.
    """

    quick: bool = False
    seed: int = 0
    jobs: int = -1
    overrides: SettingValues = field(default_factory=dict)
    methods: Mapping[str, MethodLike] = field(default_factory=dict)
    data: Path | None = None
    report_step: Callable[[str], None] = lambda step: None

    def resolve_assumptions(self, model: type[AssumptionsT]) -> AssumptionsT:
        """Return the paper's assumptions with `overrides` applied, or raise `InputError` for an invalid one."""
        return validate_settings(model, self.overrides, "reproduce")

    def map_in_parallel(
        self, function: Callable[..., OutputT], arguments: Iterable[tuple[object, ...]]
    ) -> list[OutputT]:
        """Call `function` with each tuple of `arguments` in the worker processes. Each call should use one thread."""
        calls = list(arguments)
        outputs = {}
        for index, output in map_on_cores(function, range(len(calls)), calls.__getitem__, self.jobs):
            if isinstance(output, WorkerCrash):
                raise ExecutionError("A worker process exited without a result, possibly out of memory. Lower jobs.")
            outputs[index] = output
        return [outputs[index] for index in range(len(calls))]
