"""Adds the table `commitments` to a compiled instance."""

from dataclasses import replace

import numpy as np

from slaplan.io.tables import Table
from slaplan.problems.commitments.reader import build_commitments
from slaplan.problems.commitments.terms import SPOT_NAME
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.readers.catalogue import FilteredCatalogue


def add_commitments(instance: Instance, table: Table | None, catalogue: FilteredCatalogue | None) -> Instance:
    """Return `instance` with the commitments of `table`, whose patterns may name any type of the catalogue."""
    if table is None or not len(table):
        return instance
    types = instance.source.types
    is_spot = np.ones(len(types), dtype=bool) if catalogue and catalogue.keys.prices == "spot" else types.is_spot
    horizon_hours = (instance.last_instant - instance.first_instant) * instance.clock.hours_per_tick
    catalogue_names = catalogue.types.index.tolist() if catalogue else []
    type_names = types.type_name.tolist()
    is_default = np.array([not SPOT_NAME.search(name) for name in type_names])
    commitments = build_commitments(table, type_names, is_spot, horizon_hours, catalogue_names, is_default)
    return replace(instance, commitments=commitments)
