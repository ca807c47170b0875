"""The solution files of HiGHS, SCIP, CBC, GLPK, Gurobi and CPLEX."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from slaplan.core.errors import Fault, InputError

SOLUTION_SUFFIXES = (".sol", ".soln", ".solu", ".mst", ".xml", ".txt", ".out")
MAX_EXACT_REPORT_VALUE = 1e6  # GLPK's printable report has six significant digits

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FAILURE_STATUS = re.compile(
    r"\A(?:(?:integer )?infeasible|unbounded|stopped on .*no integer solution).*"  # CBC
    r"|^(?:no solution available|=infeas=)"  # SCIP and MIPLIB
    r"|^# Primal solution values\s+(?:None|Infeasible)|^Model status: (?:primal )?(?:infeasible|unbounded).*"  # HiGHS
    r"|^(?:c )?Status: +(?:INTEGER )?(?:EMPTY|UNDEFINED|INFEASIBLE|UNBOUNDED)",  # GLPK
    re.IGNORECASE | re.MULTILINE,
)
_OBJECTIVE_VALUE = re.compile(
    rf"(?:objective value *[:=]?|^Objective|^(?:c )?Objective: .*=|^=obj=) +({_NUMBER})", re.IGNORECASE | re.MULTILINE
)
_COMMENT = re.compile(r"#|solution status:|objective value:|=obj=")

_Entry = tuple[int | None, str, str]  # the line number, the variable's name, and its value as text


@dataclass(frozen=True)
class SolutionFile:
    """The content of a solution file. A variable that it omits is 0."""

    values: dict[str, float]  # by the variable's name in the model file
    objective: float | None
    is_positional: bool = False  # the names are column numbers from 1, as in the file of `glpsol --write`


def is_solution_file(path: Path) -> bool:
    """Return whether `path` names a solution file, as opposed to a plan's directory or workbook."""
    return path.suffix.lower() in SOLUTION_SUFFIXES and not path.is_dir()


def read_solution_file(path: Path) -> SolutionFile:
    """Read a solution file, whose format is recognised by its content. Raises `InputError` if it has no solution."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").lstrip(" \t")
    except OSError as error:
        raise InputError(Fault(f"{error.strerror}.", str(path), remedy="Give a solver's solution file.")) from None
    if text.lstrip().startswith("<"):
        return _read_cplex_xml(path, text)
    if status := _FAILURE_STATUS.search(text):
        raise _build_no_solution_error(path, f"it says {' '.join(status[0].split())!r}")
    lines = [(number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    is_positional = re.search(r"^s (mip|bas) \d+ \d+ ", text, re.MULTILINE) is not None
    entries: list[_Entry]
    if is_positional:
        entries = [
            (number, words[1], words[2 if len(words) == 3 else 3])
            for number, words in lines
            if words[0] == "j" and len(words) > 2
        ]
    elif text.startswith("Problem:"):
        entries = _list_glpk_report_entries(path, text)
    elif text.startswith("Columns"):
        entries = _list_highs_table_entries(lines)
    elif " - objective value " in text.partition("\n")[0]:
        entries = _list_cbc_entries(lines[1:])
    else:
        entries = _list_named_entries(lines)
    objective = _OBJECTIVE_VALUE.search(text)
    if not entries and not objective:
        raise _build_no_solution_error(path, "it lists no variable")
    return SolutionFile(_parse_values(path, entries), float(objective[1]) if objective else None, is_positional)


def _list_named_entries(lines: list[tuple[int, list[str]]]) -> list[_Entry]:
    """Read the lines `name value` of SCIP and Gurobi, and of the section `# Columns` of HiGHS."""
    headings = [words[:2] for _, words in lines]
    if ["#", "Columns"] in headings:
        start = headings.index(["#", "Columns"]) + 1
        end = next((index for index in range(start, len(lines)) if headings[index][0] == "#"), len(lines))
        lines = lines[start:end]
    return [(number, words[0], "".join(words[1:2])) for number, words in lines if not _COMMENT.match(" ".join(words))]


def _list_cbc_entries(lines: list[tuple[int, list[str]]]) -> list[_Entry]:
    """Read the lines `index name value cost`. With `printingOptions all`, the rows come first, numbered apart."""
    entries: list[_Entry] = []
    for number, words in lines:
        index, name, value, *_ = [word for word in words if word != "**"] + [""] * 3  # ** marks a violated bound
        if index == "0":
            entries.clear()
        entries.append((number, name, value))
    return entries


def _list_highs_table_entries(lines: list[tuple[int, list[str]]]) -> list[_Entry]:
    """Read the pretty style of HiGHS, whose numbers are the index, the two bounds and the value."""
    entries: list[_Entry] = []
    for number, words in lines[2:]:
        if words == ["Rows"]:
            break
        numbers = [word for word in words[:-1] if re.fullmatch(rf"{_NUMBER}|-?inf", word)]
        entries.append((number, words[-1], "".join(numbers[3:4])))
    return entries


def _list_glpk_report_entries(path: Path, text: str) -> list[_Entry]:
    """Read the report of `glpsol --output`, in which a long name has a line of its own."""
    table = text.partition("Column name")[2].partition("\n\n")[0]
    matches = re.findall(rf"^ *\d+ (\S+)\s+(?:(?:\*|B|N[LUFS]) +)?({_NUMBER})", table, re.MULTILINE)
    for name, value in matches:
        if abs(float(value)) >= MAX_EXACT_REPORT_VALUE:
            message = f"GLPK's report rounds the value of {name} to {value}."
            raise InputError(Fault(message, str(path), remedy="Write the solution with glpsol --write."))
    return [(None, name, value) for name, value in matches]


def _read_cplex_xml(path: Path, text: str) -> SolutionFile:
    """Read the first solution of a CPLEX file, which is the incumbent if the file holds a pool."""
    try:
        solution = next(ElementTree.fromstring(text.strip()).iter("CPLEXSolution"), None)
    except ElementTree.ParseError as error:
        raise _build_no_solution_error(path, f"its XML is malformed ({error})") from None
    if solution is None or solution.find("variables") is None:
        raise _build_no_solution_error(path, "it has no element CPLEXSolution with variables")
    entries = [(None, element.get("name", ""), element.get("value", "")) for element in solution.iter("variable")]
    objective = next((header.get("objectiveValue", "") for header in solution.iter("header")), "")
    return SolutionFile(_parse_values(path, entries), float(objective) if re.fullmatch(_NUMBER, objective) else None)


def _parse_values(path: Path, entries: Iterable[_Entry]) -> dict[str, float]:
    values: dict[str, float] = {}
    remedy = "Give the solution file as HiGHS, SCIP, CBC, GLPK, Gurobi or CPLEX wrote it."
    for row, name, text in entries:
        if not re.fullmatch(_NUMBER, text) or not math.isfinite(float(text)):
            message = f"Expected a variable's name and its value, but found {name[:60]!r} and {text[:60]!r}."
            raise InputError(Fault(message, str(path), row, remedy=remedy))
        if name in values:
            raise InputError(Fault(f"The variable {name[:60]!r} has two values.", str(path), row, remedy=remedy))
        values[name] = float(text)
    return values


def _build_no_solution_error(path: Path, cause: str) -> InputError:
    remedy = "Give the file of a run in which the solver found a solution."
    return InputError(Fault(f"The file holds no solution: {cause}.", str(path), remedy=remedy))
