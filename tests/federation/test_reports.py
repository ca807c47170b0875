"""The page of a result."""

import numpy as np
import pytest
from federation.instances import build_federation, build_plan_tables

import slaplan
from slaplan.reports.federation import page
from slaplan.reports.federation.charts.groups import group_providers

BUYER = "<b>$x^$"
SELLER = "<script>alert(1)<"


@pytest.fixture(scope="module")
def result():
    vms = {"p": (BUYER, "gold", "", 6, 1), "q": (BUYER, "bronze", "", 5, 1)}
    problem = build_federation([f"{BUYER}/x/h1", f"{SELLER}/x/h2"], vms, [(SELLER, 0.1, 0, 0.5)], account=BUYER)
    return slaplan.check(problem, build_plan_tables([(0, "p", "h1"), (0, "q", "h1")], [(1, "q", "h2")]))


def test_the_page_leads_with_profit_and_keeps_names_as_text(result):
    # Revenue 18.75; the host 4.50; 1 GHz missing for an hour 2; the partner's fee 1.
    headline, money, service, *_ = page.describe_result(result)
    assert headline == f"Provider {BUYER} makes a profit of 11.25 in 3 hours, with 1 migration."
    assert money.endswith("Hosts cost 4.50 and SLA penalties 2.00. On balance it pays 1.00 to partners.")
    assert service == "The SLA is broken for 1 VM; in all they miss 1.00 GHz-hours of CPU."
    html = result.html()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html
    assert html.count("<img") == 4


def test_money_chart_inflows_equal_outflows(result):
    money, trade, *_ = (chart.table for chart in page.build_charts(result))
    flows = money.drop(columns="provider").to_numpy()
    assert flows[:, :3].sum(axis=1) == pytest.approx(flows[:, 3:].sum(axis=1))
    assert trade.values.tolist() == [[BUYER, SELLER, 1, pytest.approx(1)]]


def test_charts_label_the_account_and_the_largest_providers():
    problem = build_federation([f"{name}/x/{name}1" for name in "abcde"], {"p": ("a", "gold", "", 1, 1)}, account="b")
    group, names = group_providers(problem, np.array([2, 1, 0, 9, 3]), 3)
    assert (group.tolist(), names) == ([2, 0, -1, 1, 2], ["b", "d", "2 others"])
