"""The ablations that test our differences from the paper, each with its mechanism, and the paper's contradictions."""

from slaplan.reproductions.placement.hypotheses import Ablation

# Eq. 24 subtracts the proposed algorithm's SQI from BestFit's, so as printed, the fastest algorithm scores lowest.
PRINTED_SIGN: Ablation = {"service_quality": "equation"}
# With a constant number of requests, more upgrades mean fewer customers to host.
CONSTANT_CUSTOMERS: Ablation = {"constant_count": "customers"}
# A BestFit that mixes editions already has the full package, which is BFReschedReq's main advantage.
MIXED_EDITIONS: Ablation = {"boot_penalty": "launcher", "editions": "mixed"}
# The best-fit VM has little free capacity, so it grants only a part of most reservations.
FULL_RESERVATION: Ablation = {"reservation": "full"}
# Without a credit level at the first rent, nothing is reserved for the first upgrade.
NO_INITIAL_CREDIT: Ablation = {"initial_credit": "zero"}
# A share of the accounts wastes more capacity than a share of the interest, and each further launch is a violation.
SHARE_OF_ACCOUNTS: Ablation = {"boot_penalty": "launcher", "fixed_reservation": "accounts"}
# First rents cause most violations and penalties, and no reservation prevents those.
NO_RENT_LIMIT: Ablation = {"has_rent_limit": False}
# In addition, a reservation affects the cost only if it is large in relation to a VM.
LARGE_GROWTH: Ablation = {**NO_RENT_LIMIT, "growth_share": 1}
# Eq. 22 has neither penalties nor the capacity that departures leave unused.
SIMULTANEOUS_DEPARTURES: Ablation = {**NO_RENT_LIMIT, "contract_variation": 0}
# Only the penalties grow with the boot time, and contracts of two years lower their share of the cost.
LONG_CONTRACTS: Ablation = {"contract_hours": 17_520}
TABLE_READINGS = {8: [CONSTANT_CUSTOMERS], 9: [NO_INITIAL_CREDIT]}  # by figure number

LAUNCHES = (
    "A launch takes 5 to 15 minutes (§4.1.1) against limits of 3 to 10 s (§4.2), so by eq. 11 each launch is a "
    "violation of minutes. The claim needs dozens to hundreds of requests for each VM, but by Table 2 a VM holds at "
    "most 9 professional or 4 enterprise customers. Only a workload of almost exclusively small standard customers, "
    "and thus of almost no product upgrades, would allow it."
)
BEST_STRATEGY = (
    "§6 calls the dynamic strategy the best in cost and VMs. §4.2.1 says that fixed reservation saves the most cost, "
    "and that the dynamic one costs the most and starts the most VMs at high credit."
)
PRODUCT_UPGRADES = (
    "The text on Fig. 8 gives the reason that BFReschedReq cannot prevent the violations of product upgrades. §3.2.2 "
    "and the paragraph before it say that it does, and that BFResvResource does not; §6 says that it has the fewest."
)
VM_SAVINGS = (
    "Fig. 9 at medium credit is Fig. 8 at very high upgrades but for the boot time. There BFReschedReq starts about "
    "30% of BestFit's VMs on average, and fewer as upgrades rise, which is not at most 12% fewer."
)
UNREAD_RATE = (
    "As §3.1 and §3.2.1 state them, BestFit and BFResvResource never read the penalty rate, so it cannot change their "
    "VMs or violations."
)
TABLE_CONTRADICTIONS = {  # by figure number
    8: "Table 3 says that BFResvResource costs the most at a very high proportion of upgrades, and the text on Fig. 8 "
    "that its cost falls as the proportion rises.",
    11: "Table 3 says that a very high rate costs the least. The text on Fig. 11 says that BestFit and BFResvResource "
    "cost more as it rises, and eq. 10 increases with it.",
}

ABSTRACT_REMARK = "The text on Fig. 7 reports 60% on average, which is above the abstract's maximum."
LARGE_VM_REMARK = (
    "The paper's reason is that large VMs cost more, but in Table 2 they have the lowest price for each account, and "
    "they need the fewest launches."
)
GROWTH_REMARK = "Read as an increase by 1.5 times the cost, the paper's value would be 150%."
SMALL_EFFECT_REMARK = (
    "has_rent_limit and growth_share test whether the penalties of first rents, or too small upgrades, hide the effect."
)
CLAIM_ERROR_REMARK = (
    f"The credit level partly corrects a wrong claim after the first upgrade (eq. 2). {SMALL_EFFECT_REMARK}"
)
BOUND_REMARK = (
    "With a saving of 50%, 13 times closer puts BFReschedReq within 10% of a bound that has no penalties and no unused "
    "capacity."
)
RESPONSE_REMARK = "The paper's reason is the time for rescheduling, but a launch takes much longer than a transfer."
