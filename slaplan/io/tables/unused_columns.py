"""Finds the unused columns that could change the answer. Each must be used, or listed in `ignore_columns`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

import pandas as pd

from slaplan.core.errors import Fault
from slaplan.core.settings import normalize_header
from slaplan.io.tables.table import Column, Table

MAX_LISTED_COLUMNS = 20
MIN_TYPO_LENGTH = 5  # shorter words that differ in one letter are other words: site and size
# Words that do not change what a header refers to.
QUALIFIERS = frozenset(
    {"date", "time", "datetime", "timestamp", "at", "on", "utc", "name", "id", "is", "of", "per", "in"}
    | {"max", "maximum", "limit", "num", "number", "vm", "total", "usd", "eur", "pct", "percent"}
    | {"s", "ms", "sec", "second", "min", "minute", "h", "hour", "day", "mb", "mib", "gb", "gib", "tb", "mhz", "ghz"}
)
MULTIPLICITY = re.compile(
    r"(spec\.|status\.|(n|nr|num|number|no|min|max|desired)_?(of_)?)?(replicas?|instances|copies|pods|nodes|vms)(_?count)?"
    r"|((instance|pod|node|vm)_?)?count|desired|quantity|qty|multiplicity"
)
ANNOTATION = re.compile(
    r"(notes?|comments?|remarks?|descriptions?|name|id|index|level_\d+|tags?|row|no\.?|#|unnamed:_\d+|__index_level_\d+__"
    r"|owner|contact|url|link|source|(last_)?(created|updated|modified)(_at|_by|_on)?)"
)
NEUTRAL_CELL = r"|0+([.,]0*)?|no|false|none|null|n/a|-"
CELL_PATTERNS = {"text": r".+", "flag": r"yes|y|true|x|1(\.0)?", "time": r".*\d.*"}
FALSE_CELL = r"no|n|false|0(\.0)?"
NUMERIC_CELL = r"\W*\d.*"


def describe_unused_columns(table: Table) -> list[str]:
    """Return the note that names the unused columns of `table`, if it has any."""
    headers = table.unused_columns
    if not headers:
        return []
    listed = ", ".join(map(repr, headers[:MAX_LISTED_COLUMNS]))
    if len(headers) > MAX_LISTED_COLUMNS:
        listed += f" and {len(headers) - MAX_LISTED_COLUMNS:,} more"
    subject = f"the column {listed} is" if len(headers) == 1 else f"the columns {listed} are"
    return [f"{table.source_name}: {subject} not used."]


def check_unused_columns(
    table: Table, name: str, columns: Sequence[Column], significant_columns: Mapping[str, str]
) -> Iterator[Fault]:
    """Yield a fault for each unused column of one table that could change the answer.

    `significant_columns` maps regular expressions for normalized headers to remedies, in which `{column}` is replaced.
    """
    # The other columns of a time series are other measurements, such as an error count or a replica count.
    is_time_series = "time" in table
    absent = [] if is_time_series else [column for column in columns if column.name not in table]
    rules = {
        header: rule
        for header in table.unused_columns
        if (rule := _match_rule(header, name, absent, significant_columns, is_time_series))
    }
    for header, cells in table.read_unused_columns(list(rules)).items():
        cell_pattern, cause, remedy = rules[str(header)]
        values = _get_distinct_values(cells)
        is_significant = (values != "").sum() > 1 if cell_pattern is None else values.str.fullmatch(cell_pattern).any()
        if is_significant:
            yield _build_fault(table.source_name, str(header), cause, remedy, f"{name}.{header}")


def check_shared_columns(tables: Mapping[str, Table]) -> Iterator[Fault]:
    """Yield a fault for each unused column that several tables have, such as a resource or a constraint."""
    occurrences: dict[str, dict[str, str]] = defaultdict(dict)
    for name, table in tables.items():
        for header in table.unused_columns:
            occurrences[normalize_header(header)][name] = header
    shared = [headers for key, headers in occurrences.items() if len(headers) > 1 and not ANNOTATION.fullmatch(key)]
    if not shared:
        return
    cells = {
        name: table.read_unused_columns([headers[name] for headers in shared if name in headers])
        for name, table in tables.items()
    }
    for headers in shared[:MAX_LISTED_COLUMNS]:
        values = [_get_distinct_values(cells[name][header]) for name, header in headers.items()]
        distinct = pd.concat(values).drop_duplicates()
        is_constant_label = len(distinct) == 1 and not distinct.str.fullmatch(NUMERIC_CELL).any()
        if not is_constant_label and sum(not column.str.fullmatch(NEUTRAL_CELL).all() for column in values) > 1:
            first, *others = headers
            cause = f"{' and '.join(tables[name].source_name for name in others)} has it too"
            remedy = (
                "If it is a resource of a placement scenario, add it to resources."
                if "vm_types" in headers and "requests" in headers
                else ""
            )
            yield _build_fault(tables[first].source_name, headers[first], cause, remedy, headers[first])


def _get_distinct_values(cells: pd.Series) -> pd.Series:
    """Return the distinct cells in lower case, as Python strings, whose regular expressions have lookahead."""
    return cells.drop_duplicates().str.lower().drop_duplicates().astype(object)


def _build_fault(source: str, header: str, cause: str, remedy: str, ignore_entry: str) -> Fault:
    setting = f"ignore_columns = [{json.dumps(ignore_entry, ensure_ascii=False)}]"
    return Fault(
        f"the column {header!r} is not used, but {cause}.",
        source,
        column=header,
        key="ignore_columns",
        remedy=f"{remedy} To plan without it, set {setting} at the top of the scenario.".lstrip(),
    )


def _match_rule(
    header: str, name: str, absent: Sequence[Column], significant_columns: Mapping[str, str], is_time_series: bool
) -> tuple[str | None, str, str] | None:
    """Return the cell pattern that makes the column significant (None: any two values), the cause and the remedy."""
    normalized = normalize_header(header)
    for column in absent:
        if _is_near_miss(header, column):
            remedy = f"If it is, set [columns.{name}] {column.name} = {json.dumps(header, ensure_ascii=False)}."
            cell_pattern = FALSE_CELL if column.is_true_by_default else CELL_PATTERNS.get(column.kind, NUMERIC_CELL)
            return cell_pattern, f"it may be the column {column.name!r}", remedy
    for pattern, remedy in significant_columns.items():
        if re.fullmatch(pattern, normalized):
            return rf"(?!({NEUTRAL_CELL})$).+", "it can change the cost", remedy.replace("{column}", header)
    if MULTIPLICITY.fullmatch(normalized) and not is_time_series:
        return r"(?!1([.,]0*)?$)\d.*", "it may say how many there are of each row", "Write one row for each."
    if normalized == "currency":
        return None, "it names several currencies", "Convert all amounts to one currency."
    return None


def _is_near_miss(header: str, column: Column) -> bool:
    if any(re.fullmatch(pattern, normalize_header(header)) for pattern in column.synonyms):
        return True
    joined_header = re.sub(r"[\W_]", "", header.casefold())
    joined_name = column.name.replace("_", "")
    if joined_header.startswith(joined_name) and joined_header.removeprefix(joined_name) in QUALIFIERS:  # startdate
        return True
    if _is_typo(joined_header, joined_name):
        return True
    actual_stems = _extract_stems(header)
    expected_stems = _extract_stems(column.name)
    if not actual_stems or not expected_stems:  # a name that consists of qualifiers, such as max or ghz
        return False
    if column.kind == "time" and set(expected_stems) <= set(actual_stems):  # contract_start
        return True
    return sorted(actual_stems) == sorted(expected_stems) or _is_typo("".join(actual_stems), "".join(expected_stems))


def split_header_words(header: str) -> list[str]:
    """Split a header at punctuation and camel-case boundaries, and return its words in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", header).casefold())


def _extract_stems(header: str) -> list[str]:
    """Return the stems of the words of `header`, without qualifiers."""
    words = split_header_words(header)
    stems = [re.sub(r"(?<=\w{2})(?<!s)s$|(?<=\w{3})(ed|ing)$", "", word) for word in words]
    return [stem for stem in stems if stem not in QUALIFIERS]


def _is_typo(actual: str, expected: str) -> bool:
    """Return whether the words differ by one inserted, deleted, replaced or transposed letter."""
    if abs(len(actual) - len(expected)) > 1:
        return False
    if sorted(actual) == sorted(expected):
        return sum(first != second for first, second in zip(actual, expected, strict=True)) <= 2
    if len(expected) < MIN_TYPO_LENGTH or len(set(actual) ^ set(expected)) > 2:
        return False
    edits = (opcode for opcode in SequenceMatcher(None, actual, expected).get_opcodes() if opcode[0] != "equal")
    return sum(max(stop - start, other_stop - other_start) for _, start, stop, other_start, other_stop in edits) == 1
