"""Validation of scenario keys and method options, with error messages for users."""

import inspect
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self, TypeVar, get_args, overload
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.literals import apply_relative_change, parse_factor, parse_percentage
from slaplan.core.types import SettingValues

MAX_MAGNITUDE = 1e30  # products of such numbers stay finite


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"it is {str(value).lower()}, but should be a number.")
    return value


REJECT_BOOLEAN = BeforeValidator(_reject_boolean)
NonNegative = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE), REJECT_BOOLEAN]
Count = Annotated[int, Field(ge=0), REJECT_BOOLEAN]
Share = Annotated[float, Field(ge=0, le=1), REJECT_BOOLEAN]

_SHARE_LIMITS = (*Field(le=1).metadata, *Field(lt=1).metadata)

Model = TypeVar("Model", bound=BaseModel)


class SettingsModel(BaseModel):
    """A table of a scenario file: immutable, with finite numbers and no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _resolve_number(cls, value: object, info: ValidationInfo) -> object:
        """Read `20%` as a share and `none` as no value, and apply a factor or an increment to a key's default."""
        if not isinstance(value, str) or info.field_name is None:
            return value
        field = cls.model_fields[info.field_name]
        constraints = list(_walk_annotation(field))
        if value == "none" and field.default is None and str not in constraints:
            return None
        if str in constraints or not (float in constraints or int in constraints):
            return value
        if (share := parse_percentage(value)) is not None:
            if not any(constraint in _SHARE_LIMITS for constraint in constraints):
                raise ValueError(f"it is {value!r}, but is not a share. Write a number, or +{value} for an increase.")
            return share
        if apply_relative_change(0, value) is None:
            return value
        if type(field.default) not in (int, float) or (field.default == 0 and parse_factor(value) is not None):
            raise ValueError(f"it is {value!r}, but the scenario states no number to change. Write an unsigned value.")
        return apply_relative_change(field.default, value)


def _walk_annotation(annotation: object) -> Iterator[object]:
    """Yield the types and constraints within a field or an annotation."""
    yield annotation
    parts = (annotation.annotation, *annotation.metadata) if isinstance(annotation, FieldInfo) else get_args(annotation)
    for part in parts:
        yield from _walk_annotation(part)


class Format(SettingsModel):
    """The section `[format]`, which states how to parse the files of tables."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'"] | None = None
    dates: str | None = None  # a strptime pattern
    check_totals: bool = True  # whether a row that is the sum of other rows is an error
    _time_zone: str | None = PrivateAttr(None)

    @field_validator("thousands")
    @classmethod
    def _check_thousands(cls, thousands: str | None, info: ValidationInfo) -> str | None:
        if thousands is not None and thousands == info.data.get("decimal"):
            raise ValueError(f"it is {thousands!r}, and so is format.decimal. Remove the one that does not apply.")
        return thousands

    @property
    def time_zone(self) -> str | None:
        """The scenario's top-level `time_zone`, which applies wherever its format does."""
        return self._time_zone

    def with_time_zone(self, time_zone: str | None) -> Self:
        """Return a copy that reads timestamps without an offset as local times in `time_zone`."""
        copy = self.model_copy()
        copy._time_zone = time_zone
        return copy


def normalize_header(header: object) -> str:
    """Return a column header without the letter case and spacing in which files differ."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", str(header)).strip().removeprefix("'").casefold())


def _validate_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        hint = _suggest_close_match(name, sorted(available_timezones()))
        raise ValueError(f"{name!r} is not an IANA time zone name such as 'Europe/Berlin' or 'UTC'.{hint}") from None
    return name


def iterate_leaves(values: Mapping[str, object]) -> Iterator[tuple[list[str], object]]:
    """Yield the key path and value of each leaf of nested dicts."""
    for key, value in values.items():
        children = iterate_leaves(value) if isinstance(value, dict) and value else [([], value)]
        yield from (([str(key), *keys], leaf) for keys, leaf in children)


@overload
def flatten_keys(values: Mapping[str, object]) -> SettingValues: ...
@overload
def flatten_keys(values: object) -> object: ...
def flatten_keys(values: object) -> object:
    """Flatten nested dicts to dotted keys, which reverses how TOML parses an unquoted key with dots."""
    return {".".join(keys): value for keys, value in iterate_leaves(values)} if isinstance(values, Mapping) else values


class TableSettings(SettingsModel):
    """The keys of every scenario that reads tables."""

    columns: dict[str, dict[str, str]] = Field(default_factory=dict)  # table -> standard name -> header
    format: Format = Format()
    # "table.column" or "table.row.column" -> a value or a factor
    edits: Annotated[SettingValues, BeforeValidator(flatten_keys)] = Field(default_factory=dict)
    ignore_columns: tuple[str, ...] = ()  # "column" or "table.column"; either may be a glob pattern
    time_zone: Annotated[str, AfterValidator(_validate_time_zone)] | None = None  # of timestamps without an offset
    check_time_unit: bool = True  # whether numeric times that look like dates in another unit are an error

    def model_post_init(self, context: object, /) -> None:
        """Pass `time_zone` on to `format`, which the table readers receive."""
        if self.time_zone != self.format.time_zone:
            self.__dict__["format"] = self.format.with_time_zone(self.time_zone)

    def is_column_ignored(self, table: str, header: str) -> bool:
        """Return whether `ignore_columns` matches the column `header` of `table`."""
        column = normalize_header(header)
        return any(
            name == pattern or fnmatchcase(name, pattern)
            for pattern in map(normalize_header, self.ignore_columns)
            for name in (column, f"{table}.{column}")
        )

    def without_table(self, table: str) -> Self:
        """Return a copy without the `columns` and `edits` of `table`, which has a reader of its own."""
        columns = {name: renamed for name, renamed in self.columns.items() if name != table}
        edits = {key: value for key, value in self.edits.items() if key.partition(".")[0] != table}
        return self.model_copy(update={"columns": columns, "edits": edits})

    def dump_for_replace(self, changes: Mapping[str, object]) -> SettingValues:
        """Return the stated values for `Problem.replace`, which reuses the tables that are not in `changes`.

        A table that was read has its edits and the standard column names, so `[columns]` is kept only for a new table.
        """
        columns = {
            table: {
                name: header for name, header in renamed.items() if name not in getattr(changes[table], "columns", ())
            }
            for table, renamed in self.columns.items()
            if changes.get(table) is not None
        }
        return self.model_dump(exclude_unset=True, exclude={"edits"}) | {"columns": columns}


def build_options_model(function: Callable[..., object]) -> type[SettingsModel]:
    """Return a model whose fields are the keyword-only parameters of `function`, so that annotations validate them.

    A parameter whose type is a dataclass is a group that several functions share: each field is an option.
    """
    return create_model("Options", __base__=SettingsModel, **_list_option_fields(function))


def _list_option_fields(function: Callable[..., object], is_group: bool = False) -> SettingValues:
    fields: SettingValues = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if is_option_group(parameter):
            fields |= _list_option_fields(parameter.annotation, is_group=True)
        elif is_group or parameter.kind is parameter.KEYWORD_ONLY:
            fields[name] = parameter.annotation, ... if parameter.default is parameter.empty else parameter.default
    return fields


def is_option_group(parameter: inspect.Parameter) -> bool:
    """Return whether `parameter` is keyword-only and its type is a dataclass, each of whose fields is an option."""
    return parameter.kind is parameter.KEYWORD_ONLY and is_dataclass(parameter.annotation)


class SettingsError(InputError):
    """Errors in the keys or values of a scenario section."""

    keys: list[list[str]]  # the path of each error, through nested tables and list indices


def validate_settings(
    model: type[Model],
    values: Mapping[str, object],
    source_name: str,
    prefix: str = "",
    extra_known_keys: Iterable[str] = (),
) -> Model:
    """Return `values` as an instance of `model`, or raise an `InputError` with every error.

    `prefix` is the dotted key of the section. `extra_known_keys` are also suggested for a misspelled key.
    """
    try:
        return model.model_validate(values)
    except ValidationError as validation_error:
        errors = validation_error.errors()
    faults = []
    for details in errors:
        key = prefix + ".".join(map(str, details["loc"]))
        message, remedy = _describe_error(model, details, key, extra_known_keys)
        faults.append(Fault(message, source_name, key=key, remedy=remedy))
    error = SettingsError(*faults)
    error.keys = [[*prefix.split(".")[:-1], *map(str, details["loc"])] for details in errors]
    raise error


def _describe_error(
    model: type[BaseModel], details: ErrorDetails, key: str, extra_known_keys: Iterable[str]
) -> tuple[str, str]:
    """Return the message and the remedy for one of pydantic's errors."""
    value = details["input"]
    match details["type"]:
        case "extra_forbidden":
            *parents, name = details["loc"]
            known_keys = [*_list_keys(model, parents), *(() if parents else extra_known_keys)]
            return f"unknown key {key!r}.", suggest_name(str(name), known_keys)
        case "missing":
            return f"the key {key!r} is missing.", "Add it."
        case "tuple_type":
            return f"{key} is {value!r}.", f"It should be a list, as in [{value!r}]."
        case "literal_error" if isinstance(value, str):
            allowed = details["ctx"]["expected"]
            suggestion = _suggest_close_match(value, re.findall(r"'([^']*)'", allowed))
            return f"{key} is {value!r}.", f"It should be {allowed}.{suggestion}"
        case "model_type" | "dict_type":
            return f"{key or 'a section'} is {value!r}.", "It should be a table of keys."
        case "value_error":
            return f"{key}: {details['ctx']['error']}".removeprefix(": "), ""
    return f"{key} is {value!r}.", f"{details['msg'].replace('Input', 'It', 1)}."


def _suggest_close_match(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" if one of `known` is close to `word`, or else an empty string."""
    suggestion = suggest_name(word, known)
    return f" {suggestion}" if suggestion.endswith("?") else ""


def _list_keys(model: type[BaseModel], path: Iterable[str | int]) -> list[str]:
    """Return the valid keys of the section at `path` within `model`."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    names = [key for key in path if isinstance(key, str)]  # without list indices
    if not names:
        return list(fields)
    annotation = fields[names[0]].annotation if names[0] in fields else None
    for candidate in (annotation, *get_args(annotation)):
        if isinstance(candidate, type) and issubclass(candidate, BaseModel):
            return _list_keys(candidate, names[1:])
    return []
