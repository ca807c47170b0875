"""Seeded scenario generators. `size` is the total load in erlangs, which is about the number of servers."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from slaplan.core.settings import REJECT_BOOLEAN, Count, Share
from slaplan.core.types import SettingValues
from slaplan.problems.reservation.instance import MAX_CLASSES, MAX_LOAD

Size = Annotated[float, Field(gt=0, le=MAX_LOAD), REJECT_BOOLEAN]
ClassCount = Annotated[int, Field(ge=1, le=MAX_CLASSES), REJECT_BOOLEAN]


def generate_tiers(
    *, size: Size = 300, seed: Count = 0, classes: ClassCount = 3, priced: bool = False
) -> SettingValues:
    """Generate classes with random shares of the load, and targets that are log-uniform from 0.01% to 20%.

    If `priced`, the rejection costs are log-uniform from 0.2 to 20.
    """
    rng = np.random.default_rng(seed)
    table = {
        "class": [f"tier{index + 1}" for index in range(classes)],
        "arrival_rate": _round_to_three_digits(size * rng.dirichlet(np.full(classes, 3.0))),
        "max_rejection": _round_to_three_digits(np.sort(1e-4 * 2000 ** rng.random(classes))),
    }
    if priced:
        table["rejection_cost"] = _round_to_three_digits(np.sort(0.2 * 100 ** rng.random(classes))[::-1])
    return {"classes": pd.DataFrame(table)}


def generate_paper(*, size: Size = 300, seed: Count = 0, high_share: Share = 0.5) -> SettingValues:
    """Generate the paper's two classes, with targets of 0.5% and 5%. `seed` has no effect."""
    rates = [size * high_share, size * (1 - high_share)]
    return {"classes": pd.DataFrame({"class": ["high", "low"], "arrival_rate": rates, "max_rejection": [0.005, 0.05]})}


def _round_to_three_digits(values: np.ndarray) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


FAMILIES: dict[str, Callable[..., SettingValues]] = {"tiers": generate_tiers, "paper": generate_paper}
