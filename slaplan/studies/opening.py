"""Opening a stored study."""

from pathlib import Path

from slaplan.core.errors import Fault, InputError
from slaplan.studies.benchmarks.benchmark import Benchmark
from slaplan.studies.decisions.decision import Decision
from slaplan.studies.decisions.directory import has_decision, read_decision
from slaplan.studies.execution.engine import StudyRecords
from slaplan.studies.execution.store import StudyStore
from slaplan.studies.sweeps.sweep import Sweep


def open_study(folder: str | Path) -> Sweep | Benchmark | Decision:
    """Open a stored sweep, benchmark or decision, with the runs that have finished. It needs none of their inputs.

    Parameters
    ----------
    folder : str or Path
        The study's output directory, or one of the `backup-N` directories in it.

    Returns
    -------
    Sweep, Benchmark or Decision
        The study. Runs that had not finished have the status "pending".

    Raises
    ------
    InputError
        If the directory holds no study, or one that a later release wrote.
    """
    if has_decision(Path(folder)):
        return read_decision(Path(folder))
    store = StudyStore(Path(folder))
    index = store.read_index()
    for study_class in (Sweep, Benchmark):
        if index.get("study") == study_class.kind:
            keys = {entry["key"] for entry in index["runs"]}
            records = {key: record for key in keys if (record := store.read_record(key))}
            return study_class(StudyRecords(index, records))
    message = f"the study's kind is {index.get('study')!r}, which this release does not know."
    raise InputError(Fault(message, source=str(folder), remedy="Upgrade slaplan."))
