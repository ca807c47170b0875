"""The numerical examples of Ellens et al.: Figs. 4 to 8, Table I, and how far its advice is from the optimum."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product

import pandas as pd

from slaplan.reproductions.claims import Findings, PaperTable
from slaplan.reproductions.reservation import claims, experiments, figures
from slaplan.reproductions.reservation.assumptions import Assumptions
from slaplan.reproductions.reservation.experiments import FIG_6_MIN_SERVERS, HIGH_SHARES, MAX_SERVERS, TABLE_I
from slaplan.reproductions.setup import Setup

CITATION = (
    "W. Ellens, M. Živković, J. Akkerboom, R. Litjens and H. van den Berg, "
    "Performance of Cloud Computing Centers with Multiple Priority Classes."
)
COARSE_SERVER_STEP = 25
PROTOCOL = (
    "As in the paper, there are two classes with targets of 0.5% and 5%, the mean service time is 1, and q is the "
    "share of requests that have high priority.",
    "Every probability is computed from the Markov chain. Nothing is simulated, so the seed has no effect.",
    "The paper's recursion overflows in double precision long before 40,000 servers. The same weights are "
    "multiplied out from the most likely state instead.",
    "Figs. 7 and 8 start at 2 servers, the fewest of which some can be shared and some reserved.",
    "An added method is drawn in Fig. 5 wherever its plan meets the targets. For Figs. 6 to 8, the highest rate at "
    "which it meets them is found by bisection at a few numbers of servers, whatever rate_step is.",
)
DISTANCE_NOTE = (
    "Each optimum is proven, over all reservations. The distance is the share of extra servers in Fig. 5, and of "
    "arrival rate lost in Table I. No reservation and separate pools are the set-ups that the paper contrasts with "
    "its own; separate pools are not a plan of this model, and could need fewer servers."
)


def reproduce(setup: Setup) -> Findings:
    """Compute the paper's examples, and judge its claims."""
    assumptions = setup.resolve_assumptions(Assumptions)
    setup.report_step("Fig. 5: the fewest servers")
    method_servers = pd.DataFrame(
        {label: experiments.compute_method_servers(method, assumptions) for label, method in setup.methods.items()}
    )
    min_servers = experiments.compute_min_servers(assumptions)
    idle_reading = assumptions.model_copy(update={"idle_class_has_target": not assumptions.idle_class_has_target})
    idle_text = f"idle_class_has_target={idle_reading.idle_class_has_target}".lower()

    setup.report_step("Fig. 4: rejection probabilities")
    rejections = experiments.compute_rejections()

    setup.report_step("Figs. 6 to 8 and Table I: the highest rate and the best reservation")
    fig_6_servers = range(FIG_6_MIN_SERVERS, MAX_SERVERS + 1, COARSE_SERVER_STEP if setup.quick else 1)
    max_rates = _compute_max_rates(HIGH_SHARES, fig_6_servers, assumptions)
    compute_optima = cache(lambda reading: _compute_max_rates(tuple(TABLE_I), range(2, MAX_SERVERS + 1), reading))
    readings = {
        f"rate_step={step:g}": assumptions.model_copy(update={"rate_step": step})
        for step in (assumptions.rate_step, 0.0 if assumptions.rate_step else 1.0)
    }
    reserves = {
        text: compute_optima(reading).pivot(index="servers", columns="q", values="reserved")
        for text, reading in readings.items()
    }
    current_text, other_text = readings
    method_rates, method_reserves = _compute_method_rates(setup)
    charts = [
        figures.build_rejection_chart(rejections),
        figures.build_sizing_chart(min_servers, method_servers),
        figures.build_rate_chart(max_rates, method_rates),
    ]
    for number, high_share in enumerate(TABLE_I, 7):
        curves = pd.DataFrame({text: table[high_share] for text, table in reserves.items()})
        added = method_reserves[method_reserves.index.get_level_values("q") == high_share].droplevel("q")
        charts.append(figures.build_reserve_chart(number, high_share, curves, added))
    return Findings(
        CITATION,
        assumptions,
        PROTOCOL,
        [
            *claims.build_rejection_claims(rejections),
            *claims.build_sizing_claims(min_servers, {idle_text: experiments.compute_min_servers(idle_reading)}),
            *claims.build_rate_claims(max_rates),
            *claims.build_reserve_claims(reserves[current_text], {other_text: reserves[other_text]}),
        ],
        charts,
        experiments.compute_distances(min_servers, compute_optima(assumptions.model_copy(update={"rate_step": 0.0}))),
        DISTANCE_NOTE,
        [_build_table_i(reserves)],
    )


def _compute_max_rates(high_shares: Sequence[float], servers: range, assumptions: Assumptions) -> pd.DataFrame:
    tables = [experiments.compute_max_rates(high_share, servers, assumptions) for high_share in high_shares]
    return pd.concat(tables, ignore_index=True)


def _compute_method_rates(setup: Setup) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the highest rates of the user's methods and their reserves, by q and servers."""
    step = FIG_6_MIN_SERVERS if setup.quick else COARSE_SERVER_STEP
    points = list(product(HIGH_SHARES, range(step, MAX_SERVERS + 1, step)))
    index = pd.MultiIndex.from_tuples(points, names=["q", "servers"])
    rates = pd.DataFrame(index=index)
    reserves = pd.DataFrame(index=index)
    for label, method in setup.methods.items():
        outputs = setup.map_in_parallel(experiments.find_method_max_rate, ((method, *point) for point in points))
        rates[label] = [rate for rate, _ in outputs]
        reserves[label] = [reserve for _, reserve in outputs]
    return rates, reserves


def _build_table_i(reserves: Mapping[str, pd.DataFrame]) -> PaperTable:
    tables = []
    for high_share, thresholds in TABLE_I.items():
        measured = {
            text: pd.array(experiments.find_reserve_thresholds(table[high_share], len(thresholds)), dtype="Int64")
            for text, table in reserves.items()
        }
        reserved = range(2, 2 + len(thresholds))
        tables.append(pd.DataFrame({"q": high_share, "reserved": reserved, "paper": thresholds, **measured}))
    title = "Table I: the fewest servers at which each reserve is the best"
    return PaperTable("table-i", title, pd.concat(tables, ignore_index=True))
