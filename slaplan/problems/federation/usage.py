"""The CPU and RAM use of VMs, as arrays of VMs by ticks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import BLOCK_SIZE, Bools, Ints
from slaplan.core.errors import Fault, InputError

# Indices on the resource axis.
CPU = 0
RAM = 1
# Use and capacity are integer thousandths of a GHz or GB. Sums are then exact in any order, so the simulation
# and the evaluator always agree on whether a host exceeds a threshold.
MILLI = 1000
MAX_AMOUNT = 2**31 - 1  # thousandths
MAX_CELLS = 200_000_000  # VMs times ticks, and hosts times ticks
MAX_TICKS = 5_000_000


def to_milli(amounts: ArrayLike) -> Ints:
    """Convert GHz or GB to integer thousandths."""
    return np.rint(np.multiply(amounts, MILLI)).astype(np.int64)


def check_array_size(row_count: int, tick_count: float, source: str, row_noun: str = "VMs") -> None:
    """Raise `InputError` if an array of `row_count` by `tick_count` exceeds the size limits."""
    if row_count * tick_count > MAX_CELLS or tick_count > MAX_TICKS:
        message = (
            f"{row_count:,} {row_noun} by {tick_count:,.0f} ticks exceeds the limit of {MAX_CELLS:,} cells "
            f"or {MAX_TICKS:,} ticks."
        )
        remedy = "Look for a stray timestamp, check time_unit, raise tick_seconds, or split the period."
        raise InputError(Fault(message, source, remedy=remedy))


@dataclass(frozen=True, eq=False, repr=False)
class Usage:
    """The use of each VM in each tick. Build one with `Usage.of` or `read_trace`.

    Attributes
    ----------
    names : pandas.Index
        The names of the VMs.
    use : ndarray
        Thousandths of a GHz and of a GB, with shape (vms, 2, ticks). It is 0 where a VM is not live.
    live : ndarray
        Whether each VM runs in each tick, with shape (vms, ticks).
    size : ndarray
        The provisioned thousandths, with shape (vms, 2), or 0 if they are unknown.
    notes : tuple of str
        Messages about how the samples were read.
    tick_seconds : float or None
        The tick length to which the samples were resampled, or None for arrays from `Usage.of`.
    """

    names: pd.Index
    use: Ints
    live: Bools
    size: Ints
    notes: tuple[str, ...] = ()
    tick_seconds: float | None = None

    def __repr__(self) -> str:
        return f"<Usage: {len(self.names):,} VMs, {self.ticks:,} ticks>"

    @property
    def ticks(self) -> int:
        """The number of ticks."""
        return self.live.shape[1]

    @classmethod
    def of(cls, names: Sequence[str], cpu_ghz: ArrayLike, ram_gb: ArrayLike) -> "Usage":
        """Build the usage from arrays.

        Parameters
        ----------
        names : sequence of str
            A unique name for each VM.
        cpu_ghz, ram_gb : array_like
            The use with shape (vms, ticks). Both are NaN where a VM is not live.

        Returns
        -------
        Usage
            The use, rounded to thousandths.

        Raises
        ------
        InputError
            If a name is missing or repeated, the shapes differ, or a value is out of range.
        """
        try:
            cpu = np.asarray(cpu_ghz, float)
            ram = np.asarray(ram_gb, float)
            index = pd.Index(np.asarray(names, object), dtype="str")
        except (TypeError, ValueError) as error:
            remedy = "Give a list of names and two arrays of numbers."
            raise InputError(Fault(f"{error}.", "Usage", remedy=remedy)) from None
        if (is_invalid_name := index.duplicated() | index.isna()).any():
            message = f"the name {index[is_invalid_name][0]!r} is missing or repeated."
            raise InputError(Fault(message, "Usage", key="names", remedy="Give each VM a unique name."))
        if cpu.ndim != 2 or cpu.shape != ram.shape or len(index) != len(cpu) or not cpu.size:
            message = f"cpu_ghz has shape {cpu.shape} and ram_gb has shape {ram.shape}, for {len(index):,} names."
            raise InputError(
                Fault(message, "Usage", remedy="Give both a row for each name and a column for each tick.")
            )
        vm_count, tick_count = cpu.shape
        check_array_size(vm_count, tick_count, "Usage")
        live = ~np.isnan(cpu)
        is_invalid = np.isnan(ram) == live
        for amounts in (cpu, ram):
            is_invalid |= (amounts < 0) | (amounts > MAX_AMOUNT / MILLI)
        if is_invalid.any():
            vm, tick = np.argwhere(is_invalid)[0]
            message = f"{index[vm]!r} uses {cpu[vm, tick]} GHz and {ram[vm, tick]} GB at tick {tick}."
            raise InputError(Fault(message, "Usage", remedy="Give two amounts between 0 and two million, or two NaNs."))
        use = np.empty((vm_count, 2, tick_count), np.int32)
        block_rows = max(1, BLOCK_SIZE // tick_count)
        for first_row in range(0, vm_count, block_rows):
            rows = slice(first_row, first_row + block_rows)
            use[rows] = to_milli(np.nan_to_num(np.stack([cpu[rows], ram[rows]], axis=1)))
        return cls(index, use, live, np.zeros((vm_count, 2), np.int64))

    def select(self, vms: ArrayLike | slice = slice(None), ticks: slice = slice(None)) -> "Usage":
        """Select some VMs and ticks.

        Parameters
        ----------
        vms : array_like or slice
            The indices of the VMs.
        ticks : slice
            The range of ticks.

        Returns
        -------
        Usage
            The selection.
        """
        rows = vms if isinstance(vms, slice) else np.asarray(vms)
        use = np.ascontiguousarray(self.use[rows, :, ticks])
        return Usage(self.names[rows], use, self.live[rows, ticks], self.size[rows], self.notes, self.tick_seconds)

    def to_frame(self, tick_length: float = 300.0) -> pd.DataFrame:
        """Convert the arrays to a scenario's `usage` table.

        Parameters
        ----------
        tick_length : float
            The length of a tick in the unit of the `time` column.

        Returns
        -------
        DataFrame
            A row with `vm`, `time`, `cpu_ghz` and `ram_gb` for each tick in which a VM is live.
        """
        vm, tick = np.nonzero(self.live)
        cpu, ram = self.use[vm, :, tick].T / MILLI
        return pd.DataFrame({"vm": self.names[vm], "time": tick * tick_length, "cpu_ghz": cpu, "ram_gb": ram})


def concatenate_usage(parts: Sequence[Usage]) -> Usage:
    """Concatenate the VMs of all `parts`, truncated to the ticks of the shortest."""
    if len(parts) == 1:
        return parts[0]
    tick_count = min(part.ticks for part in parts)
    check_array_size(sum(len(part.names) for part in parts), tick_count, "traces")
    return Usage(
        parts[0].names.append([part.names for part in parts[1:]]),
        np.concatenate([part.use[:, :, :tick_count] for part in parts]),
        np.concatenate([part.live[:, :tick_count] for part in parts]),
        np.concatenate([part.size for part in parts]),
        tuple(note for part in parts for note in part.notes),
        parts[-1].tick_seconds,
    )
