"""Seeded families of scenarios. Each generator returns the arguments of `Placement`."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from slaplan.core.arrays import Bools, Floats, Ints, concatenate_ranges
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import Count, NonNegative, Share
from slaplan.core.types import SettingValues
from slaplan.problems.placement.primitives import SECONDS_PER_HOUR
from slaplan.problems.placement.readers.columns import COMPANY_TYPES
from slaplan.problems.placement.response_model import draw_normal_factors

Size = Annotated[int, Field(ge=1, le=1_500_000)]
Positive = Annotated[float, Field(gt=0)]

MAX_GENERATED_REQUESTS = 2_500_000
HOURS_PER_QUARTER = 2160.0
MIN_CONTRACT_HOURS = 72

# The values of the paper's table 2 and section 4.2.
EDITIONS = ("standard", "professional", "enterprise")
CAPACITY_FACTORS = np.array([1, 2, 10])  # of the small, medium and large VM
HOURLY_PRICES = (0.12, 0.48, 0.96)
LIMIT_SECONDS = {"rent": 5, "resize": 3, "upgrade": 10, "move": 10}
TRANSFER_SECONDS_PER_GB = 0.8
ACCOUNTS_PER_GB = 2
PAPER_VARIATION = 0.5  # the coefficient of variation of every parameter (section 4.1.1)

# The account ranges of the editions in the family "paper-like".
MIN_ACCOUNTS = np.array([1, 11, 21])
MAX_ACCOUNTS = np.array([10, 20, 60])

# The catalogue of the family "snapshot".
MEMORY_PER_CORE = {"compute": 1, "balanced": 2, "standard": 4, "memory": 8, "bigmemory": 16}  # GB, by type family
CORE_COUNTS = (96, 32, 8, 16, 64, 4, 48, 2, 24, 80)
PRICE_PER_CORE = 0.032
PRICE_PER_GB = 0.0043


def generate_paper_like_scenario(*, size: Size = 50, seed: Count = 0) -> SettingValues:
    """Generate `size` tenants that arrive over a quarter of a year, on the paper's VMs. Half of them grow once."""
    rng = np.random.default_rng(seed)
    start = rng.uniform(0, HOURS_PER_QUARTER, size).round(2)
    length = rng.normal(HOURS_PER_QUARTER, HOURS_PER_QUARTER / 2, size).clip(MIN_CONTRACT_HOURS).round(2)
    edition = rng.integers(len(EDITIONS), size=size)
    accounts = rng.integers(MIN_ACCOUNTS[edition], MAX_ACCOUNTS[edition], endpoint=True)
    interest = rng.integers(1, 10, size, endpoint=True)
    company = rng.integers(len(COMPANY_TYPES), size=size)
    growing = np.flatnonzero(rng.random(size) < 0.5)
    growth_time = (start[growing] + rng.uniform(0.1, 0.9, len(growing)) * length[growing]).round(2)
    growth = np.rint(interest[growing] * rng.uniform(0.5, 1.5, len(growing))).clip(1).astype(int)

    tenant = np.concatenate([np.arange(size), growing])
    accounts = np.concatenate([accounts, accounts[growing] + growth])
    requests = _build_request_table(
        tenant,
        start=np.concatenate([start, growth_time]),
        end=(start + length).round(2)[tenant],
        edition=np.searchsorted(MAX_ACCOUNTS[:-1], accounts),
        company=company[tenant],
        accounts=accounts,
        future_interest=interest[tenant],
    )
    return _build_paper_arguments(requests, small_accounts=10, boot_seconds=300, penalty_per_second=3, fixed_penalty=1)


def generate_paper_scenario(
    *,
    size: Size = 500,
    seed: Count = 0,
    arrival_rate: Positive = 425.0,
    upgrade_share: Annotated[float, Field(ge=0, le=0.9)] = 0.5,
    product_share: Share = 0.3,
    growth_share: Share = 0.25,
    high_credit_share: Share = 0.5,
    overclaim: Annotated[float, Field(gt=-1)] = 0.0,
    boot_minutes: NonNegative = 10.0,
    penalty_per_second: NonNegative = 7.5,
    fixed_penalty: NonNegative = 1.0,
    contract_hours: Positive = HOURS_PER_QUARTER,
    contract_variation: Share = PAPER_VARIATION,
    small_accounts: Annotated[int, Field(ge=2)] = 10,
) -> SettingValues:
    """Generate the workload of the paper's experiments (section 4.1). Each default is the middle of its range there.

    `arrival_rate` is in tenants per second. `upgrade_share` of all requests are upgrades, and `product_share` of
    those change the edition, as far as higher editions remain; the others add `growth_share` of a small VM's
    accounts on average. A tenant announces its next growth divided by its credit factor, times 1 + `overclaim`, so
    neither of them changes the demand.
    `contract_variation` is the coefficient of variation of the contracts' lengths.
    The paper gives no `product_share`, `growth_share`, `contract_hours`, `small_accounts` (its m) or
    `fixed_penalty` (its alpha).
    """
    if size / (1 - upgrade_share) > MAX_GENERATED_REQUESTS:
        limit = f"{MAX_GENERATED_REQUESTS:,} requests"
        message = f"{size:,} tenants with an upgrade_share of {upgrade_share:g} make over {limit}."
        raise InputError(Fault(message, "generate", key="generate.size", remedy="Lower generate.size."))
    rng = np.random.default_rng(seed)

    def draw_normal(mean: float | Floats, count: int, variation: float = PAPER_VARIATION) -> Floats:
        return mean * draw_normal_factors(rng, variation, count)

    start = np.cumsum(rng.exponential(1 / (SECONDS_PER_HOUR * arrival_rate), size))
    length = draw_normal(contract_hours, size, contract_variation)
    max_accounts = small_accounts * CAPACITY_FACTORS
    min_accounts = np.append(1, max_accounts[:-1] + 1)
    edition = rng.integers(len(EDITIONS), size=size)
    accounts = np.rint(draw_normal((min_accounts + max_accounts)[edition] / 2, size))
    accounts = accounts.clip(min_accounts[edition], max_accounts[edition])
    has_high_credit = rng.random(size) < high_credit_share
    credit = np.where(has_high_credit, rng.uniform(1, 1.5, size), rng.uniform(0.05, 0.99, size)).round(2)

    request_counts = rng.geometric(1 - upgrade_share, size)
    tenant, rank = concatenate_ranges(np.zeros(size, dtype=np.int64), request_counts)
    first_request = np.arange(len(tenant)) - rank

    def accumulate_by_tenant(increments: np.ndarray) -> np.ndarray:
        """Return each tenant's running sum, which excludes the increment of its first request."""
        total = np.cumsum(increments)
        return total - total[first_request]

    is_product_upgrade = _select_product_upgrades(rng, tenant, rank, len(EDITIONS) - 1 - edition, product_share)
    edition = edition[tenant] + accumulate_by_tenant(is_product_upgrade)
    next_growth = np.rint(draw_normal(growth_share * small_accounts, len(tenant))).clip(1)
    growth = accumulate_by_tenant(np.where(is_product_upgrade, 0, np.roll(next_growth, 1)))
    # A tenant starts small enough for all of its growth to fit on the largest VM.
    total_growth = growth[np.cumsum(request_counts) - 1]
    accounts = np.minimum(accounts, max_accounts[-1] - total_growth).clip(1)
    interest = next_growth / credit[tenant]  # eq. 2
    jitter = np.where(rank > 0, rng.uniform(-0.4, 0.4, len(tenant)), 0.0)
    elapsed_fraction = (rank + jitter) / request_counts[tenant]
    requests = _build_request_table(
        tenant,
        start=start[tenant] + elapsed_fraction * length[tenant],
        end=(start + length)[tenant],
        edition=edition,
        company=rng.integers(len(COMPANY_TYPES), size=size)[tenant],
        accounts=np.minimum(accounts[tenant] + growth, max_accounts[-1]).astype(int),
        future_interest=(interest * (1 + overclaim)).round(2),
        credit_factor=credit[tenant],
    )
    return _build_paper_arguments(requests, small_accounts, 60 * boot_minutes, penalty_per_second, fixed_penalty)


def _select_product_upgrades(
    rng: np.random.Generator, tenant: Ints, rank: Ints, max_counts: Ints, share: float
) -> Bools:
    """Mark a random `share` of the requests with a `rank` above 0, but at most `max_counts[i]` of tenant i's."""
    # Each tenant's first request stays first, and its upgrades are shuffled.
    order = np.argsort(tenant + np.where(rank > 0, rng.uniform(0.1, 0.9, len(rank)), 0.0))
    candidates = order[(rank > 0) & (rank <= max_counts[tenant])]
    is_selected = np.zeros(len(rank), dtype=bool)
    is_selected[rng.permutation(candidates)[: round(share * np.count_nonzero(rank))]] = True
    return is_selected


def generate_snapshot_scenario(
    *, size: Size = 300, seed: Count = 0, types: Annotated[int, Field(ge=1, le=50)] = 50
) -> SettingValues:
    """Generate `size` services with CPU and memory demands, and `types` VM types from five families in ten sizes."""
    rng = np.random.default_rng(seed)
    cpu = (np.rint(4 * rng.lognormal(0.7, 0.9, size)) / 4).clip(0.25, 32)
    memory = (np.rint(4 * cpu * rng.lognormal(1.2, 0.7, size)) / 4).clip(0.25, 256)
    shapes = [(family, cores) for cores in CORE_COUNTS for family in MEMORY_PER_CORE]
    family_count = len(MEMORY_PER_CORE)
    shapes[:family_count] = reversed(shapes[:family_count])  # The first type can then host any service.
    vm_types = pd.DataFrame(
        [(f"{family}-{cores}", cores, cores * MEMORY_PER_CORE[family]) for family, cores in shapes[:types]],
        columns=["type", "cpu", "memory"],
    )
    list_price = PRICE_PER_CORE * vm_types["cpu"] + PRICE_PER_GB * vm_types["memory"]
    vm_types.insert(1, "price", (list_price * rng.uniform(0.9, 1.1, types)).round(4))
    requests = pd.DataFrame({"tenant": _format_tenant_names(np.arange(size)), "cpu": cpu, "memory": memory})
    return {"requests": requests, "vm_types": vm_types, "resources": ["cpu", "memory"]}


def _format_tenant_names(tenant: Ints) -> pd.Index:
    return "t" + pd.Index(tenant, dtype="int64[pyarrow]").astype("str")


def _build_request_table(tenant: Ints, edition: Ints, company: Ints, **columns: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame({"tenant": _format_tenant_names(tenant), **columns}).assign(
        edition=pd.Index(EDITIONS)[edition],
        data_gb=columns["accounts"] / ACCOUNTS_PER_GB,
        company_type=pd.Index(COMPANY_TYPES)[company],
    )
    return table.sort_values("start", kind="stable", ignore_index=True)


def _build_paper_arguments(
    requests: pd.DataFrame, small_accounts: int, boot_seconds: float, penalty_per_second: float, fixed_penalty: float
) -> SettingValues:
    """Return the arguments of `Placement` for `requests` with the paper's VM types and response time limits."""
    vm_types = pd.DataFrame(
        {
            "type": ["small", "medium", "large"],
            "price": HOURLY_PRICES,
            "boot_seconds": boot_seconds,
            "editions": [" ".join(EDITIONS[:count]) for count in (1, 2, 3)],
            "accounts": small_accounts * CAPACITY_FACTORS,
        }
    )
    limits = {
        kind: {"limit_seconds": seconds, "penalty_per_second": penalty_per_second}
        for kind, seconds in LIMIT_SECONDS.items()
    }
    return {
        "requests": requests,
        "vm_types": vm_types,
        "resources": ["accounts"],
        "transfer_seconds_per_gb": TRANSFER_SECONDS_PER_GB,
        "sla": {"fixed_penalty": fixed_penalty, **limits},
    }


FAMILIES: dict[str, Callable[..., SettingValues]] = {
    "paper-like": generate_paper_like_scenario,
    "paper": generate_paper_scenario,
    "snapshot": generate_snapshot_scenario,
}
