"""The page of a result."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from leases.instances import build_problem

import slaplan
from slaplan.problems.leases.announcements import count_updates
from slaplan.reports.leases import page
from slaplan.reports.leases.charts import bars, density
from slaplan.reports.leases.outcomes import OUTCOME_COLOURS, classify_outcomes

SCRIPT = "<script>alert(1)</script>"
MATHS = "$x^$"


@pytest.mark.parametrize("max_leases", [400, 0], ids=["bars", "density"])
def test_page_summarizes_result_and_escapes_names(max_leases, monkeypatch):
    monkeypatch.setattr(bars, "MAX_LEASES", max_leases)
    common = {"site": SCRIPT, "arrival": pd.Timestamp("2027-03-01"), "max_wait": 4, "penalty_wait": 7}
    leases = [common | row for row in ({"lease": MATHS}, {"lease": SCRIPT}, {"os": SCRIPT})]
    result = slaplan.solve(build_problem([{"node": MATHS, "site": SCRIPT}], leases), "fifo")
    assert [list(OUTCOME_COLOURS)[outcome] for outcome in classify_outcomes(result.plan)] == [
        "as asked",
        "started late",
        "refused",
    ]
    html = result.html()
    svg = base64.b64decode(re.search(r'base64,([^"]+)', html)[1]).decode()
    assert "Serve 2 of 3 leases, at a cost of 107.00" in html and "1 started late" in html
    assert "<script" not in html + svg and MATHS in svg and "&lt;script&gt;" in svg


@pytest.mark.parametrize("max_leases", [400, 0], ids=["bars", "density"])
def test_a_plan_that_serves_nothing_has_a_page(max_leases, monkeypatch):
    monkeypatch.setattr(bars, "MAX_LEASES", max_leases)
    assert "Serve 0 of 1 lease," in slaplan.solve(build_problem([{}], [{"cpu": 9000}]), "fifo").html()


def test_many_sites_share_a_row_and_the_tables_add_up():
    result = slaplan.solve(slaplan.leases.generate(size=200, sites=40, nodes_per_site=1, load=4), "fifo")
    assert result.plot().axes[0].get_yticklabels()[-1].get_text() == "17 other sites"
    sites, refusals, costly = (section.table for section in page.build_details(result))
    assert [sites["cost"].sum(), costly["cost"].sum()] == pytest.approx([result.cost] * 2)
    assert refusals["leases"].sum() == sites["refused"].sum() == result.metrics["refusals"]


def test_mean_levels_include_partial_periods():
    levels = density.compute_mean_levels(
        np.array([0, 1]), np.array([0.5, 1.25]), np.array([3, 1.75]), np.array([2, 1]), (2, 3)
    )
    assert levels.tolist() == [[1, 2, 2], [0, 0.5, 0]]


def test_the_monitor_can_be_replayed_up_to_a_time():
    plan = slaplan.solve(build_problem([{}], [{}]), "fifo").plan
    assert [count_updates(plan, plan.build_sweep_line(), until)[0] for until in (-1, 5e6, 10e6)] == [0, 2, 4]
