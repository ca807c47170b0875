"""The HTML report of a reproduction."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from slaplan.reports.pages import Card, Page, Section
from slaplan.reproductions.claims import CAUSES, Claim

if TYPE_CHECKING:
    from slaplan.reproductions.reproduction import Reproduction

MAX_TABLE_ROWS = 200


def list_claim_facts(claim: Claim) -> dict[str, str]:
    """Return what is shown below a claim, by label."""
    assessment = claim.assessment
    parts = {"direction": assessment.direction, "magnitude": assessment.magnitude}
    agreements = ", ".join(f"{part} {agreement}" for part, agreement in parts.items() if agreement)
    facts = {
        "paper": claim.paper_value,
        "ours": f"{assessment.measured} ({agreements})" if agreements else assessment.measured,
        "test": assessment.test,
        "with": claim.format_ablations(),
        "cause": f"{claim.cause.capitalize()}. {claim.evidence}".strip() if claim.cause else "",
        "note": "" if claim.cause else claim.remark,
    }
    return {label: text for label, text in facts.items() if text}


def build_headline_table(reproduction: Reproduction) -> pd.DataFrame:
    """Return the headline claims beside our values, under the settings in force and under the first other reading."""
    rows = []
    for claim in reproduction.findings.claims:
        if claim.is_headline:
            rows.append(
                {
                    "claim": f"{claim.statement} ({claim.source})",
                    "paper": claim.paper_value,
                    "ours": claim.assessment.measured,
                    "verdict": claim.verdict,
                    "other reading": claim.format_ablations(max_count=1),
                }
            )
    return pd.DataFrame(rows)


def build_page(reproduction: Reproduction) -> Page:
    """Return the report: the summary, the figures, the differences by cause, and then the other claims."""
    findings = reproduction.findings
    claim_groups = {
        f"Differences: {cause}": [claim for claim in findings.claims if claim.cause == cause] for cause in CAUSES
    }
    claim_groups["Other claims"] = [claim for claim in findings.claims if claim.cause is None]
    sections = [
        Section("Headline claims", table=build_headline_table(reproduction)),
        *map(Section.from_chart, findings.charts),
        *(Section(title, cards=list(map(_build_card, claims))) for title, claims in claim_groups.items()),
        Section("Distance from the optimum", [findings.distance_note], table=findings.distances),
        Section("Settings", ["Change one with --set KEY=VALUE."], table=reproduction.settings),
        Section("Protocol", items=findings.protocol),
        *(Section(table.title, table=table.frame, max_rows=MAX_TABLE_ROWS) for table in findings.tables),
    ]
    title = f"slaplan · the {reproduction.problem} paper reproduced"
    return Page(title, [*reproduction.answer(), findings.citation], sections)


def _build_card(claim: Claim) -> Card:
    return Card(claim.verdict, f"{claim.statement} ({claim.source})", list_claim_facts(claim))
