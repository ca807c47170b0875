"""The report page of one result. The problem's `ProblemSpec` supplies the components that are specific to it."""

from collections.abc import Sequence

import pandas as pd

from slaplan.core.formatting import format_value
from slaplan.core.problem_registry import load_spec
from slaplan.core.result import Result
from slaplan.methods.models import SOLVER_INFEASIBLE_CAUSE
from slaplan.reports.pages import Page, Section

_REMEDIES = {
    "time_limit": "Raise the time limit.",
    "iteration_limit": "Raise the number of iterations, or give a time limit in their place.",
    "interrupted": "Run it again without interrupting it.",
    "crashed": "The notes say why the run ended. If the memory ran out, use fewer threads or a smaller scenario.",
}


def build_result_page(result: Result) -> Page:
    """Return the report of `result`. Without a valid plan, it lists the violations or the causes of infeasibility."""
    spec = load_spec(result.problem.kind)
    assumptions = Section("Assumptions", facts=spec.list_assumptions(result.problem))
    notes = Section("Notes", items=result.notes)
    provenance = Section("How it was found", facts=_list_run_facts(result))
    title = f"slaplan · {result.problem.kind}"
    if not result.valid:
        causes = Section("Rules that it breaks" if result.evaluation else "Causes", items=result.faults)
        return Page(title, describe_result(result), [causes, notes, assumptions, provenance])
    tiles = {"cost": result.cost, "no plan costs less than": result.bound, "gap": result.gap}
    sections = [
        notes,
        *build_listings(result),
        assumptions,
        Section("Cost breakdown", table=_build_breakdown_table(result)),
        *map(Section.from_chart, spec.build_charts(result)),
        *([result.commitment_report.build_chart_section()] if result.commitment_report else []),
        *spec.build_details(result),
        provenance,
    ]
    formatted_tiles = {name: format_value(value, name) for name, value in tiles.items()} | {"status": result.status}
    return spec.revise_page(result, Page(title, describe_result(result), sections, formatted_tiles))


def describe_result(result: Result) -> list[str]:
    """Return the recommendation, or the reason why there is none, as sentences. The first is the headline."""
    if result.status == "infeasible":
        return describe_infeasibility(result.infeasibility_causes)
    objectives = _describe_objectives(result)
    if result.status == "unknown" and result.objective and result.objective.value is not None:
        return ["The model's solution is not a plan: see the notes.", *objectives]
    if result.status == "unknown":
        return ["No plan was found.", f"That does not show that none exists. {_get_remedy(result)}"]
    if result.valid:
        sentences = [
            *load_spec(result.problem.kind).describe_result(result),
            *(result.commitment_report.describe_levels() if result.commitment_report else []),
            *objectives,
            _describe_gap(result),
        ]
    else:
        sentences = [
            "This plan breaks the rules.",
            "Its cost cannot be compared with that of a valid plan.",
            *objectives,
        ]
    if result.cut_off:
        warning = f"{result.method} was cut off before it finished, so this is not the plan that it would give."
        return [warning, _REMEDIES.get(result.stop_reason, _REMEDIES["time_limit"]), *sentences]
    return sentences


def _describe_objectives(result: Result) -> list[str]:
    """Return a sentence for each objective of a model, unless the figures of the cost say the same."""
    if result.valid and not result.has_custom_objective:
        return []
    sentences = []
    for objective in result.objectives:
        verb = "Maximising" if objective.sense == "maximize" else "Minimising"
        bound = "no bound" if objective.bound is None else f"the bound {format_value(objective.bound)}"
        sentences.append(
            f"{verb} {objective.name} gave {format_value(objective.value)} with {bound}: {objective.status}."
        )
    return sentences


def describe_infeasibility(causes: Sequence[str]) -> list[str]:
    """Return the sentences for a problem that is proven infeasible. The caller lists `causes` below it."""
    if any(cause != SOLVER_INFEASIBLE_CAUSE for cause in causes):
        remedy = "Relax one of the causes below."
    else:
        remedy = "The proof names no single cause. `slaplan explain` finds the scenario's rules that conflict."
    return ["No plan can keep all the rules.", f"This is proven. {remedy}"]


def _get_remedy(result: Result) -> str:
    """Return what to change after a run without a plan."""
    if result.stop_reason in _REMEDIES:
        return _REMEDIES[result.stop_reason]
    if result.cut_off:
        return _REMEDIES["time_limit"]
    if result.method.partition(":")[0] in ("auto", "model"):
        return f"{result.method} ended before any limit: see the notes."
    return f"{result.method} ended before any limit. Use the method auto."


def build_listings(result: Result) -> list[Section]:
    """Return the tables that are part of the recommendation, which the terminal shows too."""
    sections = load_spec(result.problem.kind).build_listings(result) if result.valid else []
    return [*sections, result.commitment_report.build_listing()] if result.commitment_report else sections


def _describe_gap(result: Result) -> str:
    if result.status == "optimal":
        return "It is proven that no plan costs less."
    if result.cost is None or result.bound is None:
        return "How much less another plan could cost is not known."
    # The gap is a share of the cost only where the cost is the larger in magnitude, which a profit or 0 is not.
    share = f" ({result.gap:.2%})" if result.cost >= abs(result.bound) else ""
    return f"The best possible plan costs at most {format_value(result.cost - result.bound)} less{share}."


def _build_breakdown_table(result: Result) -> pd.DataFrame:
    components = {name.replace("_", " "): amount for name, amount in result.breakdown.items() if amount}
    return pd.DataFrame({"part": [*components, "total"], "amount": [*components.values(), result.cost]}).astype(
        {"amount": float}
    )


def _list_run_facts(result: Result) -> dict[str, str]:
    options = ", ".join(f"{key} = {value}" for key, value in result.options.items() if value is not None)
    facts = {"method": result.method, "options": options, "seed": "" if result.seed is None else str(result.seed)}
    if result.sees_future:
        facts["sees the future"] = "yes: it uses input that an online method does not have yet"
    duration = f"{result.seconds:.2f} s"
    if result.method_seconds is not None:
        duration += f", of which the method used {format_value(result.method_seconds, 'method_seconds')} s"
    return {name: value for name, value in facts.items() if value} | {"time": duration}
