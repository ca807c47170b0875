"""A cloud's catalogue in SkyPilot's layout: its rows with complete prices, and a summary of each type."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import TableSettings, normalize_header
from slaplan.io.tables import Column, Table, TableSource, read_table
from slaplan.io.tables.cells import read_text
from slaplan.io.tables.unused_columns import check_unused_columns, describe_unused_columns
from slaplan.problems.placement.readers import type_names
from slaplan.problems.placement.readers.names import unify_spelling
from slaplan.problems.placement.readers.significant_columns import find_incomparable_prices

COLUMNS = (
    Column("InstanceType", "text", nullable=True),  # empty in a row that prices an accelerator alone
    Column("vCPUs", nullable=True),
    Column("MemoryGiB", nullable=True),
    Column("AcceleratorName", "text", optional=True, nullable=True),
    Column("AcceleratorCount", optional=True, nullable=True),
    Column("Price", nullable=True),
    Column("SpotPrice", optional=True, nullable=True),
    Column("Region", "text", nullable=True),
    Column("AvailabilityZone", "text", optional=True, nullable=True),
    Column("Arch", "text", optional=True, nullable=True),
)
EXTRA_PREFIX = "column "  # separates the extra columns from the flags in the summary of the types
SIZE_COLUMNS = ("vCPUs", "MemoryGiB", "AcceleratorCount")
PRICE_COLUMNS = ["Price", "SpotPrice"]
UNUSED_LAYOUT_COLUMNS = ("gpuinfo", "generation")  # normalized headers

# Real regional discounts reach 48% of a machine's median price.
MACHINE_OUTLIER_RATIO = 0.5
# Real spot prices go down to a tenth of a machine's median spot price.
SPOT_OUTLIER_RATIO = 0.05
# Google's accelerator rows often hold the price of queued, time-limited capacity, at times in most regions.
# They are therefore compared with the upper quartile.
ACCELERATOR_OUTLIER_RATIO = 2 / 3

_UNQUOTED_GENERATIONS = r"(, ?V\d)(, ?V\d)+(?=[ ,]*(\r|\n|$))"


@dataclass(frozen=True, eq=False)
class PriceList:
    """A parsed catalogue. A problem keeps it, so that a copy can select another region without the file."""

    source_name: str
    rows: pd.DataFrame  # one for each type and zone, with all of COLUMNS and the three outlier flags
    notes: tuple[str, ...] = ()
    edits: tuple[Mapping[str, object], ...] = ()  # the edits of `vm_types` so far, in order
    extra_cells: pd.DataFrame | None = None  # the text of the other columns, in the order of `rows`
    extra_columns: tuple[str, ...] = ()  # those of them that `rows` has as numbers

    @classmethod
    def read(cls, source: TableSource, settings: TableSettings) -> "PriceList":
        """Read a catalogue, flag its price outliers, and add bundled GPUs to their machines."""
        table, extra_cells = _read_catalogue_table(source, settings)
        rows = pd.DataFrame(index=pd.RangeIndex(len(table)))
        for column in COLUMNS:
            is_text = column.kind == "text"
            rows[column.name] = table.get_strings(column.name).array if is_text else table.get_values(column.name)
        for name in ("InstanceType", "Region", "AvailabilityZone"):
            rows[name] = unify_spelling(rows[name])
        is_machine = (rows["InstanceType"] != "").to_numpy()
        machines = rows[is_machine].reset_index(drop=True)
        if machines.empty:
            fault = Fault("no row names an InstanceType.", table.source_name, remedy="Give a catalogue of VM types.")
            raise InputError(fault)
        for flag, name, ratio in (
            ("price_outlier", "Price", MACHINE_OUTLIER_RATIO),
            ("spot_price_outlier", "SpotPrice", SPOT_OUTLIER_RATIO),
        ):
            median_price = _get_reference_prices(machines, ["InstanceType"], name, quantile=0.5)
            machines[flag] = machines[name].between(0, ratio * median_price, "neither")
        machines = _add_bundled_gpus(machines, rows[~is_machine])
        return cls(table.source_name, machines, extra_cells=extra_cells[is_machine])

    def find_column(self, name: str) -> str | None:
        """Return the header of the column `name` that may hold a capacity, or None if there is none."""
        headers = (*SIZE_COLUMNS, *(() if self.extra_cells is None else self.extra_cells.columns))
        return next((header for header in headers if normalize_header(header) == normalize_header(name)), None)

    def with_columns(self, headers: Iterable[str], settings: TableSettings) -> "PriceList":
        """Return a copy whose `rows` have the extra columns among `headers`, with a note on the unused ones."""
        if self.extra_cells is None:
            return self
        used = tuple(header for header in self.extra_cells.columns if header in set(headers))
        unused = tuple(header for header in self.extra_cells.columns if header not in used)
        notes = describe_unused_columns(Table(self.source_name, self.extra_cells, unused_columns=unused))
        rows = self.rows
        if used:
            # The last column keeps a row whose cells are all empty.
            columns = [
                *(Column(header, nullable=True, allows_units=True) for header in used),
                Column("InstanceType", "text"),
            ]
            cells = self.extra_cells.assign(InstanceType=rows["InstanceType"].array).reset_index(drop=True)
            format = settings.format.model_copy(update={"check_totals": False})
            numbers = read_table(cells, columns, self.source_name, format=format, renamable=False).frame
            rows = rows.assign(**{header: numbers[header].to_numpy() for header in used})
        return replace(self, rows=rows, notes=tuple(notes), extra_columns=used)


def _read_catalogue_table(source: TableSource, settings: TableSettings) -> tuple[Table, pd.DataFrame]:
    """Read the table. Azure's last column holds an unquoted `V1,V2`, which is invalid CSV, so it is corrected first."""
    encoding = settings.format.encoding
    is_text = not isinstance(source, pd.DataFrame) and re.search(r"(?i)\.(csv|txt)(\.\w+)?$", str(source))
    text = read_text(Path(str(source)), encoding) if is_text else ""
    corrected_text, correction_count = re.subn(_UNQUOTED_GENERATIONS, r"\1", text)
    if not correction_count:
        return _parse_catalogue(source, settings)
    with TemporaryDirectory() as directory:
        copy = Path(directory, "catalogue.csv")
        copy.write_bytes(corrected_text.encode(encoding))
        try:
            return _parse_catalogue(copy, settings, str(source))
        except InputError as error:
            faults = [
                replace(fault, source=str(source)) if fault.source == str(copy) else fault for fault in error.details
            ]
            raise InputError(*faults) from None


def _parse_catalogue(
    source: TableSource, settings: TableSettings, source_name: str | None = None
) -> tuple[Table, pd.DataFrame]:
    """Return the table and the text of its extra columns, and refuse those that make its prices incomparable."""
    table = read_table(source, COLUMNS, "catalogue", settings.columns.get("catalogue"), settings.format)
    extra_columns = [header for header in table.unused_columns if normalize_header(header) not in UNUSED_LAYOUT_COLUMNS]
    table = replace(table, source_name=source_name or table.source_name, unused_columns=tuple(extra_columns))
    extra_cells = table.read_unused_columns()
    checked_columns = tuple(header for header in extra_columns if not settings.is_column_ignored("catalogue", header))
    table = replace(table, unused_columns=checked_columns)
    if faults := list(check_unused_columns(table, "catalogue", (), find_incomparable_prices(table))):
        raise InputError(*faults)
    return Table(table.source_name, table.frame), extra_cells


def _get_reference_prices(rows: pd.DataFrame, product_key: list[str], price_column: str, quantile: float) -> pd.Series:
    """Return, for each row, a quantile of its product's positive prices, with one price for each region."""
    regional = rows[rows[price_column] > 0].groupby([*product_key, "Region"])[price_column].max()
    reference = regional.groupby(level=product_key).quantile(quantile)
    return rows.join(reference.rename("reference"), on=product_key)["reference"]


def _add_bundled_gpus(machines: pd.DataFrame, accelerators: pd.DataFrame) -> pd.DataFrame:
    """Add the count and the prices of their GPUs to Google's machine rows, from the accelerator row of their zone."""
    machines = machines.assign(gpu_price_outlier=False)
    bundles = {name: type_names.get_bundled_gpus(name.lower()) for name in machines["InstanceType"].unique()}
    bundles = {name: bundle for name, bundle in bundles.items() if bundle}
    accelerators = accelerators[(accelerators["Price"] > 0) & (accelerators["AcceleratorCount"] > 0)]
    if not bundles or accelerators.empty:
        return machines
    product_key = ["AcceleratorName", "AcceleratorCount"]
    key = [*product_key, "Region", "AvailabilityZone"]
    reference_price = _get_reference_prices(accelerators, product_key, "Price", quantile=0.75)
    is_outlier = accelerators["Price"] < ACCELERATOR_OUTLIER_RATIO * reference_price
    is_outlier |= accelerators["Price"] < accelerators["SpotPrice"]
    gpu_prices = (
        accelerators.assign(outlier=is_outlier).groupby(key).agg({"Price": "max", "SpotPrice": "max", "outlier": "all"})
    )
    bundle_table = pd.DataFrame(list(bundles.values()), index=list(bundles), columns=product_key)
    is_incomplete = (machines["AcceleratorCount"].fillna(0) == 0) & (machines["Price"] > 0)
    gpus = machines.loc[is_incomplete, ["InstanceType", "Region", "AvailabilityZone"]]
    gpus = gpus.join(bundle_table, on="InstanceType", how="inner").join(gpu_prices, on=key, how="inner")
    for column in product_key:
        machines.loc[gpus.index, column] = gpus[column]
    machines.loc[gpus.index, PRICE_COLUMNS] += gpus[PRICE_COLUMNS]
    machines.loc[gpus.index, "gpu_price_outlier"] = gpus["outlier"].astype(bool)
    return machines


def summarize_types(rows: pd.DataFrame, price_column: str, extra_columns: tuple[str, ...] = ()) -> pd.DataFrame:
    """Return each type's smallest sizes and highest prices, and a flag for each reason to exclude it."""
    is_outlier = rows["price_outlier"] | rows["gpu_price_outlier" if price_column == "Price" else "spot_price_outlier"]
    rows = rows.assign(
        AcceleratorCount=rows["AcceleratorCount"].fillna(0),
        outlier=is_outlier,
        stated_arm=rows["Arch"].str.contains("arm|aarch", case=False),
        stated_non_gpu=rows["AcceleratorName"].str.contains(type_names.NON_GPU_ACCELERATOR_NAME),
    )
    # A zone without an accelerator row for a machine's GPUs does not sell that machine.
    has_gpus = rows["AcceleratorCount"] > 0
    rows = rows[has_gpus | ~rows["InstanceType"].isin(rows["InstanceType"][has_gpus])]
    types = rows.groupby("InstanceType", sort=False).agg(
        dict.fromkeys([*SIZE_COLUMNS, *extra_columns], "min")
        | dict.fromkeys(PRICE_COLUMNS, "max")
        | {"outlier": "all", "stated_arm": "any", "stated_non_gpu": "any"}
    )
    names = types.index.to_series().str.lower()
    usable_vcpus = names.str.extract(type_names.CONSTRAINED_VCPUS)[0].astype("float64")
    accelerator_count = type_names.get_gpu_partitions(names, types["vCPUs"]).fillna(types["AcceleratorCount"])
    is_non_gpu = names.str.fullmatch(type_names.NON_GPU_ACCELERATOR) | types["stated_non_gpu"]
    return types[["vCPUs", "MemoryGiB", *PRICE_COLUMNS]].assign(
        **{f"{EXTRA_PREFIX}{header}": types[header].fillna(0) for header in extra_columns},
        **{
            "vCPUs": np.minimum(types["vCPUs"], usable_vcpus.fillna(np.inf)),
            "AcceleratorCount": accelerator_count,
            "gpu": names.str.fullmatch(type_names.SEPARATELY_PRICED_ACCELERATOR) & (accelerator_count == 0),
            "promo": names.str.fullmatch(type_names.PROMOTIONAL),
            "price-outlier": types["outlier"],
            "non-gpu": is_non_gpu & (accelerator_count > 0),
            "shared-core": names.str.fullmatch(type_names.SHARED_CORE) | (types["vCPUs"] < 1),
            "arm": names.str.fullmatch(type_names.ARM) | types["stated_arm"],
        },
    )
