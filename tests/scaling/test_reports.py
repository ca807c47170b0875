import base64
import re

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, generate_scenario

import slaplan
from slaplan.reports.scaling import page, trajectory
from slaplan.scaling import Scaling


@pytest.mark.parametrize("max_segments", [4, 4000])
@pytest.mark.parametrize("seed", range(4))
def test_chart_table_matches_evaluator_totals(seed, max_segments, monkeypatch):
    monkeypatch.setattr(trajectory, "MAX_SEGMENTS", max_segments)
    monkeypatch.setattr(trajectory, "MAX_BINS", 20)
    problem = Scaling(**generate_scenario(seed, steps=12))
    result = slaplan.solve(problem, "dp")
    table = page.build_charts(result)[0].table
    seconds = table["end"] - table["start"]
    assert table["violations"] @ seconds == pytest.approx(result.metrics["violations"])
    assert table["load"] @ seconds == pytest.approx(problem.operations)
    assert table["highest_load"].max() == problem.timeline.load.max()
    vm_seconds = table.filter(like="vms:").sum(axis=1) @ seconds
    assert vm_seconds == pytest.approx(result.metrics["mean_vms"] * problem.timeline.end)
    assert vm_seconds == pytest.approx(3600 * page.build_details(result)[0].table["VM hours"].sum())


def test_long_workload_has_daily_bins_and_close_up():
    time = pd.date_range("2027-01-04", periods=90 * 96, freq="15min", tz="UTC")
    load = pd.DataFrame({"time": time, "rate": np.where(np.arange(len(time)) == 5000, 900, 90)})
    overview, close_up = page.build_charts(
        slaplan.solve(
            build_single_type([], workload=load), lambda problem: {"changes": pd.DataFrame(columns=["time", "a"])}
        )
    )
    assert len(overview.table) == 90 and overview.table["overloaded"].sum() == 1 and "1 day" in overview.caption
    assert close_up.table.query("overloaded")["start"].tolist() == [5000 * 900]


def test_page_has_summary_and_escapes_names():
    names = ["<script>alert(1)</script>", "$x^$"]
    pool = pd.DataFrame({"type": names, "provider": names, "price": 60, "count": 1, "throughput": 100})
    html = slaplan.solve(build_single_type([50, 250, 50], vm_types=pool)).html()
    images = "".join(base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", html))
    assert "Run 1 to 2 VMs, with 2 changes over 3 minutes, for a cost of 34.00." in html
    assert "<script" not in html + images and "&lt;script&gt;" in images and "$x^$" in images
