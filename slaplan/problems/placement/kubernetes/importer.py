"""The public function that imports a cluster, and its result."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.formatting import format_count
from slaplan.core.settings import validate_settings
from slaplan.io.manifest import Manifest
from slaplan.io.output import encode_files, format_csv, read_json_object, require_writable, write_files
from slaplan.problems.placement.kubernetes.cluster import CONTROL_PLANE, CORDONED, UNREACHABLE, Cluster, read_cluster
from slaplan.problems.placement.kubernetes.prices import read_prices
from slaplan.problems.placement.kubernetes.tables import build_tables, format_scenario
from slaplan.problems.placement.kubernetes.translation import Translation, translate_cluster
from slaplan.problems.placement.readers.catalogue_settings import Catalogue

CHECKSUM_FILE = ".slaplan-import.json"  # apart from the manifest of a result, which may share the directory
SCENARIO_FILE = "scenario.toml"
MAX_LISTED_NAMES = 8
LARGE_POD_COUNT = 10_000  # above which the default time limit of a solve is too short


@dataclass(frozen=True, eq=False)
class ImportedCluster:
    """The scenario that `import_kubernetes` wrote. It is path-like, so `slaplan.load` accepts it.

    Attributes
    ----------
    path : pathlib.Path
        The path of `scenario.toml`.
    notes : tuple of str
        What was imported, left out and assumed.
    pinned : pandas.DataFrame
        The `pod` and the `reason` for each pinned pod.
    left_out : pandas.DataFrame
        The `pod` and the `reason` for each pod that is neither a tenant nor overhead.
    """

    path: Path
    notes: tuple[str, ...]
    pinned: pd.DataFrame = field(repr=False)
    left_out: pd.DataFrame = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)


def import_kubernetes(
    dumps: str | Path | Iterable[str | Path],
    output_directory: str | Path,
    *,
    catalogue: str | Path | pd.DataFrame | None = None,
    region: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    allow: Sequence[str] = (),
) -> ImportedCluster:
    """Write a placement scenario for the nodes and pods in the output of `kubectl get`. No cluster is contacted.

    Parameters
    ----------
    dumps : path or iterable of paths
        JSON or YAML files, which may be compressed with gzip.
    output_directory : path
        The directory for `scenario.toml` and its tables. It is created if necessary.
    catalogue : path or pandas.DataFrame, optional
        A cloud catalogue, or a price list with the columns `type`, `price`, `cpu` and `memory`. Without it, the
        types are those of today's nodes, each at a price of 1.
    region : str, optional
        The catalogue's region. The default is that of the nodes.
    include, exclude, allow : sequence of str
        The filters of these names in a scenario's `[catalogue]`.

    Returns
    -------
    ImportedCluster
        The path of the scenario, the notes, and the pods that are pinned or left out.

    Raises
    ------
    InputError
        If an object is malformed, or if a file that would be replaced is not the unmodified output of an import.
    """
    filters = {"region": region, "include": include, "exclude": exclude, "allow": allow}
    keys = validate_settings(Catalogue, {"file": catalogue, **filters}, "import")
    if catalogue is None and (names := [name for name, value in filters.items() if value]):
        raise InputError(Fault(f"{names[0]} applies to a catalogue.", key=names[0], remedy="Give one, or remove it."))
    directory = Path(output_directory)
    require_writable(directory)
    cluster = read_cluster([Path(dumps)] if isinstance(dumps, str | os.PathLike) else map(Path, dumps))
    prices = None if catalogue is None else read_prices(keys, cluster.nodes.values())
    translation = translate_cluster(cluster, prices)
    tables, overhead = build_tables(translation)
    tables["left_out"] = pd.DataFrame(list(cluster.omitted_pods.items()), columns=["pod", "reason"], dtype="str")
    price_notes = prices.notes if prices else ("Every type has a price of 1. Enter the hourly prices in vm_types.csv.",)
    notes = (*_iterate_notes(cluster, translation), *price_notes)
    files = {f"{name}.csv": format_csv(table) for name, table in tables.items()}
    _replace_unmodified_files(
        directory, encode_files({SCENARIO_FILE: format_scenario(translation, overhead, notes)} | files)
    )
    pinned = [(name, tenant.reason) for name, tenant in translation.tenants.items() if tenant.is_pinned]
    pinned_table = pd.DataFrame(pinned, columns=["pod", "reason"], dtype="str")
    return ImportedCluster(directory / SCENARIO_FILE, notes, pinned_table, tables["left_out"])


def _replace_unmodified_files(directory: Path, contents: dict[str, bytes]) -> None:
    """Write `contents`, unless that would replace a file that an earlier import did not leave as it is."""
    earlier = Manifest({}, read_json_object(directory / CHECKSUM_FILE))
    current = Manifest.from_contents({}, contents)
    conflicts = [
        path.name
        for path in map(directory.joinpath, contents)
        if path.is_symlink() or (path.exists() and not earlier.is_unmodified(path) and not current.is_unmodified(path))
    ]
    if conflicts:
        message = f"the directory holds {', '.join(conflicts)}, which an import did not write or which changed since."
        raise InputError(Fault(message, str(directory), remedy="Choose another output directory."))
    write_files(directory, {**contents, CHECKSUM_FILE: json.dumps(current.checksums)})


def _format_counts(reasons: Iterable[str]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in Counter(reasons).most_common(MAX_LISTED_NAMES))


def _iterate_notes(cluster: Cluster, translation: Translation) -> Iterator[str]:
    tenants = translation.tenants.values()
    node_count = sum(len(node_type.nodes) for node_type in translation.types)
    daemon_count = sum(pod.is_daemon for pod in cluster.pods.values())
    yield (
        f"Imported {format_count(len(tenants), 'pod')} and {format_count(node_count, 'node')}. "
        f"Counted {format_count(daemon_count, 'pod')} of DaemonSets and static manifests as overhead."
    )
    requests = (tenant.pod.template.requests for tenant in tenants)
    if count := sum(not amounts["cpu"] and not amounts["memory"] for amounts in requests):
        yield f"Pods that request no CPU and no memory: {count:,}. They use some, so the plan may be too small."
    if reasons := [tenant.reason for tenant in tenants if tenant.is_pinned]:
        yield f"Pinned {format_count(len(reasons), 'pod')} ({_format_counts(reasons)}). requests.csv has each reason."
    if reasons := list(cluster.omitted_pods.values()):
        yield f"Left out {format_count(len(reasons), 'pod')} ({_format_counts(reasons)}). left_out.csv lists them."
    if pending := [tenant for tenant in tenants if not tenant.pod.node_name]:
        yield f"The plan places {format_count(len(pending), 'pod')} without a reachable node today."
    if reasons := [tenant.reason for tenant in pending if tenant.reason]:
        yield f"Pods without a node cannot be pinned, so these rules are ignored for them: {_format_counts(reasons)}."
    if len(tenants) > LARGE_POD_COUNT:
        yield "Solve a cluster of this size with a time limit of a minute or more, such as --time-limit 90."
    if cluster.orphan_count:
        yield f"Pods whose node is not in the dump, and which count as pending: {cluster.orphan_count:,}."
    states = [node.state for node in cluster.nodes.values() if node.state in (CONTROL_PLANE, CORDONED, UNREACHABLE)]
    if states:
        yield f"Nodes that take no new pods: {_format_counts(states)}."
    if count := len(cluster.nodes) - node_count:
        yield f"Control-plane nodes that run only daemons stay as they are, outside the scenario: {count:,}."
    if names := translation.estimated_types:
        yield (
            f"The catalogue has no price for {', '.join(names[:MAX_LISTED_NAMES])}"
            f"{' and others' if len(names) > MAX_LISTED_NAMES else ''}. Its price in vm_types.csv is estimated from "
            "the catalogue's prices for a core and a GiB; correct it before you rely on the saving."
        )
