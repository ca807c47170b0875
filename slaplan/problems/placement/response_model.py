"""Variants of the response times under which the evaluator can price a finished plan.

They are not scenario keys. Methods, bounds and proofs always assume `DEFAULT_RESPONSE_MODEL`, so a bound must not be
compared with a cost under another model.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

import numpy as np

from slaplan.core.arrays import Floats

BootPenalty: TypeAlias = Literal["every-tenant", "launcher"]

MIN_NORMAL_FACTOR = 0.05


class RandomStream(IntEnum):
    """The quantities that a `ResponseModel` draws independently."""

    BOOT_TIME = 1
    LIMIT = 2
    PENALTY_RATE = 3


def draw_normal_factors(rng: np.random.Generator, variation: float, count: int) -> Floats:
    """Draw positive factors from a normal distribution with the mean 1 and the standard deviation `variation`."""
    return rng.normal(1, variation, count).clip(MIN_NORMAL_FACTOR)


@dataclass(frozen=True)
class ResponseModel:
    """Which requests wait for a boot, and how boot times, limits and penalty rates vary around the scenario's.

    Attributes
    ----------
    boot_penalty : {"every-tenant", "launcher"}
        Whether every request that starts on a booting VM waits for it, or only the VM's first request.
    variation : float
        The coefficient of variation of each VM's boot time, and of each request's limit and penalty rate.
    seed : int
        The seed of those values.
    """

    boot_penalty: BootPenalty = "every-tenant"
    variation: float = 0.0
    seed: int = 0

    def draw_factors(self, stream: RandomStream, count: int) -> Floats:
        """Return a factor for each of `count` requests, which are the same for every plan."""
        return draw_normal_factors(np.random.default_rng([self.seed, stream]), self.variation, count)


DEFAULT_RESPONSE_MODEL = ResponseModel()
