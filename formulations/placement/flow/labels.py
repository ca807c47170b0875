"""The labels of the flow network's arcs, which state each arc's cost and its effect on the master constraints."""

from dataclasses import dataclass
from typing import NamedTuple

from slaplan.core.arrays import Floats, Ints


class Label(NamedTuple):
    """The effect of one arc. A field that does not apply is -1."""

    cost: float = 0.0  # without the VM's running cost
    segment_class: int = -1  # the class of identical segments of which the arc assigns one
    copy_index: int = 0  # which of the class's copies it assigns, since one path can assign several
    moves: int = 0
    violations: int = 0
    type: int = -1  # of the VM that the arc starts or stops
    start_instant: int = -1
    stop_instant: int = -1
    initial_vm: int = -1  # the VM of the initial fleet that the arc retains
    lead_seconds: float = 0.0  # by which the launch precedes `start_instant`


@dataclass(frozen=True)
class LabelArrays:
    """The fields of `Label` as (labels,) arrays."""

    cost: Floats
    segment_class: Ints
    copy_index: Ints
    moves: Ints
    violations: Ints
    type: Ints
    start_instant: Ints
    stop_instant: Ints
    initial_vm: Ints
    lead_seconds: Floats
