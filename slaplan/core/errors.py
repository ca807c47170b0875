"""The errors that reach users."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import slaplan.data

EXAMPLES_DIRECTORY = Path(slaplan.data.__file__).parent


def shorten_example_paths(text: str) -> str:
    """Remove the installation directory from paths of bundled examples, leaving `placement/vm_types.csv`."""
    return text.replace(f"{EXAMPLES_DIRECTORY}{os.sep}", "")


@dataclass(frozen=True)
class Fault:
    """One error in an input. Code that filters or adapts errors reads these fields, never the rendered text.

    Attributes
    ----------
    message : str
        What is wrong, as one or more sentences that name the parameter and its value.
    source : str or None
        The file, table or override in which the error was found.
    row : int or None
        The row number as the user's editor or spreadsheet shows it.
    column : str or None
        The table column that the error concerns. The message names it where that helps.
    key : str or None
        The dotted scenario key or parameter that the error concerns. The message names it where that helps.
    remedy : str
        What to change, as one or more sentences.
    """

    message: str
    source: str | None = None
    row: int | None = None
    column: str | None = None
    key: str | None = None
    remedy: str = ""

    def __str__(self) -> str:
        location = [] if self.source is None else [self.source]
        if self.row is not None:
            location.append(f"row {self.row}")
        text = f"{self.message} {self.remedy}".rstrip()
        return shorten_example_paths(f"{', '.join(location)}: {text}" if location else text)


class InputError(ValueError):
    """Every error found in an input, each with its location and remedy.

    Attributes
    ----------
    details : tuple of Fault
        The errors as `Fault` records. A string argument is the message of an error that has no location.
    faults : tuple of str
        The errors as text.
    """

    def __init__(self, *faults: Fault | str) -> None:
        self.details = tuple(Fault(fault) if isinstance(fault, str) else fault for fault in faults)
        self.faults = tuple(map(str, self.details))
        super().__init__(*self.details)

    def __str__(self) -> str:
        return "\n".join(self.faults)


class ExecutionError(RuntimeError):
    """A worker process or a cluster failed. The input may be valid."""


class UnsupportedProblemError(InputError):
    """A method detects while it runs that it does not support this scenario. Another method may support it."""


class HeuristicFailedError(Exception):
    """A heuristic cannot complete a plan, which does not prove that the problem is infeasible."""


def suggest_name(word: str, known: Iterable[str]) -> str:
    """Return a remedy for a `word` that is not among `known`: the closest match, or else the list of names."""
    names = list(map(str, known))
    by_folded_name = {name.casefold(): name for name in reversed(names)}
    if nearest := get_close_matches(str(word).casefold(), by_folded_name, n=1):
        return f"Did you mean {by_folded_name[nearest[0]]!r}?"
    return f"Choose from: {', '.join(names[:20])}." if names else "Remove it."
