"""A price history as it was read, and the selection of its series."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import normalize_header
from slaplan.io.series import CALENDAR_HEADER, find_label_columns, format_labels, match_labels
from slaplan.io.tables import Column, Table
from slaplan.problems.scaling.settings import PriceSeries

COLUMNS = (Column("time", "time"), Column("type", "text"), Column("price"))
ZONE_HEADER = re.compile(r"(availability_?)?zone(_?(id|name))?|az")
# A price changes at irregular times, so interleaving does not reveal these labels.
PRICE_LABEL_HEADER = re.compile(
    r"product(_?description)?|os|operating_?system|platform|tenancy|location|market|lifecycle|purchase_?option|"
    r"instance_?type|currency|provider|cloud|sku"
)


@dataclass(frozen=True, eq=False)
class PriceHistory:
    """A parsed price table, from which `replace` builds a problem without reading the file again."""

    table: Table
    cells: pd.DataFrame  # the source's other columns as text, row for row

    @classmethod
    def from_table(cls, table: Table) -> "PriceHistory":
        """Keep the table's parsed columns, and load its unused ones as text."""
        return cls(Table(table.source_name, table.frame), table.read_unused_columns())

    def get_used_headers(self, options: PriceSeries) -> list[str]:
        """Return the headers of the zone columns and of those that `select` names."""
        selected = set(map(normalize_header, options.select))
        names = {header: normalize_header(header) for header in self.cells.columns}
        return [header for header, name in names.items() if name in selected or ZONE_HEADER.fullmatch(name)]

    def select_rows(self, is_selected: np.ndarray) -> "PriceHistory":
        """Return the rows that the mask `is_selected` marks."""
        return PriceHistory(replace(self.table, frame=self.table.frame[is_selected]), self.cells[is_selected])

    def select_series(self, options: PriceSeries) -> "PriceHistory":
        """Keep the rows that `[series.prices] select` matches."""
        if not options.select:
            return self
        names = set(map(normalize_header, options.select))
        cells = self.cells[[header for header in self.cells if normalize_header(header) in names]]
        if not len(cells.columns):
            cells = self.cells if len(self.cells.columns) else self.table.frame[["type"]]
        codes, distinct = pd.MultiIndex.from_frame(cells).factorize()
        label_sets = [dict(zip(cells.columns, values, strict=True)) for values in distinct]
        return self.select_rows(
            match_labels(label_sets, options.select, self.table.source_name, "series.prices.select")[codes]
        )

    def get_series_codes(self, seconds: np.ndarray, market_codes: np.ndarray, options: PriceSeries) -> np.ndarray:
        """Return each row's series within its market. Only zones are combined without `combine`."""
        zone_headers = [header for header in self.cells if ZONE_HEADER.fullmatch(normalize_header(header))]
        entities = (
            self.cells[zone_headers]
            .assign(_market=market_codes)
            .groupby([*zone_headers, "_market"])
            .ngroup()
            .to_numpy()
        )
        others = self.cells.drop(columns=zone_headers)
        detected = find_label_columns(others, seconds, entities)
        headers = [
            header
            for header in others.columns
            if header in detected or _is_price_label(others[header], seconds, entities)
        ]
        if not headers:
            return entities
        if options.combine is None:
            example = {header: str(others[header].iloc[0]) for header in headers}
            message = f"a type has several price series, which differ in {', '.join(map(repr, headers))}."
            remedy = (
                f"Select one with [series.prices] select = {format_labels(example)}, use the "
                'highest with [series.prices] combine = "max", or list the column in ignore_columns if it is no label.'
            )
            raise InputError(
                Fault(message, self.table.source_name, column=headers[0], key="series.prices", remedy=remedy)
            )
        return others[headers].assign(_entity=entities).groupby([*headers, "_entity"]).ngroup().to_numpy()


def _is_price_label(cells: pd.Series, seconds: np.ndarray, entities: np.ndarray) -> bool:
    """Return whether the column varies within an entity, and is a known label or text whose values recur."""
    name = normalize_header(cells.name)
    if CALENDAR_HEADER.fullmatch(name):
        return False
    order = np.lexsort((seconds, entities))
    codes = pd.factorize(cells)[0][order]
    change_count = ((np.diff(codes) != 0) & (np.diff(entities[order]) == 0)).sum()
    if PRICE_LABEL_HEADER.fullmatch(name):
        return bool(change_count)
    is_text = (cells != "").all() and pd.to_numeric(cells[:100], errors="coerce").isna().all()
    return bool(is_text and change_count > (cells.groupby(entities).nunique() - 1).sum())
