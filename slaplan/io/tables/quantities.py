"""Parses sizes with units, such as 500m, 512Mi and 16 GB, to the unit that plain numbers have beside them."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from slaplan.core.arrays import Floats
from slaplan.core.settings import normalize_header

CPU_HEADER = r"(.*_)?(v?cpus?|(milli)?cores?|millicpu)(_.*)?"
MEMORY_HEADER = r"(.*_)?(memory|mem|ram)(_.*|[mg]i?b)?"
DISK_HEADER = r"(.*_)?(disk|storage)(_.*|[mgt]i?b)?"

_QUANTITY = re.compile(r"(?P<number>\+?(?:\d+[.,]?\d*|[.,]\d+))\s*(?P<suffix>[A-Za-z]+)")
_BYTE_SUFFIX = r"(?i)(?P<prefix>[KMGTP])(?:i|i?B)"
_CORE_SUFFIXES = {"m": "m", "u": "u", "n": "n", "millicores": "m", "core": "", "cores": "", "vcpu": "", "vcpus": ""}
_BYTE_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


class PlainUnit(NamedTuple):
    """The unit of a column's plain numbers. Its `size` is in cores or in bytes."""

    name: str
    size: float
    is_bytes: bool


def get_plain_unit(header: str) -> PlainUnit:
    """Return the unit that `header` states, or else cores for a CPU and GiB for any other resource."""
    name = normalize_header(header)
    if re.fullmatch(CPU_HEADER, name):
        is_milli = re.search(r"milli|_m$", name)
        return PlainUnit("millicores", 1e-3, False) if is_milli else PlainUnit("cores", 1.0, False)
    unit = "bytes" if name.endswith("bytes") else "GiB"
    if match := re.search(r"(?:_|memory|mem|ram|disk|storage)([kmgt])(?:i|i?b)$", name):
        unit = f"{match[1].upper()}iB"
    return PlainUnit(unit, _BYTE_UNITS[unit], True)


def parse_size(text: str, header: str, decimal_mark: str = ".") -> float:
    """Return a size with a unit in the plain unit of `header`, or NaN if the unit does not suit that resource.

    MB and GB are binary, as in the providers' price lists. M and G are decimal, as in Kubernetes.
    """
    match = _QUANTITY.fullmatch(text.strip())
    if not match or re.search(r"[.,]", match["number"].replace(decimal_mark, "")):
        return math.nan
    unit = get_plain_unit(header)
    suffix: str | None = match["suffix"]
    if not unit.is_bytes:
        suffix = None if suffix == "M" else _CORE_SUFFIXES.get(match["suffix"].lower())
    elif re.fullmatch(r"(.*[/_])?(gpus?|pods)", normalize_header(header)):
        suffix = None
    elif byte_match := re.fullmatch(_BYTE_SUFFIX, match["suffix"]):
        suffix = f"{byte_match['prefix'].upper()}i"
    elif suffix not in list("kMGTP") or not re.fullmatch(f"{MEMORY_HEADER}|{DISK_HEADER}", normalize_header(header)):
        suffix = None
    if suffix is None:
        return math.nan
    from kubernetes.utils.quantity import parse_quantity  # The package takes half a second to import.

    with suppress(ValueError, ArithmeticError):
        amount = parse_quantity(match["number"].replace(decimal_mark, ".") + suffix)
        return float(amount * 1000) if unit.size < 1 else float(amount) / unit.size
    return math.nan


def parse_sizes(text: pa.Array, header: str, decimal_mark: str) -> Floats:
    """Apply `parse_size` to each distinct cell of `text`, which has no null."""
    encoded = text.dictionary_encode()
    sizes = np.array([parse_size(cell, header, decimal_mark) for cell in encoded.dictionary.to_pylist()])
    return sizes[encoded.indices.to_numpy()]
