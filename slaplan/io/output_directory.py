"""Output directories. A file is replaced only if slaplan wrote it, it is unmodified and no scenario reads it.

A manifest in the directory holds the SHA-256 of each file that slaplan wrote. Releases up to 0.2.0 wrote none, so their
files cannot be verified: they are copied to a backup directory before they are replaced.
"""

import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from slaplan.core.errors import Fault, InputError
from slaplan.core.types import JsonObject
from slaplan.io.file_names import MANIFEST_FILE, REPORT_FILE
from slaplan.io.input_files import find_scenario_references
from slaplan.io.manifest import Manifest
from slaplan.io.output import compute_file_checksum, encode_files, read_json_object, require_writable, write_files

BACKUP_DIRECTORY = "backup-{}"
MTIME_TOLERANCE_SECONDS = 2.0  # between the files of one save; also the resolution of FAT timestamps
MAX_LISTED_FILES = 6
_PAGE_SIGNATURE = b'<main class="slaplan">'

# The reasons why a file must not be replaced. Each completes the sentence "the directory holds NAME, which ...".
_NOT_WRITTEN = "this command did not write"
_IS_INPUT = "a scenario reads"
_IS_READ_ONLY = "is read-only"
_IS_MODIFIED = "changed after slaplan saved this output"
_REMEDIES = {
    _IS_READ_ONLY: "Make the file writable, or choose another output directory.",
    _IS_MODIFIED: "Move or delete the file, or choose another output directory.",
}


@dataclass(frozen=True)
class OutputDirectory:
    """A directory that holds one result, front, study or reproduction.

    Attributes
    ----------
    path
        The directory. It need not exist.
    summary_name
        The JSON file that describes the output, such as `result.json`.
    identity
        The values that the summary of an earlier output must have for it to be replaced.
    input_paths
        The files that the problem was read from.
    mirrored_tables
        The tables that the summary holds too. Without a manifest, a table that it lacks was not written with it.
    """

    path: Path
    summary_name: str
    identity: Mapping[str, str]
    input_paths: Collection[Path] = ()
    mirrored_tables: Collection[str] = ()

    def read_summary(self) -> JsonObject:
        """Return the summary of the earlier output with this `identity`, or an empty dict."""
        summary = read_json_object(self.path / self.summary_name)
        is_same_kind = "format_version" in summary and self.identity.items() <= summary.items()
        return summary if is_same_kind else {}

    def list_written_files(self) -> list[str]:
        """Return the names in the manifest."""
        return list(self._read_checksums())

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raise `InputError` unless the summary, the report and the files in `names` can be written or deleted."""
        require_writable(self.path)
        manifest = Manifest.from_directory(self.path)
        if manifest.identity != self.identity and (other_files := list(filter(self._has_entry, manifest.checksums))):
            raise InputError(self._build_fault(_NOT_WRITTEN, other_files))
        existing = self._list_existing_files(names)
        if not existing:
            return
        input_paths = {os.path.realpath(path) for path in (*self.input_paths, *find_scenario_references(self.path))}
        conflicts: dict[str, list[str]] = {}
        for name in existing:
            if os.path.realpath(self.path / name) in input_paths:
                reason: str | None = _IS_INPUT
            else:
                reason = self._find_conflict(name, manifest)
            if reason:
                conflicts.setdefault(reason, []).append(name)
        if conflicts:
            raise InputError(*itertools.starmap(self._build_fault, conflicts.items()))

    def write(self, files: Mapping[str, str | bytes], obsolete_names: Iterable[str] = ()) -> None:
        """Write `files`, and delete those of `obsolete_names` that are not among them."""
        contents = encode_files(files)
        deleted = [name for name in obsolete_names if name not in contents]
        self.require_replaceable([*contents, *deleted])
        checksums = self._read_checksums()
        self._create_backup([name for name in (*contents, *deleted) if name not in checksums and self._has_entry(name)])
        new_checksums = Manifest.from_contents(self.identity, contents).checksums
        # Both versions are listed while the files are replaced, so that a killed save can be repeated.
        affected = [name for name in (*contents, *deleted) if self._has_entry(name)]
        transitional = new_checksums | {
            name: [compute_file_checksum(self.path / name), *new_checksums.get(name, [])] for name in affected
        }
        self._write_manifest(checksums | transitional)
        write_files(self.path, contents)
        for name in deleted:
            (self.path / name).unlink(missing_ok=True)
            checksums.pop(name, None)
        self._write_manifest(checksums | new_checksums)

    def adopt_legacy_files(self, names: Iterable[str]) -> Path | None:
        """Back up the files of an output that has no manifest, and list them in a new manifest.

        Returns the backup directory, or None if there is no such output.
        """
        if self._has_entry(MANIFEST_FILE) or not (existing := self._list_existing_files(names)):
            return None
        self.require_replaceable(existing)
        backup_directory = self._create_backup(existing)
        self._write_manifest({name: [compute_file_checksum(self.path / name)] for name in existing})
        return backup_directory

    def back_up_written_files(self) -> Path | None:
        """Copy the files in the manifest to a new backup directory, and return that directory."""
        return self._create_backup(list(filter(self._has_entry, self._read_checksums())))

    def delete(self, names: Iterable[str]) -> None:
        """Delete the files in `names` and the manifest, and the directory if nothing else is in it."""
        self.write({}, names)
        (self.path / MANIFEST_FILE).unlink()
        if not any(self.path.iterdir()):
            self.path.rmdir()

    def _has_entry(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def _list_existing_files(self, names: Iterable[str]) -> list[str]:
        """Return the summary, the report and the files in `names`, as far as they exist."""
        return list(filter(self._has_entry, dict.fromkeys((self.summary_name, REPORT_FILE, *names))))

    def _read_checksums(self) -> dict[str, list[str]]:
        manifest = Manifest.from_directory(self.path)
        return manifest.checksums if manifest.identity == self.identity else {}

    def _write_manifest(self, checksums: dict[str, list[str]]) -> None:
        write_files(self.path, {MANIFEST_FILE: Manifest(self.identity, checksums).format_json()})

    def _find_conflict(self, name: str, manifest: Manifest) -> str | None:
        """Return why the existing file `name` must not be replaced, or None."""
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return _NOT_WRITTEN
        if not os.access(path, os.W_OK):
            return _IS_READ_ONLY
        if name in manifest.checksums:
            return None if manifest.is_unmodified(path) else _IS_MODIFIED
        if self._has_entry(MANIFEST_FILE) or not self._is_legacy_output(name):
            return _NOT_WRITTEN
        saved_at = max((self.path / reference).stat().st_mtime for reference in self._list_existing_files(()))
        return _IS_MODIFIED if path.stat().st_mtime > saved_at + MTIME_TOLERANCE_SECONDS else None

    def _is_legacy_output(self, name: str) -> bool:
        summary = self.read_summary()
        if not summary:
            return False
        if name == REPORT_FILE:
            return _PAGE_SIGNATURE in (self.path / name).read_bytes()
        if (table := name.removesuffix(".csv")) in self.mirrored_tables and summary.get(table) is None:
            return False
        return name == self.summary_name or summary.get("status") not in ("infeasible", "unknown")

    def _create_backup(self, names: Collection[str]) -> Path | None:
        if not names:
            return None
        directory_name = next(
            name for name in map(BACKUP_DIRECTORY.format, itertools.count(1)) if not self._has_entry(name)
        )
        (self.path / directory_name).mkdir()
        for name in names:
            shutil.copy2(self.path / name, self.path / directory_name / name)
        return self.path / directory_name

    def _build_fault(self, reason: str, names: list[str]) -> Fault:
        return Fault(
            f"the directory holds {', '.join(names[:MAX_LISTED_FILES])}, which {reason}.",
            source=str(self.path),
            remedy=_REMEDIES.get(reason, "Choose another output directory."),
        )
