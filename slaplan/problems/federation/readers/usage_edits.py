"""What-if edits to `usage`. They apply to the arrays, so tables, traces and generated usage behave alike."""

from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import TableSettings
from slaplan.io.tables import Column, Table, apply_edits
from slaplan.problems.federation.readers.columns import RESOURCE_COLUMNS
from slaplan.problems.federation.usage import MAX_AMOUNT, MILLI, Usage

DEMAND_COLUMN = "demand"  # an edit to it scales both resources
EDITABLE_COLUMNS = (Column("vm", "text"), *map(Column, (*RESOURCE_COLUMNS, DEMAND_COLUMN)))
IDENTITY_CHANGE = (1, 1, 0, 0)


def has_edits(settings: TableSettings, table_name: str) -> bool:
    """Return whether any edit addresses the table."""
    return any(key.partition(".")[0] == table_name for key in settings.edits)


def compute_usage_changes(names: pd.Index, settings: TableSettings) -> pd.DataFrame:
    """Reduce the edits to an affine change for each affected VM, indexed by name.

    The four columns are the factors on CPU and RAM, and then the offsets in GHz and GB.
    """
    if not has_edits(settings, "usage"):
        return pd.DataFrame(np.empty((0, len(IDENTITY_CHANGE))), names[:0])

    def edit_constant_table(value: float) -> pd.DataFrame:
        frame = pd.DataFrame(value, pd.RangeIndex(1, len(names) + 1), [*RESOURCE_COLUMNS, DEMAND_COLUMN])
        frame.insert(0, "vm", names)
        return apply_edits(Table("usage", frame), "usage", EDITABLE_COLUMNS, settings).frame

    # Every edit is affine, so its results for 0 and 1 determine it.
    edited_zeros = edit_constant_table(0.0)
    edited_ones = edit_constant_table(1.0)
    if edited_zeros[DEMAND_COLUMN].any():
        key = f"usage.{DEMAND_COLUMN}"
        raise InputError(Fault(f"{key} takes a factor or a percentage.", key=key, remedy="Write it as x1.3 or +30%."))
    check_names_unchanged(edited_ones, names, "usage")
    factors = (edited_ones[RESOURCE_COLUMNS] - edited_zeros[RESOURCE_COLUMNS]).to_numpy()
    offsets = edited_zeros[RESOURCE_COLUMNS].to_numpy()
    changes = pd.DataFrame(np.hstack([factors, offsets]) * edited_ones[[DEMAND_COLUMN]].to_numpy(), names)
    return changes.loc[(changes.to_numpy() != IDENTITY_CHANGE).any(axis=1)]


def check_names_unchanged(frame: pd.DataFrame, names: pd.Index, table_name: str) -> None:
    """Raise `InputError` if an edit has changed the column `vm` of `frame`."""
    if not names.equals(pd.Index(frame["vm"])):
        key = f"{table_name}.vm"
        raise InputError(Fault("an edit cannot rename a VM.", key, key=key, remedy="Rename it in the tables."))


def apply_usage_changes(usage: Usage, changes: pd.DataFrame) -> Usage:
    """Apply those rows of `changes` that name a VM of `usage`."""
    vms = usage.names.get_indexer(changes.index)
    is_present = vms >= 0
    if not is_present.any():
        return usage
    use = usage.use.copy()
    coefficients = changes.to_numpy()[is_present].reshape(-1, 2, 2, 1)
    for vm, (factor, offset) in zip(vms[is_present].tolist(), coefficients, strict=True):
        amounts = np.rint(use[vm] * factor + np.where(usage.live[vm], offset * MILLI, 0))
        if amounts.max() > MAX_AMOUNT:
            message = f"the edits make {usage.names[vm]!r} use over two million GHz or GB."
            raise InputError(Fault(message, "usage", remedy="Lower them."))
        use[vm] = amounts
    return replace(usage, use=use)
