"""Reads the text formats of two public benchmark collections as arguments of `Placement`."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import SettingsModel
from slaplan.core.types import SettingValues
from slaplan.io.tables import Column, FaultCollector, Table, read_table
from slaplan.io.tables.cells import read_text
from slaplan.problems.placement.readers.scenario import check_request_count

Objective = Literal["fire-ups", "busy-time"]
BPPLIB_HEADER_LINES = 2
TBPP_HEADER_LINES = 1


class PublicInstance(SettingsModel):
    """The keys of `[instance]`, which names a benchmark file in place of a scenario's tables."""

    format: Literal["bpplib", "tbpp"]
    file: Path
    objective: Objective = "fire-ups"

    def build_arguments(self, directory: Path) -> SettingValues:
        """Read the file, whose path is relative to `directory`, and return the arguments of `Placement`."""
        path = directory / self.file
        if self.format == "tbpp":
            return _read_tbpp(path, self.objective)
        if "objective" in self.model_fields_set:
            message = f"instance.objective is {self.objective!r}, but the cost of a bpplib instance is its bins."
            raise InputError(Fault(message, str(path), key="instance.objective", remedy="Remove instance.objective."))
        return _read_bpplib(path)


def _read_bpplib(path: Path) -> SettingValues:
    """Read the item count, the capacity, and one size on each line. The cost is the number of bins."""
    lines = _read_lines(path, ["size"], BPPLIB_HEADER_LINES)
    items = lines.iloc[BPPLIB_HEADER_LINES:]
    requests = items.assign(tenant=np.arange(len(items)).astype(str), start=0, end=1)
    return _build_arguments(requests, capacity=lines["size"].iloc[1], costs={"price": 1})


def _read_tbpp(path: Path, objective: Objective) -> SettingValues:
    """Read `items capacity 0 0`, and lines of `id start end size`.

    The cost is the number of servers plus the number of fire-ups, or the total time for which servers are busy.
    """
    lines = _read_lines(path, ["tenant", "start", "end", "size"], TBPP_HEADER_LINES)
    items = lines.iloc[TBPP_HEADER_LINES:]
    requests = items.assign(tenant=items["tenant"].map("{:.0f}".format))
    faults = FaultCollector()
    faults.add_rows(  # Two rows of one tenant would be read as a resize.
        Table(str(path), requests),
        requests["tenant"].duplicated(),
        lambda row: f"an earlier row has the id {requests['tenant'].iloc[row]} too.",
        remedy="Renumber it.",
    )
    faults.raise_if_any()
    costs = {"price": 0, "launch_fee": 1, "peak_fee": 1} if objective == "fire-ups" else {"price": 1}
    arguments = _build_arguments(requests, capacity=lines["start"].iloc[0], costs=costs)
    return arguments | {"rules": {"idle": False}, "skip_zero_length": True}


def _read_lines(path: Path, column_names: list[str], header_line_count: int) -> pd.DataFrame:
    """Return the numbers of the non-empty lines, after checking that the first one is the item count."""
    lines = read_text(path, "utf-8").splitlines()
    check_request_count(len(lines) - lines.count("") - header_line_count, str(path))
    cells = pd.Series(lines, dtype="str").str.split(expand=True).dropna(how="all")
    cells.index += 1
    if cells.shape[1] != len(column_names):
        wrong_rows = cells.index[cells.notna().sum(axis=1) != len(column_names)]
        message = f"this format has {len(column_names)} number(s) a line."
        raise InputError(Fault(message, str(path), next(iter(wrong_rows), None), remedy="Check the file's format."))
    columns = [Column(name, "whole" if name == "tenant" else "number") for name in column_names]
    frame = read_table(cells.set_axis(column_names, axis="columns"), columns, str(path)).frame
    stated_count = frame[column_names[0]].iloc[0]
    item_count = len(frame) - header_line_count
    if stated_count != item_count:
        message = f"it announces {stated_count:.0f} items, but {max(item_count, 0)} follow."
        raise InputError(Fault(message, str(path), frame.index[0], remedy="Complete the file, or correct the number."))
    return frame


def _build_arguments(requests: pd.DataFrame, capacity: float, costs: dict[str, int]) -> SettingValues:
    vm_types = pd.DataFrame([{"type": "server", "size": capacity, **costs}])
    return {"requests": requests, "vm_types": vm_types, "resources": ["size"]}
