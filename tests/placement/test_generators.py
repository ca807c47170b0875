"""The workload of the family "paper"."""

import pandas as pd
import pytest

from slaplan.placement import generate

DEMAND_COLUMNS = ["tenant", "start", "end", "edition", "accounts", "data_gb"]


@pytest.mark.parametrize("parameters", [{"high_credit_share": 0.9}, {"overclaim": 0.5}])
def test_credit_and_overclaim_change_interest_but_not_demand(parameters):
    default = generate("paper", size=100).requests
    changed = generate("paper", size=100, **parameters).requests
    pd.testing.assert_frame_equal(default[DEMAND_COLUMNS], changed[DEMAND_COLUMNS])
    assert not default["future_interest"].equals(changed["future_interest"])


@pytest.mark.parametrize(("upgrade_share", "product_share"), [(0.2, 0.3), (0.5, 0.3), (0.5, 0.0)])
def test_each_upgrade_changes_either_edition_or_accounts(upgrade_share, product_share):
    requests = generate("paper", size=2000, upgrade_share=upgrade_share, product_share=product_share).requests
    previous = requests.groupby("tenant").shift().dropna()
    upgrades = requests.loc[previous.index]
    growth = upgrades["accounts"] - previous["accounts"]
    changes_edition = upgrades["edition"] != previous["edition"]
    assert changes_edition.mean() == pytest.approx(product_share, abs=0.001)
    assert (changes_edition == (growth == 0)).all()
    expected_growth = previous["future_interest"] * previous["credit_factor"]  # eq. 2
    assert (growth - expected_growth)[~changes_edition].abs().max() < 0.01
