"""Splits JSON and YAML files into Kubernetes objects. No error message quotes a file, which may hold secrets."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import yaml

from slaplan.core.errors import Fault, InputError
from slaplan.problems.placement.kubernetes.objects import ApiObject, ObjectReference

ObjectT = TypeVar("ObjectT")

DUMP_REMEDY = "Write the dump again: kubectl get nodes,pods -A -o json > cluster.json"
GZIP_SIGNATURE = b"\x1f\x8b"
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[\]{])')
_WHITESPACE = re.compile(r"[\s\ufeff]*")


class _Header(ApiObject):
    kind: str = ""
    metadata: ObjectReference = msgspec.field(default_factory=ObjectReference)


class _JsonDocument(ApiObject):
    kind: str = ""
    items: list[msgspec.Raw] | None = None


class _Sections(ApiObject):
    spec: dict[str, object] = msgspec.field(default_factory=dict)
    status: dict[str, object] = msgspec.field(default_factory=dict)


@dataclass(frozen=True, slots=True, repr=False)
class DumpItem:
    """One object of a dump. `content` is undecoded JSON, or the dictionaries and lists of a parsed document."""

    content: object
    source_name: str
    position: int  # in the file, from 1
    default_kind: str  # Pod in a PodList, and so on

    def decode_as(self, object_type: type[ObjectT]) -> ObjectT:
        """Return the fields that `object_type` declares, or raise `ValueError` with the path of an invalid one."""
        content = self.content
        try:
            if isinstance(content, msgspec.Raw):
                with suppress(msgspec.ValidationError):  # Some clients write null for an absent field.
                    return msgspec.json.decode(content, type=object_type)
                content = msgspec.json.decode(content)
            return msgspec.convert(_remove_nulls(content), object_type)
        except UnicodeError:
            raise ValueError("its text is not valid Unicode") from None
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def read_kind(self) -> str:
        """Return the object's kind, which an item without `kind` gets from its list or from its fields."""
        if kind := self.decode_as(_Header).kind or self.default_kind:
            return kind
        sections = self.decode_as(_Sections)
        if "containers" in sections.spec:
            return "Pod"
        if "allocatable" in sections.status or "capacity" in sections.status:
            return "Node"
        raise ValueError("it has no kind, no spec.containers and no status.allocatable")

    def build_fault(self, kind: str, cause: str) -> Fault:
        """Return a fault that names the object, or gives its position if it has no name."""
        subject = f"item {self.position:,}"
        with suppress(ValueError):
            metadata = self.decode_as(_Header).metadata
            if metadata.name:
                name = f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
                subject = f"{kind.lower() or 'object'} {name!r}"
        return Fault(f"{subject} is malformed: {cause}.", self.source_name, remedy=DUMP_REMEDY)


def iterate_items(path: Path) -> Iterator[DumpItem]:
    """Yield the objects of a JSON or YAML file, which may be compressed and may hold several documents."""
    content = _read_utf8(path)
    try:
        items = _split_json(content) if _JSON_START.match(content) else _split_yaml(content)
        for position, (item, default_kind) in enumerate(items, start=1):
            yield DumpItem(item, str(path), position, default_kind)
        return
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON at line {error.lineno:,}, column {error.colno:,}; it may be truncated."
    except yaml.MarkedYAMLError as error:
        cause = f"this is not valid YAML at line {error.problem_mark.line + 1 if error.problem_mark else 1:,}."
    except (yaml.YAMLError, ValueError, RecursionError):
        cause = "this is not the JSON or YAML of Kubernetes objects."
    raise InputError(Fault(cause, str(path), remedy=DUMP_REMEDY))


def _read_utf8(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        if content.startswith(GZIP_SIGNATURE):
            content = gzip.decompress(content)
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return content.decode("utf-16").encode()
        return content.removeprefix(codecs.BOM_UTF8)
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError):
        fault = Fault("the file is truncated or corrupt.", str(path), remedy=DUMP_REMEDY)
    except OSError as error:
        fault = Fault(f"cannot read the file ({error.strerror}).", str(path), remedy="Give the path of a dump.")
    raise InputError(fault)


def _split_json(content: bytes) -> Iterator[tuple[object, str]]:
    """Yield each item and its list's kind. The items of a single list stay undecoded, which saves time and memory."""
    document = _JsonDocument()
    with suppress(msgspec.DecodeError):
        document = msgspec.json.decode(content, type=_JsonDocument)
    if document.items is not None:
        yield from ((item, document.kind.removesuffix("List")) for item in document.items)
        return
    text = content.decode()
    offset = 0
    while (whitespace := _WHITESPACE.match(text, offset)) and whitespace.end() < len(text):
        value, offset = json.JSONDecoder().raw_decode(text, whitespace.end())
        yield from _flatten_lists(value, "")


def _split_yaml(content: bytes) -> Iterator[tuple[object, str]]:
    for document in yaml.load_all(content, yaml.CSafeLoader):
        if isinstance(document, dict | list):
            yield from _flatten_lists(document, "")
        elif document is not None:
            raise ValueError("a document is a scalar")


def _flatten_lists(value: object, default_kind: str) -> Iterator[tuple[object, str]]:
    if isinstance(value, dict) and isinstance(value.get("items", False), list | None):
        default_kind = str(value.get("kind") or "").removesuffix("List")
        value = value["items"] or []
    if isinstance(value, list):
        for item in value:
            yield from _flatten_lists(item, default_kind)
    else:
        yield value, default_kind


def _remove_nulls(value: object, visited: dict[int, object] | None = None) -> object:
    """Return `value` without the keys whose value is null. `visited` keeps YAML's aliases from being expanded."""
    visited = {} if visited is None else visited
    if not isinstance(value, dict | list):
        return value
    if id(value) not in visited:
        if isinstance(value, dict):
            visited[id(value)] = {key: _remove_nulls(item, visited) for key, item in value.items() if item is not None}
        else:
            visited[id(value)] = [_remove_nulls(item, visited) for item in value]
    return visited[id(value)]
