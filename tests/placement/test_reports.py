"""The HTML report and the charts of a placement result."""

import base64
import json
import re
import subprocess
import sys

import pandas as pd
import pytest

import slaplan
from slaplan.placement import Placement, generate

MARKUP_NAMES = ["<script>alert(1)</script>", "$x^$", "[bold]\x1b[31m"]


@pytest.mark.parametrize("times", [{}, {"start": "2027-01-01 00:00Z", "end": "2027-01-09 00:00Z"}])
@pytest.mark.parametrize("copies", [1, 20])
def test_user_text_is_escaped_in_every_chart(times, copies):
    tenants = [f"{name}{copy or ''}" for copy in range(copies) for name in MARKUP_NAMES]
    resource = "$r^$"
    problem = Placement(
        requests=pd.DataFrame({"tenant": tenants, resource: 3, **times}),
        vm_types=pd.DataFrame({"type": MARKUP_NAMES, "price": [9, 1, 0], resource: [4, 4, 0], "boot_seconds": 60}),
        today=pd.DataFrame({"vm": MARKUP_NAMES[1:], "type": MARKUP_NAMES[0], "tenant": tenants[:2]}),
        resources=[resource],
        sla={"rent": {"limit_seconds": 1, "penalty_per_second": 1}},
    )
    result = slaplan.solve(problem, "search", iterations=5, threads=1)
    html = result.html()
    charts = [base64.b64decode(data).decode() for data in re.findall(r"svg\+xml;base64,([^\"]*)", html)]
    assert "&lt;script&gt;alert(1)" in html and "$x^$" in charts[0] and "violation" in charts[0]
    assert not any("<script" in text or "\x1b" in text for text in [html, *charts])
    assert json.loads(json.dumps(result.record(), allow_nan=False))["moves"]


def test_a_large_plans_page_is_small():
    result = slaplan.solve(generate(size=5000), "best-fit")
    assert len(result.html()) < 1_000_000


def test_a_plain_solve_does_not_import_matplotlib():
    code = "from slaplan.cli import app; import sys; app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", code, "solve", "placement-catalogue", "--method", "best-fit"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Shopping list" in output and "matplotlib" not in output
