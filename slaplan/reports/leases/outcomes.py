"""The outcome categories of leases, in order of increasing severity, with their colours."""

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.problems.leases.evaluator import find_breaches
from slaplan.problems.leases.plan import Plan
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, VIOLATION_COLOUR

WAITING_COLOUR = "#c5ccd2"
OUTCOME_COLOURS = {
    "as asked": COLOURS[0],
    "counter-offer": COLOURS[4],
    "granted less": COLOURS[1],
    "started late": VIOLATION_COLOUR,
    "missed deadline": COLOURS[6],
    "refused": REFERENCE_COLOUR,
}


def classify_outcomes(plan: Plan) -> Ints:
    """Return, for each lease, the index of the most severe category in `OUTCOME_COLOURS` that applies."""
    breaches = find_breaches(plan)
    is_underprovisioned = breaches["memory"] | breaches["cpu"] | breaches["machines"]
    masks = [
        plan.is_served,
        plan.is_counter_offer,
        is_underprovisioned,
        breaches["wait"],
        breaches["deadline"],
        ~plan.is_served,
    ]
    return np.where(masks, np.arange(len(OUTCOME_COLOURS))[:, None], 0).max(axis=0)
