"""The claims of the paper's §5.1, each with the ablations that test why it might differ."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.types import SettingValues
from slaplan.reproductions.claims import Claim
from slaplan.reproductions.federation.experiments import BASELINE, WITHOUT_LSLT
from slaplan.reproductions.verdicts import Assessment, assess_direction, assess_effect, assess_level

FIRST_FIT_MIGRATIONS = 14_748
MAX_MMWF_MIGRATIONS = 573
MIN_MMWF_REDUCTION = 0.961

# The brokers act only when a data centre is full, so the ablations of their assumptions include this one.
PEAK_SIZED = "peak_utilisation=1"
# FirstFit moves VMs to hosts just below the trigger, so a packed start multiplies its migrations.
PACKED_START = "initial_placement=first-fit"
# Without a preference for large VMs, LSLT and LTLT need more migrations than MMLT to relieve a host.
ARRIVAL_ORDER = f"{PEAK_SIZED}, tie_break=arrival"
# The many small VMs that LSLT and LTLT select then leave the provider.
PARTNERS_ONLY = f"{ARRIVAL_ORDER}, broker_target=partners"
# Overloaded partners send VMs to provider 1 and hand its VMs back, which the auction is said to prevent.
BUSY_PARTNERS = f"{PEAK_SIZED}, materna_load=bitbrains"
# The literal text of §4 concentrates the downtime on few VMs.
MOST_USED_FIRST = f"{PEAK_SIZED}, ltlt_order=most-used"
# The spread of the list prices limits what the choice of a partner can save.
WIDE_PRICES = f"{PEAK_SIZED}, price_spread=2"
# If bids start at the list price, the auction's discount is only that of the second round.
LIST_PRICE_BIDS = f"{PEAK_SIZED}, idle_bid=1"

METRIC_NAMES = {
    "migrations_in_centre": "migrations inside the data centre",
    "migrations_with_partners": "migrations from and to partners",
    "migration_penalties": "penalties for downtime and migrations",
    "penalties": "penalties",
    "outsourcing_paid": "outsourcing costs",
    "vms_in_breach": "count of VMs with a broken SLA",
    "imbalance": "spread of the providers' CPU loads",
    "profit": "profit",
}


class Comparison(NamedTuple):
    """A claim that `metric` under `combination` differs from that under `reference`."""

    source: str
    metric: str
    combination: str
    reference: str
    paper_change: float | str  # relative, or "lower" or "higher" if the paper gives no size
    ablations: Sequence[str] = ()  # in addition to `PEAK_SIZED`
    is_headline: bool = False


SELECTION_ABLATIONS = (ARRIVAL_ORDER, PARTNERS_ONLY, BUSY_PARTNERS)
LTLT_ABLATIONS = (*SELECTION_ABLATIONS, MOST_USED_FIRST)
COMPARISONS = (
    Comparison("Fig. 3", "migrations_in_centre", "3", "1", -0.982),
    Comparison("Fig. 3", "migrations_in_centre", "3", "2", -0.539, [ARRIVAL_ORDER]),
    Comparison("Fig. 3", "migrations_with_partners", "4", "1", -0.695, LTLT_ABLATIONS),
    Comparison("Fig. 3", "migrations_with_partners", "4", "2", -0.968, LTLT_ABLATIONS),
    Comparison("Fig. 3", "migrations_with_partners", "4", "3", -0.816, LTLT_ABLATIONS),
    Comparison("Fig. 4", "penalties", "2", "1", -0.92),
    Comparison("Fig. 4", "penalties", "3", "1", -0.976),
    Comparison("Fig. 4", "penalties", "4", "1", -0.977, is_headline=True),
    Comparison("Fig. 4", "penalties", "3", "2", -0.665, SELECTION_ABLATIONS),
    Comparison("Fig. 4", "penalties", "4", "2", -0.677, LTLT_ABLATIONS),
    Comparison("Fig. 4", "penalties", "4", "3", -0.036, LTLT_ABLATIONS),
    Comparison("Fig. 4", "outsourcing_paid", "2", "1", -0.425, [WIDE_PRICES], is_headline=True),
    Comparison("Fig. 4", "outsourcing_paid", "3", "2", "higher"),
    Comparison("Fig. 4", "outsourcing_paid", "4", "1", -0.397, [WIDE_PRICES, LIST_PRICE_BIDS]),
    Comparison("Fig. 4", "outsourcing_paid", "4", "2", 0.045, [LIST_PRICE_BIDS]),
    Comparison("Fig. 4", "outsourcing_paid", "4", "3", -0.411, [WIDE_PRICES]),
    Comparison("Fig. 4", "profit", "2", "1", 0.086, [PACKED_START], is_headline=True),
    Comparison("Fig. 4", "profit", "3", "1", 0.052, [PACKED_START]),
    Comparison("Fig. 4", "profit", "4", "1", 0.05, [PACKED_START]),
    Comparison("Fig. 4", "profit", "2", "3", "higher"),
    Comparison("Fig. 4", "profit", "2", "4", "higher", [LIST_PRICE_BIDS]),
    Comparison("§5.1", "migration_penalties", WITHOUT_LSLT, "1", "lower"),
    Comparison("§5.1", "migration_penalties", "2", WITHOUT_LSLT, "lower", [ARRIVAL_ORDER, PARTNERS_ONLY]),
    Comparison("§5.1", "vms_in_breach", "4", "3", "lower", LTLT_ABLATIONS),
    Comparison("§5.1", "imbalance", "4", "2", "lower", [BUSY_PARTNERS]),
)


def list_ablation_combinations() -> dict[str, list[str]]:
    """Return the combinations that the claims compare under each ablation other than `PEAK_SIZED`."""
    combinations: dict[str, set[str]] = {}
    for comparison in COMPARISONS:
        for ablation in comparison.ablations:
            combinations.setdefault(ablation, set()).update((comparison.combination, comparison.reference))
    return {ablation: sorted(names) for ablation, names in combinations.items()}


def parse_ablation(ablation: str) -> SettingValues:
    """Return the overrides that the text `ablation` states."""
    return dict(setting.split("=") for setting in ablation.split(", "))


def judge_claims(runs: pd.DataFrame) -> list[Claim]:
    """Judge each claim on `runs`, which has a row of metrics for each seed, reading and combination."""
    # Each table has a row for each seed, and columns by metric and combination.
    tables = {str(name): group.pivot(index="seed", columns="strategy") for name, group in runs.groupby("reading")}
    is_outsourcing = tables[BASELINE][["outsourcing_paid"]].any(axis=1)
    remark = (
        f"Provider 1 outsources in {is_outsourcing.sum()} of {len(is_outsourcing)} seeds under the settings in force."
    )

    def build_claim(
        source: str,
        statement: str,
        paper_value: str,
        assess: Callable[[pd.DataFrame], Assessment],
        ablations: Sequence[str] = (),
        is_headline: bool = False,
    ) -> Claim:
        assessment = assess(tables[BASELINE])
        return Claim(
            source,
            statement,
            paper_value,
            assessment,
            {ablation: assess(tables[ablation]) for ablation in (PEAK_SIZED, *ablations)},
            remark="" if assessment.verdict == "holds" else remark,
            is_headline=is_headline,
        )

    claims = [
        build_claim(
            "Fig. 3",
            "Migrations inside the data centre under combination 1",
            f"{FIRST_FIT_MIGRATIONS:,}",
            lambda table: assess_level(table["migrations_in_centre", "1"], FIRST_FIT_MIGRATIONS),
            [PACKED_START],
            is_headline=True,
        ),
        build_claim(
            "Fig. 3",
            "Migrations inside the data centre under any of combinations 2 to 4",
            f"at most {MAX_MMWF_MIGRATIONS}",
            lambda table: assess_direction(
                _get_max_mmwf_migrations(table), -1, neutral=MAX_MMWF_MIGRATIONS, format_spec=",.0f"
            ),
        ),
        build_claim(
            "Fig. 3",
            "MMWF's reduction of the migrations inside the data centre",
            f"at least {MIN_MMWF_REDUCTION:.1%}",
            _assess_mmwf_reduction,
            is_headline=True,
        ),
    ]
    for comparison in COMPARISONS:
        change = comparison.paper_change
        direction = change if isinstance(change, str) else "higher" if change > 0 else "lower"
        subject = f"Combination {comparison.combination} against {comparison.reference}"
        claims.append(
            build_claim(
                comparison.source,
                f"{subject}: {direction} {METRIC_NAMES[comparison.metric]}",
                change if isinstance(change, str) else f"{change:.1%}".replace("-", "−"),
                partial(_assess_comparison, comparison),
                comparison.ablations,
                comparison.is_headline,
            )
        )
    statement = "Auctions cost less than the same outsourcing at list prices"
    return [*claims, build_claim("§5.1", statement, "lower", _assess_auction_discount)]


def compute_relative_changes(values: pd.Series, reference_values: pd.Series) -> Floats:
    """Return a sample for each seed, whose mean is the relative change of the means.

    A seed's own ratio is undefined where its reference is 0, as penalties often are. The samples are therefore the
    linearisation of the ratio of the means (the delta method). They are NaN if only the reference's mean is 0.
    """
    reference_mean = reference_values.mean()
    if reference_mean == 0:
        return np.full(len(values), np.nan if values.any() else 0.0)
    ratio = values.mean() / reference_mean
    change = (values.mean() - reference_mean) / abs(reference_mean)
    return (change + (values - ratio * reference_values) / abs(reference_mean)).to_numpy(float)


def _get_max_mmwf_migrations(table: pd.DataFrame) -> pd.Series:
    return table[[("migrations_in_centre", combination) for combination in "234"]].max(axis=1)


def _assess_mmwf_reduction(table: pd.DataFrame) -> Assessment:
    changes = compute_relative_changes(_get_max_mmwf_migrations(table), table["migrations_in_centre", "1"])
    return assess_direction(-changes, 1, neutral=MIN_MMWF_REDUCTION)


def _assess_comparison(comparison: Comparison, table: pd.DataFrame) -> Assessment:
    metric = comparison.metric
    changes = compute_relative_changes(table[metric, comparison.combination], table[metric, comparison.reference])
    if isinstance(comparison.paper_change, str):
        return assess_direction(changes, 1 if comparison.paper_change == "higher" else -1)
    return assess_effect(changes, comparison.paper_change)


def _assess_auction_discount(table: pd.DataFrame) -> Assessment:
    changes = compute_relative_changes(table["outsourcing_paid", "4"], table["outsourcing_at_list_prices", "4"])
    return assess_direction(changes, -1)
