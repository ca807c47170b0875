"""A paper's claims, the causes of differences from them, and the findings of one reproduction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import pandas as pd

from slaplan.core.settings import SettingsModel
from slaplan.reports.charts import Chart
from slaplan.reproductions.verdicts import Assessment, Verdict, reaches_paper_value

Cause: TypeAlias = Literal["our assumption", "the paper contradicts itself", "unexplained"]

CAUSES: tuple[Cause, ...] = ("our assumption", "the paper contradicts itself", "unexplained")


@dataclass(frozen=True)
class Claim:
    """A statement of a paper, and our measurements of it.

    Attributes
    ----------
    source
        Where the paper makes it, such as "Fig. 6".
    statement
        What it says.
    paper_value
        The paper's value, as it is shown.
    assessment
        The result under the reproduction's settings.
    ablations
        The result under other readings of what the paper leaves open, by the settings that select each, such as
        "boot_penalty=launcher".
    contradiction
        The sections of the paper that contradict the claim, and how, if there are any.
    remark
        What else the investigation of a difference found.
    is_headline
        Whether the summary shows the claim.
    diagnostic_settings
        The keys of `ablations` that depart from what the paper states. They are shown, but are never a cause.
    """

    source: str
    statement: str
    paper_value: str
    assessment: Assessment
    ablations: Mapping[str, Assessment] = field(default_factory=dict)
    contradiction: str = ""
    remark: str = ""
    is_headline: bool = False
    diagnostic_settings: Collection[str] = ()

    @property
    def verdict(self) -> Verdict:
        """The verdict under the reproduction's settings."""
        return self.assessment.verdict

    @property
    def cause(self) -> Cause | None:
        """Why the claim differs, or None if it does not. An assumption counts only if an ablation shows it."""
        if self.verdict != "differs":
            return None
        if self.contradiction:
            return "the paper contradicts itself"
        return "our assumption" if self._describe_explaining_ablation() else "unexplained"

    @property
    def evidence(self) -> str:
        """The ablation or the sections that show the cause of a difference, and the remark."""
        explanation = ""
        if self.verdict == "differs":
            explanation = self.contradiction or self._describe_explaining_ablation()
        return f"{explanation} {self.remark}".strip()

    def format_ablations(self, max_count: int | None = None) -> str:
        """Return the value and the verdict under each other reading, or under the first `max_count`."""
        descriptions = []
        for settings, ablation in list(self.ablations.items())[:max_count]:
            suffix = ", which departs from the paper" if settings in self.diagnostic_settings else ""
            descriptions.append(f"{settings}{suffix}: {ablation.measured} ({ablation.verdict})")
        return "; ".join(descriptions)

    def _describe_explaining_ablation(self) -> str:
        """Describe an ablation under which the claim holds, or whose mean reaches or passes the paper's value."""
        readings = [item for item in self.ablations.items() if item[0] not in self.diagnostic_settings]
        for settings, ablation in readings:
            if ablation.verdict == "holds":
                return f"It holds with {settings}: {ablation.measured}."
        for settings, ablation in readings:
            if not reaches_paper_value(self.assessment, ablation):
                continue
            if ablation.verdict == "differs":
                return f"The paper's value lies between ours and that with {settings}: {ablation.measured}."
            return f"With {settings}, the mean reaches the paper's value, but is inconclusive: {ablation.measured}."
        return ""


class PaperTable(NamedTuple):
    """A table of results, with a file name such as "table-3"."""

    name: str
    title: str
    frame: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Findings:
    """The outcome of one paper's experiments.

    Attributes
    ----------
    citation
        The paper.
    assumptions
        The named settings that were in force. Each field has a description.
    protocol
        Sentences on how the experiments were run.
    claims
        Every claim of the paper's evaluation.
    charts
        The figures, named as in the paper ("fig-6"), each with its table.
    distances
        How far the paper's methods are from the optimum, or else from a bound. No column mixes the two.
    distance_note
        What `distances` shows.
    tables
        The paper's tables, and those of the ablations.
    """

    citation: str
    assumptions: SettingsModel
    protocol: Sequence[str]
    claims: Sequence[Claim]
    charts: Sequence[Chart]
    distances: pd.DataFrame
    distance_note: str
    tables: Sequence[PaperTable] = ()
