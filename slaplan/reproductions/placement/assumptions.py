"""What the placement paper leaves out, and the points at which it allows two readings."""

from typing import Annotated, Literal

from pydantic import Field

from slaplan.core.settings import NonNegative, SettingsModel, Share
from slaplan.heuristics.placement.online.paper import ReservationMode
from slaplan.heuristics.placement.online.single_edition_fleet import EditionsPerVm
from slaplan.problems.placement import generators
from slaplan.problems.placement.response_model import BootPenalty


class Assumptions(SettingsModel):
    """The named settings of the placement reproduction."""

    boot_penalty: BootPenalty = Field(
        "every-tenant",
        description="Who waits for a boot: every tenant that joins a booting VM (every-tenant; eq. 11), or only the "
        "request that launches it (launcher; §3.2.1 and the text on Fig. 10).",
    )
    editions: EditionsPerVm = Field(
        "single",
        description="Whether BestFit and BFResvResource deploy one edition on a VM (single; §3.1) or several (mixed).",
    )
    reservation: ReservationMode = Field(
        "spare",
        description="Whether a tenant reserves what its best-fit VM has free (spare; lines 8 to 11 of the "
        "pseudo-code), or gets a VM with capacity for the whole amount (full; eq. 20).",
    )
    fixed_reservation: Literal["interest", "accounts"] = Field(
        "interest",
        description="Whether a fixed reservation is a share of the announced interest (interest; §3.2.1) or of the "
        "requested accounts (accounts; §4.2.1).",
    )
    initial_credit: Literal["profile", "zero"] = Field(
        "profile",
        description="Whether a first rent has the credit level of the customer's profile (profile; §4.1.1 and line 9 "
        "of the pseudo-code) or none (zero; §3.2.1).",
    )
    constant_count: Literal["requests", "customers"] = Field(
        "requests",
        description="What the arrival rate counts, and thus stays constant as the proportion of upgrades rises: "
        "requests (§4.2.2) or customers (§4.1.1).",
    )
    service_quality: Literal["text", "equation"] = Field(
        "text",
        description="Whether service quality improvement is how much faster than BestFit an algorithm responds (text; "
        "§4.1), or the negative of that (equation; eqs. 23 and 24 as printed).",
    )
    has_rent_limit: bool = Field(
        True,
        description="Whether a first rent's wait counts as a response that can violate the SLA (§4.2). Without it "
        "only upgrades do, as if first rents found their VMs initiated. That departs from §2.2.2 and §4.2.",
    )
    response_variation: Share = Field(
        generators.PAPER_VARIATION,
        description="The coefficient of variation of each VM's boot time and of each request's limit and penalty "
        "rate, which are normal (§4.1.1). The algorithms know only the means.",
    )
    arrival_seconds: Annotated[float, Field(gt=0, le=1000)] = Field(
        2.0, description="The seconds for which arrivals last, which determine their number. The paper gives none."
    )
    arrival_time_scale: Annotated[float, Field(gt=0, le=1e9)] = Field(
        1.0, description="A factor on the time between arrivals. At 1, all first rents arrive within seconds."
    )
    contract_hours: Annotated[float, Field(ge=1, le=1e6)] = Field(
        generators.HOURS_PER_QUARTER, description="The mean length of a contract. The paper gives none."
    )
    contract_variation: Share = Field(
        generators.PAPER_VARIATION, description="The coefficient of variation of the contracts' lengths."
    )
    small_accounts: Annotated[int, Field(ge=2, le=1_000_000)] = Field(
        10, description="The accounts on a small VM, m in Table 2. The paper gives no value."
    )
    product_share: Share = Field(
        0.3,
        description="The share of upgrades that change the edition, as far as higher editions remain. The paper "
        "gives none.",
    )
    growth_share: Share = Field(
        0.25, description="The mean accounts that an upgrade adds, as a share of m. The paper gives none."
    )
    transfer_seconds_per_account: NonNegative = Field(
        generators.TRANSFER_SECONDS_PER_GB / generators.ACCOUNTS_PER_GB,
        description="The time to move one account's data (eq. 8). The paper gives the bandwidth, but no data size.",
    )
    fixed_penalty: NonNegative = Field(
        1.0, description="The fixed part of a penalty, α in eq. 9. The paper gives no value."
    )
    method_time_limit: Annotated[float, Field(gt=0)] = Field(
        0.5, description="The seconds that an added anytime method, such as search, gets for each scenario."
    )
