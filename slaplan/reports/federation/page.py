"""The problem-specific content of the report of a federation result."""

import numpy as np
import pandas as pd

from slaplan.core.formatting import format_count, format_duration, format_value
from slaplan.core.result import Result
from slaplan.problems.federation import Federation
from slaplan.problems.federation.plan import Plan
from slaplan.problems.federation.stays import Stays
from slaplan.problems.federation.usage import MILLI
from slaplan.reports.charts import Chart
from slaplan.reports.pages import Section

MAX_LISTED_NAMES = 5
LOOSE_BOUND_NOTE = (
    "The bound supposes that partners send this provider all the paying work they can, so its gap is wide."
)


def describe_result(result: Result[Plan]) -> list[str]:
    """Return the profit, the costs and the SLA violations as sentences."""
    problem = _get_problem(result)
    metrics = result.metrics
    breakdown = result.breakdown
    subject = "The federation" if problem.account is None else f"Provider {problem.settings.account}"
    outcome = f"makes a {'profit' if metrics['profit'] >= 0 else 'loss'} of {format_value(abs(metrics['profit']))}"
    money = f"Its customers pay {format_value(metrics['revenue'])}. Hosts cost {format_value(breakdown['hosts'])}"
    money += f" and SLA penalties {format_value(metrics['penalties'])}."
    balance = sum(amount for part, amount in breakdown.items() if part.endswith(("_paid", "_received")))
    if problem.account is not None and balance:
        money += f" On balance it {'pays' if balance > 0 else 'is paid'} {format_value(abs(balance))}"
        money += f" {'to' if balance > 0 else 'by'} partners."
    sentences = [
        f"{subject} {outcome} in {_format_period(problem)}, with {format_count(metrics['migrations'], 'migration')}.",
        money,
        _describe_sla_violations(result),
        f"The cost, {format_value(result.cost)}, is that revenue less the profit. "
        "Customers pay the same under every plan, so whatever a plan saves in cost it adds to profit.",
    ]
    if problem.account is not None and result.status != "optimal":
        sentences.append(LOOSE_BOUND_NOTE)
    return sentences


def _describe_sla_violations(result: Result[Plan]) -> str:
    metrics = result.metrics
    if not metrics["vms_in_breach"]:
        return "Every SLA is kept."
    shortages = [
        f"{format_value(metrics[name])} {unit}"
        for name, unit in (("missing_ghz_hours", "GHz-hours of CPU"), ("missing_gb_hours", "GB-hours of RAM"))
        if metrics[name]
    ]
    missing = (
        f"; in all they miss {' and '.join(shortages)}" if shortages else ", by downtime or by too many migrations"
    )
    return f"The SLA is broken for {format_count(metrics['vms_in_breach'], 'VM')}{missing}."


def list_assumptions(problem: Federation) -> dict[str, str]:
    """Return the scenario's main parameters as text, by name."""
    settings = problem.settings
    names = problem.providers.name
    ghz, gb = problem.hosts.capacity.sum(axis=0) / MILLI
    broker_count = int((~problem.has_hosts).sum())
    triggers = settings.triggers
    seconds = settings.downtime
    ram_downtime = f", and {seconds.per_gb:g} s a GB" if seconds.per_gb else ""
    sellers = names[np.flatnonzero(problem.terms.exist.any(axis=0))].tolist()
    assumptions = {
        "account": "all providers together; their payments to each other cancel"
        if problem.account is None
        else f"{settings.account}; a method decides for it alone, and its partners keep their listed strategies",
        "period": f"{_format_period(problem)}, "
        f"in {format_count(problem.ticks, 'tick')} of {settings.tick_seconds:,g} s",
        "providers": _format_names(names.tolist())
        + (f"; {broker_count:,} of them without hosts" if broker_count else ""),
        "hosts": f"{len(problem.hosts.name):,} in {format_count(len(problem.centres.name), 'data centre')}, "
        f"with {ghz:,.1f} GHz and {gb:,.1f} GB in all",
        "VMs": f"{len(problem.usage.names):,}, in the SLA categories "
        + _format_names(problem.table("categories")["category"].tolist()),
        "outsourcing": f"sold by {_format_names(sellers)}" if sellers else "none: there are no terms",
        "rescheduling": f"a host above {triggers.at_risk:.0%} for two ticks, or above {triggers.urgent:.0%} once",
        "a migration's downtime": f"{seconds.host:g} s in a data centre, "
        f"{seconds.data_centre:g} s between two, {seconds.provider:g} s between providers{ram_downtime}",
        "money": "in the currency of the scenario's prices, over the whole period",
    }
    scaled = [f"{name.replace('_', ' ')} times {factor:g}" for name, factor in settings.scale if factor != 1]
    changes = [*scaled, *(f"{key} = {value}" for key, value in settings.edits.items())]
    return assumptions | ({"changed": _format_names(changes)} if changes else {})


def build_charts(result: Result[Plan]) -> list[Chart]:
    """Build the charts of money flows, payments, load and migrations."""
    from slaplan.reports.federation.charts import money, timeline

    totals = _get_problem(result).compute_account_totals(result.require_plan())
    charts_or_none = (
        money.build_money_chart(totals),
        money.build_trade_chart(totals),
        timeline.build_load_chart(totals),
        timeline.build_migration_chart(totals),
    )
    return [chart for chart in charts_or_none if chart]


def build_details(result: Result[Plan]) -> list[Section]:
    """Build the tables of accounts and of the VMs with the most migrations."""
    problem = _get_problem(result)
    totals = problem.compute_account_totals(result.require_plan())
    accounts = totals.to_frame()
    accounts["from_partners"] = accounts["outsourcing_received"] + accounts["compensation_received"]
    accounts["to_partners"] = accounts["outsourcing_paid"] + accounts["compensation_paid"]
    columns = ["revenue", "from_partners", "to_partners", "hosts", "penalties", "profit"]
    providers, centres = (accounts[accounts["level"] == level] for level in ("provider", "data_centre"))
    sections = [
        Section(
            "Accounts by provider",
            ["Payments between partners are fees and compensation. accounts.csv has every line."],
            table=providers[["provider", *columns]],
        )
    ]
    if problem.account is not None:
        centres = centres[centres["provider"] == problem.settings.account]
    if len(centres := centres[centres[columns].any(axis=1)]) > centres["provider"].nunique():
        sections.append(Section("Accounts by data centre", table=centres[["provider", "data_centre", *columns]]))
    if result.metrics["migrations"]:
        sections.append(
            Section("The VMs that migrate most", table=_tabulate_migration_counts(problem, totals.stays), max_rows=10)
        )
    return sections


def _tabulate_migration_counts(problem: Federation, stays: Stays) -> pd.DataFrame:
    count = np.bincount(stays.vm[stays.is_migration])
    involves_account = np.isin(stays.owner, problem.controlled_providers) | np.isin(
        stays.seller, problem.controlled_providers
    )
    vms = np.intersect1d(np.flatnonzero(count), stays.vm[involves_account])
    vms = vms[np.argsort(-count[vms], kind="stable")]
    table = problem.table("vms").iloc[vms][["vm", "provider", "category"]]
    limits = [f"{limit:,.0f}" if limit < np.inf else "any" for limit in problem.vms.max_migrations[vms].tolist()]
    return table.assign(migrations=count[vms], its_SLA_allows=limits)


def _get_problem(result: Result[Plan]) -> Federation:
    assert isinstance(result.problem, Federation)
    return result.problem


def _format_period(problem: Federation) -> str:
    return format_duration(problem.ticks * problem.settings.tick_seconds)


def _format_names(names: list[str]) -> str:
    text = ", ".join(names[:MAX_LISTED_NAMES])
    return f"{text} and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else text
