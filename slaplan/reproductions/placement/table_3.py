"""Table 3: the levels at which each algorithm costs the least and the most."""

from collections.abc import Iterator

import pandas as pd

from slaplan.reproductions.placement import explanations
from slaplan.reproductions.placement.experiments import EXPERIMENTS, ExperimentRunner
from slaplan.reproductions.placement.hypotheses import (
    DOWN,
    UP,
    Hypothesis,
    expect_all,
    expect_direction,
    expect_no_effect,
    select_growth,
)
from slaplan.reproductions.placement.measurement import ALGORITHMS
from slaplan.reproductions.verdicts import Sign

# The table puts the lowest and the highest cost at the two ends of each range, so each entry is a trend.
COST_TRENDS: dict[int, tuple[Sign | None, ...]] = {  # by figure number, for each of ALGORITHMS
    7: (UP, UP, UP),
    8: (UP, UP, DOWN),
    9: (None, DOWN, DOWN),
    10: (UP, UP, UP),
    11: (DOWN, DOWN, DOWN),
}


def list_table_claims() -> Iterator[tuple[int, Hypothesis]]:
    """Yield the figure number and the claim for each column of the table."""
    descriptions = {UP: "rises", DOWN: "falls", None: "no effect"}
    for number, row in COST_TRENDS.items():
        signs = dict(zip(ALGORITHMS, row, strict=True))
        assess = expect_all(
            {
                name: expect_direction(select_growth("cost", name), sign)
                if sign
                else expect_no_effect(select_growth("cost", name))
                for name, sign in signs.items()
            }
        )
        statement = f"The cost from a very low to a very high {EXPERIMENTS[number].axis_label}"
        paper_value = "; ".join(f"{name} {descriptions[sign]}" for name, sign in signs.items())
        contradiction = explanations.TABLE_CONTRADICTIONS.get(number, "")
        readings = explanations.TABLE_READINGS.get(number, ())
        yield number, Hypothesis(statement, paper_value, assess, readings=readings, contradiction=contradiction)


def build_extremes_table(runner: ExperimentRunner) -> pd.DataFrame:
    """Return our cheapest and most expensive level for each parameter and algorithm."""
    rows = []
    for number in COST_TRENDS:
        for algorithm, runs in runner.run_experiment(number, runner.assumptions).groupby("algorithm", sort=False):
            cost = runs.groupby("level", sort=False)["cost"].mean()
            spread = cost.max() / cost.min() - 1
            levels = (cost.idxmin(), cost.idxmax()) if spread else ("no effect", "no effect")
            rows.append((EXPERIMENTS[number].title, algorithm, *levels, spread))
    return pd.DataFrame(rows, columns=["parameter", "algorithm", "our_best", "our_worst", "worst_over_best_share"])
