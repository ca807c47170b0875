"""The manifest of an output directory, which holds the SHA-256 of each file that slaplan wrote there."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from slaplan.io.file_names import MANIFEST_FILE
from slaplan.io.output import compute_file_checksum, read_json_object

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """The files that slaplan wrote in one directory.

    Attributes
    ----------
    identity
        The kind of output that the files belong to, such as `{"study": "sweep"}`.
    checksums
        The accepted checksums by file name. A file has two while it is being replaced.
    """

    identity: Mapping[str, str]
    checksums: dict[str, list[str]]

    @classmethod
    def from_directory(cls, directory: Path) -> Manifest:
        """Return the manifest in `directory`, or an empty one if it is missing or unreadable."""
        content = read_json_object(directory / MANIFEST_FILE)
        files = content.get("files")
        if not isinstance(files, dict):
            return cls({}, {})
        return cls(content.get("identity", {}), {name: files[name] for name in files if Path(name).name == name})

    @classmethod
    def from_contents(cls, identity: Mapping[str, str], contents: Mapping[str, bytes]) -> Manifest:
        """Return the manifest of the files that are about to be written."""
        return cls(identity, {name: [hashlib.sha256(content).hexdigest()] for name, content in contents.items()})

    def format_json(self) -> str:
        """Return the content of the manifest file."""
        content = {"format_version": FORMAT_VERSION, "identity": self.identity, "files": self.checksums}
        return json.dumps(content, indent=1) + "\n"

    def is_unmodified(self, path: Path) -> bool:
        """Return whether `path` is a file that has one of the checksums listed for its name."""
        return path.is_file() and compute_file_checksum(path) in self.checksums.get(path.name, ())
