"""What the paper leaves open, as named settings, and the loads that stand in for its five traces."""

import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import REJECT_BOOLEAN, SettingsModel
from slaplan.io.tables.cells import convert_read_errors
from slaplan.problems.federation import Federation, generators
from slaplan.problems.federation.readers.traces import read_trace
from slaplan.problems.federation.settings import Settings, Trace
from slaplan.problems.federation.usage import CPU, Usage, concatenate_usage

PROVIDERS = ("csp1", "csp2", "csp3", "csp4", "csp5")
MATERNA_PROVIDERS = ("csp4", "csp5")  # Table 1 gives the others a Bitbrains trace
TRACE_REMEDY = "Give the directory that has a CSV file for each VM of the Bitbrains trace, or its tar archive."

Factor = Annotated[float, Field(ge=0, le=1000), REJECT_BOOLEAN]


class Assumptions(SettingsModel):
    """The inputs that the paper omits, and the points that allow two readings."""

    peak_utilisation: Annotated[float, Field(ge=0.1, le=10), REJECT_BOOLEAN] | None = Field(
        None,
        description="Provider 1's peak CPU demand as a share of its capacity, which is set by its number of hosts. "
        "Without a value it has Table 1's 49 hosts. The paper's provider 1 outsources, but its load is not stated.",
    )
    materna_load: Literal["steady", "bitbrains"] = Field(
        "steady",
        description="What stands in for the Materna traces of providers 4 and 5: a generated load without batch "
        "computations, or a Bitbrains load like that of the other providers.",
    )
    initial_placement: Literal["worst-fit", "first-fit"] = Field(
        "worst-fit",
        description="How provider 1 places a VM that starts, in all combinations. §4 covers only migrations.",
    )
    tie_break: Literal["largest", "arrival"] = Field(
        "largest",
        description="The order in which LSLT and LTLT select VMs of equal category or downtime: those that remove "
        "most of the overload first, or the order of the host's list, as in FirstFit.",
    )
    broker_target: Literal["any-host", "partners"] = Field(
        "any-host",
        description="Where the VMs that the DC broker selects may go: any host with room, or only out of the data "
        "centre, which with Table 1's single data centre means to partners.",
    )
    ltlt_order: Literal["most-remaining", "most-used"] = Field(
        "most-remaining",
        description="Whether LTLT first selects the VMs with the most downtime left (its name, and §5.1), or those "
        'with the least, whose downtime is "well above the downtime limit" (§4).',
    )
    migration_penalty_factor: Factor = Field(
        1.0, description="A factor on the penalties for downtime and migrations. §5 withholds the rates."
    )
    shortage_penalty_factor: Factor = Field(
        1.0, description="A factor on the penalties for missing CPU and RAM. §5 withholds the rates."
    )
    price_spread: Annotated[float, Field(ge=0, le=10), REJECT_BOOLEAN] = Field(
        1.0,
        description="The exponent on each partner's list price relative to the lowest. At 1 the highest CPU price is "
        "1.4 times the lowest, and at 0 all are equal. §5 withholds the prices.",
    )
    idle_bid: Annotated[float, Field(gt=0, le=1.2), REJECT_BOOLEAN] = Field(
        0.6,
        description="An idle provider's first bid as a share of its list price. A full one bids 1.2. §5 says only "
        "that bids depend on utilisation.",
    )


@contextmanager
def open_trace_directory(path: Path) -> Iterator[Path]:
    """Yield the directory of the trace's CSV files. A tar archive is extracted to a temporary directory.

    `path` is that directory, the archive, or a directory that has the archive, directly or under `bitbrains`.
    """
    archives = [path] if path.is_file() else [*path.glob("*.tar*"), *path.glob("bitbrains/*.tar*")]
    if len(archives) != 1 or any(path.glob("*.csv")):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        with (
            convert_read_errors(archives[0], TRACE_REMEDY, tarfile.TarError, EOFError),
            tarfile.open(archives[0]) as archive,
        ):
            archive.extractall(scratch, filter="data")
        directories = {file.parent for file in Path(scratch).rglob("*.csv")}
        if len(directories) != 1:
            message = f"the archive has {len(directories)} directories of CSV files, and one is expected."
            raise InputError(Fault(message, str(archives[0]), key="data", remedy=TRACE_REMEDY))
        yield directories.pop()


def read_bitbrains(path: Path) -> Usage:
    """Read the Bitbrains trace at `path`, or raise `InputError` with a remedy for the argument `data`."""
    try:
        with open_trace_directory(path) as directory:
            return read_trace(Trace(format="bitbrains", folder=directory), Settings())
    except InputError as error:
        # The reader's remedies with a key refer to a scenario file, which a reproduction does not have.
        faults = [replace(fault, key="data", remedy=TRACE_REMEDY) if fault.key else fault for fault in error.details]
        raise InputError(*faults) from None


def build_table_1(assumptions: Assumptions, seed: int, size: int, ticks: int, trace: Usage | None) -> Federation:
    """Build Table 1's federation, scaled to about `size` VMs, with a separate load for each provider."""
    rng = np.random.default_rng(seed)
    vm_counts = np.rint(np.multiply(generators.PAPER_VMS, size / sum(generators.PAPER_VMS))).astype(int).tolist()
    loads = []
    for provider, vm_count, provider_rng in zip(PROVIDERS, vm_counts, rng.spawn(len(PROVIDERS)), strict=True):
        if provider in MATERNA_PROVIDERS and assumptions.materna_load == "steady":
            no_batches = np.zeros_like(generators.SHARE_IN_BATCHES)
            load = generators.generate_usage(vm_count, ticks, provider_rng, batch_share=no_batches)
        elif trace is None:
            load = generators.generate_usage(vm_count, ticks, provider_rng)
        else:
            load = _sample_trace(trace, vm_count, ticks, provider_rng)
        names = pd.Index([f"{provider}-vm-{index + 1}" for index in range(vm_count)], dtype="str")
        loads.append(replace(load, names=names))
    usage = concatenate_usage(loads)
    vms = generators.generate_vm_table(usage, np.repeat(PROVIDERS, vm_counts), rng)
    tables = generators.generate_paper(size=size, ticks=1)
    return Federation(**(tables | {"vms": vms, "usage": usage}), account=PROVIDERS[0])


def _sample_trace(trace: Usage, vm_count: int, ticks: int, rng: np.random.Generator) -> Usage:
    """Draw `vm_count` VMs, each equally often, and rotate them by one random offset, which keeps their correlation."""
    vms = np.resize(rng.permutation(len(trace.names)), vm_count)
    tick_indices = (rng.integers(trace.ticks) + np.arange(ticks)) % trace.ticks
    use = trace.use.take(tick_indices, axis=2)[vms]
    return Usage(trace.names[vms], use, trace.live.take(tick_indices, axis=1)[vms], trace.size[vms])


def apply_assumptions(problem: Federation, assumptions: Assumptions) -> Federation:
    """Return Table 1's `problem` with the host count, prices, bids and penalty rates of `assumptions`."""
    hosts = problem.table("hosts")
    if assumptions.peak_utilisation is not None:
        peak_demand = problem.usage.use[problem.vms.owner == 0, CPU].sum(axis=0).max()
        host_count = peak_demand / assumptions.peak_utilisation / problem.hosts.capacity[0, CPU]
        hosts.loc[0, "count"] = max(1, round(host_count))
    terms = problem.table("terms")
    for column in ("cpu_price", "ram_price"):
        lowest_price = terms[column].min()
        terms[column] = lowest_price * (terms[column] / lowest_price) ** assumptions.price_spread
    return problem.replace(
        hosts=hosts,
        terms=terms,
        providers=problem.table("providers").assign(idle_bid=assumptions.idle_bid),
        scale={
            "downtime_penalty": assumptions.migration_penalty_factor,
            "migration_penalty": assumptions.migration_penalty_factor,
            "shortage_penalty": assumptions.shortage_penalty_factor,
        },
    )
