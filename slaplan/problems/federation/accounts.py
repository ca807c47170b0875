"""Replays a plan against the usage and computes each provider's revenue, costs and penalties."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints, mark_run_starts
from slaplan.core.problem import TOLERANCE
from slaplan.problems.federation.auction import compute_final_bids, compute_first_bids
from slaplan.problems.federation.instance import Instance
from slaplan.problems.federation.settings import FEDERATION_ACCOUNT
from slaplan.problems.federation.shortage import compute_shortage_by_stay
from slaplan.problems.federation.stays import Stays
from slaplan.problems.federation.usage import CPU, MILLI, RAM

PENALTY_LINES = ("downtime_penalty", "migration_penalty", "cpu_penalty", "ram_penalty")
EXPENSE_LINES = ("hosts", *PENALTY_LINES, "outsourcing_paid", "compensation_paid")
PARTNER_INCOME_LINES = ("outsourcing_received", "compensation_received")
OUTSOURCED_LABEL = "(outsourced)"


@dataclass(frozen=True)
class AccountTotals:
    """The line items of a valid plan, by cost centre.

    The cost centres are the data centres, followed by one for each provider's outsourced VMs.

    Attributes
    ----------
    problem : Instance
        The problem that the plan solves.
    lines : dict of str to ndarray
        The amount of each line item, with shape (cost centres,).
    metrics : dict of str to float
        The migration counts and SLA violations of the scenario's `account`.
    stays : Stays
        The intervals during which each VM stays on one host.
    payments : ndarray
        The fee minus the compensation that the owner pays the seller, with shape (stays,).
    load : ndarray
        The load in thousandths of a GHz or GB, with shape (hosts, 2, ticks).
    """

    problem: Instance
    lines: dict[str, Floats]
    metrics: dict[str, float]
    stays: Stays
    payments: Floats
    load: Ints

    @property
    def provider(self) -> Ints:
        """The provider index of each cost centre."""
        return np.append(self.problem.centres.provider, np.arange(len(self.problem.providers.name)))

    def compute_line_totals(self) -> dict[str, Floats]:
        """Return `lines` with the derived lines "penalties", "cost" and "profit"."""
        lines = self.lines
        expenses = np.sum([lines[line] for line in EXPENSE_LINES], axis=0)
        cost = expenses - np.sum([lines[line] for line in PARTNER_INCOME_LINES], axis=0)
        penalties = np.sum([lines[line] for line in PENALTY_LINES], axis=0)
        return lines | {"penalties": penalties, "cost": cost, "profit": lines["revenue"] - cost}

    def sum_lines(self, provider: int | None) -> dict[str, float]:
        """Sum each line over the cost centres of `provider`, or over all if it is None."""
        selection = slice(None) if provider is None else self.provider == provider
        totals = {line: float(amounts[selection].sum()) for line, amounts in self.compute_line_totals().items()}
        if provider is None:
            # Payments between providers cancel. Omitting them keeps their rounding error out of the cost.
            cost = totals["hosts"] + totals["penalties"]
            totals |= {"cost": cost, "profit": totals["revenue"] - cost}
        return totals

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each cost centre, each provider and the federation, distinguished by `level`."""
        names = self.problem.providers.name
        labels = np.array([*self.problem.centres.name, *[OUTSOURCED_LABEL] * len(names)])
        amounts = pd.DataFrame(self.compute_line_totals())
        centre_rows = amounts.assign(level="data_centre", provider=names[self.provider], data_centre=labels)
        levels = [
            centre_rows.iloc[np.argsort(self.provider, kind="stable")],
            amounts.groupby(self.provider).sum().assign(level="provider", provider=names, data_centre=""),
            pd.DataFrame([self.sum_lines(None)]).assign(level=FEDERATION_ACCOUNT, provider="", data_centre=""),
        ]
        return pd.concat(levels, ignore_index=True)[["level", "provider", "data_centre", *amounts.columns]]


def compute_accounts(problem: Instance, stays: Stays) -> AccountTotals:
    """Compute the line items of the plan that consists of `stays`."""
    vms = problem.vms
    hosts = problem.hosts
    vm = stays.vm
    load, total_use = _replay_stays(problem, stays)
    shortage = compute_shortage_by_stay(problem, stays, load)
    shortage_penalty = shortage * vms.shortage_penalty[vm]
    downtime, excess_downtime, is_excess_migration = _compute_migration_excess(problem, stays)
    downtime_penalty = excess_downtime * vms.downtime_penalty[vm]
    migration_penalty = np.where(is_excess_migration, vms.migration_penalty[vm], 0.0)

    list_price = ((total_use - shortage) * problem.terms.price[stays.owner, stays.seller]).sum(axis=1)
    fee = list_price * _compute_price_factors(problem, stays, load)
    # A seller is liable for migrations between its hosts, but not for the one that starts its contract.
    liability = shortage_penalty.sum(axis=1) + np.where(stays.starts_contract, 0, downtime_penalty + migration_penalty)
    compensation = liability * problem.terms.compensation[stays.owner, stays.seller]

    centre_count = len(problem.centres.name)
    seller_centre = hosts.centre[stays.host]
    owner_centre = np.where(stays.owner == stays.seller, seller_centre, centre_count + stays.owner)
    source_centre = np.roll(owner_centre, 1)  # a migration is charged to the cost centre that the VM leaves

    def sum_by_centre(cost_centre: Ints, amounts: Floats) -> Floats:
        return np.bincount(cost_centre, amounts, centre_count + len(problem.providers.name))

    revenue = vms.price[vm] * (stays.end - stays.start) + (total_use * vms.use_price[vm]).sum(axis=1)
    host_cost = hosts.price * problem.ticks + hosts.power_price * _count_powered_ticks(problem, stays)
    lines = {
        "revenue": sum_by_centre(owner_centre, revenue),
        "hosts": sum_by_centre(hosts.centre, host_cost),
        "downtime_penalty": sum_by_centre(source_centre, downtime_penalty),
        "migration_penalty": sum_by_centre(source_centre, migration_penalty),
        "cpu_penalty": sum_by_centre(owner_centre, shortage_penalty[:, CPU]),
        "ram_penalty": sum_by_centre(owner_centre, shortage_penalty[:, RAM]),
        "outsourcing_paid": sum_by_centre(owner_centre, fee),
        "compensation_paid": sum_by_centre(seller_centre, compensation),
        "outsourcing_received": sum_by_centre(seller_centre, fee),
        "compensation_received": sum_by_centre(owner_centre, compensation),
    }
    is_in_account = np.isin(stays.owner, problem.controlled_providers)
    is_in_breach = (excess_downtime > 0) | is_excess_migration | (shortage > 0).any(axis=1)
    tick_hours = problem.settings.tick_hours
    metrics = {kind: int(mask.sum()) for kind, mask in classify_migrations(problem, stays).items()} | {
        "vms_in_breach": len(np.unique(vm[is_in_account & is_in_breach])),
        "downtime_seconds": float(downtime[is_in_account].sum()),
        "missing_ghz_hours": float(shortage[is_in_account, CPU].sum() * tick_hours / MILLI),
        "missing_gb_hours": float(shortage[is_in_account, RAM].sum() * tick_hours / MILLI),
    }
    return AccountTotals(problem, lines, metrics, stays, fee - compensation, load)


def _replay_stays(problem: Instance, stays: Stays) -> tuple[Ints, Ints]:
    """Return the load (hosts, 2, ticks), and each stay's use summed over its ticks (stays, 2)."""
    load = np.zeros((len(problem.hosts.name), 2, problem.ticks), np.int32)
    total_use = np.empty((len(stays.vm), 2), np.int64)
    hosts = stays.host.tolist()
    starts = stays.start.tolist()
    ends = stays.end.tolist()
    for first, last in pairwise([*np.flatnonzero(mark_run_starts(stays.vm)).tolist(), len(hosts)]):
        vm_use = problem.usage.use[stays.vm[first]]
        for host, start, end in zip(hosts[first:last], starts[first:last], ends[first:last], strict=True):
            host_load = load[host, :, start:end]
            host_load += vm_use[:, start:end]
        if last - first == 1:
            np.add.reduce(vm_use, axis=1, out=total_use[first])
        else:  # the use between two stays is 0, so each sum may run up to the next start
            total_use[first:last] = np.add.reduceat(vm_use, starts[first:last], axis=1, dtype=np.int64).T
    return load, total_use


def _compute_migration_excess(problem: Instance, stays: Stays) -> tuple[Floats, Floats, Bools]:
    """Compare the migration that begins each stay with the VM's SLA.

    Returns its downtime in seconds, the seconds above the allowance, and whether it exceeds `max_migrations`.
    """
    ram_use = problem.usage.use[stays.vm, RAM, stays.start - 1]
    downtime = np.where(stays.is_migration, problem.compute_downtime(np.roll(stays.host, 1), stays.host, ram_use), 0.0)
    cumulative = (
        pd.DataFrame({"downtime": downtime, "count": stays.is_migration.astype(int)}).groupby(stays.vm).cumsum()
    )
    total_downtime = cumulative["downtime"].to_numpy()
    allowance = problem.vms.allowed_downtime[stays.vm]
    exceeds_allowance = total_downtime > allowance * (1 + TOLERANCE)
    excess_downtime = np.where(exceeds_allowance, (total_downtime - allowance).clip(0, downtime), 0.0)
    exceeds_limit = cumulative["count"].to_numpy() > problem.vms.max_migrations[stays.vm]
    return downtime, excess_downtime, stays.is_migration & exceeds_limit


def _compute_price_factors(problem: Instance, stays: Stays, load: Ints) -> Floats:
    """Return the share of the list price that each stay is charged. A bid applies until the VM leaves the bidder."""
    factors = np.ones(len(stays.vm))
    auctioned = np.flatnonzero(stays.is_auction)
    if len(auctioned):
        start = stays.start[auctioned]
        ticks, tick_index = np.unique(start, return_inverse=True)
        previous_load = np.array([load[hosts][:, :, ticks - 1].sum(axis=0) for hosts in problem.host_slices])
        previous_load[:, :, ticks == 0] = 0
        first_bids = compute_first_bids(problem, previous_load.transpose(2, 0, 1))[tick_index]
        observed_tick = np.where(stays.is_migration[auctioned], start - 1, start)
        use = problem.usage.use[stays.vm[auctioned], :, observed_tick]
        final_bids = compute_final_bids(problem, stays.owner[auctioned], use, first_bids)
        factors[auctioned] = final_bids[np.arange(len(auctioned)), stays.seller[auctioned]]
    return factors[stays.starts_contract][np.cumsum(stays.starts_contract) - 1]


def _count_powered_ticks(problem: Instance, stays: Stays) -> Ints:
    """Count, for each host, the ticks in which it runs at least one VM."""
    offset = stays.host * problem.ticks
    order = np.argsort(offset + stays.start)
    start = (offset + stays.start)[order]
    covered_end = np.maximum.accumulate((offset + stays.end)[order])
    added_ticks = covered_end - np.maximum(start, np.append(0, covered_end[:-1]))
    return np.bincount(stays.host[order], added_ticks, len(problem.hosts.name))


def classify_migrations(problem: Instance, stays: Stays) -> dict[str, Bools]:
    """Mark, by metric name, the stays that begin with a migration from or to the account's hosts, or an auction."""
    is_inbound = stays.is_migration & np.isin(stays.seller, problem.controlled_providers)
    is_outbound = stays.is_migration & np.isin(np.roll(stays.seller, 1), problem.controlled_providers)
    changes_centre = mark_run_starts(problem.hosts.centre[stays.host])
    return {
        "migrations": is_inbound | is_outbound,
        "migrations_in_centre": is_inbound & ~changes_centre,
        "migrations_between_centres": is_inbound & changes_centre & ~stays.starts_contract,
        "migrations_out": is_outbound & stays.starts_contract,
        "migrations_in": is_inbound & stays.starts_contract,
        "auctions": stays.is_auction & np.isin(stays.owner, problem.controlled_providers),
    }
