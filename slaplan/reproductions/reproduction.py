"""Runs a paper's experiments, and holds the verdict on each of its claims."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.problem_registry import load_spec
from slaplan.core.types import JsonObject
from slaplan.io.file_names import REPORT_FILE
from slaplan.io.output import format_csv
from slaplan.io.output_directory import OutputDirectory
from slaplan.methods.registry import Methods, label_methods
from slaplan.reproductions.claims import CAUSES, Findings
from slaplan.reproductions.page import build_page
from slaplan.reproductions.setup import Setup
from slaplan.reproductions.verdicts import VERDICTS

FORMAT_VERSION = 1
SUMMARY_FILE = "reproduction.json"
OUTPUT_PATTERNS = ("fig-*", "table-*", "claims.csv", "distances.csv")
PROBLEMS_WITH_TRACES = ("federation",)


@dataclass(frozen=True, eq=False)
class Reproduction:
    """The result of `reproduce`: a paper's figures, and a verdict on each of its claims.

    Attributes
    ----------
    problem
        The name of the paper's problem.
    seconds
        The wall-clock time of the experiments.
    """

    problem: str
    setup: Setup
    findings: Findings
    seconds: float

    def __repr__(self) -> str:
        return f"<Reproduction of {self.problem}: {self._format_verdict_counts()}>"

    def _repr_html_(self) -> str:
        return build_page(self).render_html(is_document=False)

    @property
    def claims(self) -> pd.DataFrame:
        """A row for each claim.

        The columns are `source`, `claim`, `paper`, `ours`, `verdict`, `direction`, `magnitude`, `cause` (of a
        difference), `reason` (the test, and the evidence for the cause) and `ablations` (other readings).
        """
        return pd.DataFrame(
            {
                "source": claim.source,
                "claim": claim.statement,
                "paper": claim.paper_value,
                "ours": claim.assessment.measured,
                "verdict": claim.verdict,
                "direction": claim.assessment.direction,
                "magnitude": claim.assessment.magnitude,
                "cause": claim.cause,
                "reason": f"{claim.assessment.test} {claim.evidence}".strip(),
                "ablations": claim.format_ablations(),
            }
            for claim in self.findings.claims
        )

    @property
    def settings(self) -> pd.DataFrame:
        """A row for each named assumption, with the columns `setting`, `value` and `meaning`."""
        assumptions = self.findings.assumptions
        values = assumptions.model_dump(mode="json")
        return pd.DataFrame(
            {"setting": name, "value": json.dumps(values[name]).strip('"'), "meaning": field.description}
            for name, field in type(assumptions).model_fields.items()
        )

    @property
    def distances(self) -> pd.DataFrame:
        """How far the paper's methods are from the optimum."""
        return self.findings.distances

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The numbers behind each figure and table, by a name such as "fig-6"."""
        chart_tables = {chart.name: chart.table for chart in self.findings.charts if chart.table is not None}
        return chart_tables | {table.name: table.frame for table in self.findings.tables}

    def plot(self, name: str | None = None) -> Figure:
        """Draw one of the paper's figures.

        Parameters
        ----------
        name
            The figure, such as "fig-6". The default is the first.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, with any methods that were passed to `reproduce`.
        """
        charts = {chart.name: chart for chart in self.findings.charts}
        if name is not None and name not in charts:
            raise InputError(Fault(f"There is no figure {name!r}.", key="name", remedy=suggest_name(name, charts)))
        return charts[name or next(iter(charts))].create_figure()

    def answer(self) -> list[str]:
        """Return the counts of verdicts and of causes, as sentences."""
        sentences = [f"Verdicts on the paper's {len(self.findings.claims)} claims: {self._format_verdict_counts()}."]
        cause_counts = Counter(claim.cause for claim in self.findings.claims)
        if causes := [f"{cause} {cause_counts[cause]}" for cause in CAUSES if cause_counts[cause]]:
            sentences.append(f"Causes of the differences: {', '.join(causes)}.")
        if self.setup.quick:
            sentences.append("This is the quick mode: its runs are too few and too small to judge the paper.")
        return sentences

    def summary(self) -> JsonObject:
        """Return the content of `reproduction.json`."""
        tables = {"claims": self.claims, "distances": self.distances}
        return {
            "format_version": FORMAT_VERSION,
            "problem": self.problem,
            "paper": self.findings.citation,
            **_describe_setup(self.setup),
            "seconds": self.seconds,
            "settings": self.findings.assumptions.model_dump(mode="json"),
            "assumptions": list(self.findings.protocol),
            "distance_note": self.findings.distance_note,
        } | {name: json.loads(table.to_json(orient="records", double_precision=15)) for name, table in tables.items()}

    def save(self, folder: str | Path) -> None:
        """Write the report, the claims, and each figure as PNG and PDF with its numbers as CSV.

        Parameters
        ----------
        folder
            The output directory. It is created if necessary.

        Raises
        ------
        InputError
            If that would replace another study, or a file that slaplan did not write or that was modified.
        """
        tables = self.tables | {"claims": self.claims, "distances": self.distances}
        files: dict[str, str | bytes] = {f"{name}.csv": format_csv(table) for name, table in tables.items()}
        for chart in self.findings.charts:
            files |= {f"{chart.name}.{suffix}": chart.render_image(suffix) for suffix in ("png", "pdf")}
        files[REPORT_FILE] = build_page(self).render_html()
        files[SUMMARY_FILE] = json.dumps(self.summary(), indent=2)
        output = open_reproduction_directory(self.problem, Path(folder), self.setup)
        output.write(files, obsolete_names=output.list_written_files())

    def _format_verdict_counts(self) -> str:
        counts = Counter(claim.verdict for claim in self.findings.claims)
        return ", ".join(f"{verdict} {counts[verdict]}" for verdict in VERDICTS)


def reproduce(
    problem: str,
    *,
    overrides: Mapping[str, object] | None = None,
    methods: Methods = (),
    data: str | Path | None = None,
    quick: bool = False,
    seed: int = 0,
    jobs: int = -1,
    progress: Callable[[str], None] | None = None,
) -> Reproduction:
    """Run the experiments of a problem's paper, and judge each of its claims.

    Parameters
    ----------
    problem
        The name of a problem, such as "placement".
    overrides
        Other values for the named assumptions, which `Reproduction.settings` lists.
    methods
        Further methods to draw in the paper's figures: a list, or a dict by label, of anything that `solve` takes.
        They take no part in any verdict.
    data
        For federation, the directory or tar archive of the Bitbrains trace, which replaces its generated stand-ins.
    quick
        Whether to run small versions of the experiments, which take a few seconds.
    seed
        The seed of the generated instances.
    jobs
        The number of worker processes, or -1 for one per core.
    progress
        Called with the name of each experiment as it starts.

    Returns
    -------
    Reproduction
        The claims with their verdicts, and the figures.

    Raises
    ------
    InputError
        If an argument is invalid.
    """
    start_time = time.monotonic()
    setup = create_setup(problem, overrides, methods, data, quick, seed)
    setup = replace(setup, jobs=jobs, report_step=progress or setup.report_step)
    findings = load_spec(problem).reproduce_paper(setup)
    return Reproduction(problem, setup, findings, time.monotonic() - start_time)


def create_setup(
    problem: str,
    overrides: Mapping[str, object] | None,
    methods: Methods,
    data: str | Path | None,
    quick: bool,
    seed: int,
) -> Setup:
    """Validate the arguments of `reproduce` that determine its results."""
    if seed < 0:
        raise InputError(Fault(f"seed is {seed}.", key="seed", remedy="It cannot be negative."))
    if data is not None and problem not in PROBLEMS_WITH_TRACES:
        message = (
            f"data is {str(data)!r}, but only the reproduction of {', '.join(PROBLEMS_WITH_TRACES)} reads a trace."
        )
        raise InputError(Fault(message, key="data", remedy="Remove it."))
    data_path = None if data is None else Path(data)
    return Setup(quick, seed, overrides=dict(overrides or {}), methods=label_methods(methods), data=data_path)


def open_reproduction_directory(problem: str, path: Path, setup: Setup) -> OutputDirectory:
    """Return the output directory at `path`, or raise `InputError` if this reproduction cannot be saved there.

    The file names are not known before the experiments run, so every file named like a figure or a table counts.
    """
    output = OutputDirectory(path, SUMMARY_FILE, {"problem": problem})
    existing_names = [file.name for pattern in OUTPUT_PATTERNS for file in path.glob(pattern)]
    output.require_replaceable([*existing_names, *output.list_written_files()])
    stored = output.read_summary()
    if stored.get("quick") is False:
        stored = _describe_setup(Setup()) | stored  # release 0.2.0 stored only `quick` and `seed`
        current = _describe_setup(setup)
        if set(stored["methods"]) <= set(current["methods"]):  # adding a method extends the study
            del current["methods"]
        if differences := [f"{key}={stored[key]!r}" for key in current if stored[key] != current[key]]:
            message = f"the directory holds another study: the full reproduction with {', '.join(differences)}."
            raise InputError(Fault(message, source=str(path), remedy="Choose another output directory."))
    return output


def _describe_setup(setup: Setup) -> JsonObject:
    return {
        "quick": setup.quick,
        "seed": setup.seed,
        "overrides": json.loads(json.dumps(setup.overrides, default=str)),
        "methods": list(setup.methods),
        "data": setup.data and setup.data.resolve().name,
    }
