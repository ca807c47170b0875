"""The page of a result."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from reservation.instances import build_problem
from reservation.reference import compute_recursive_rejection

import slaplan
from slaplan.reports.reservation import curves, page
from slaplan.reservation import Reservation, generate


def test_page_summarizes_result_and_escapes_names():
    names = ["$x^$", "<script>alert(1)</script>"]
    classes = pd.DataFrame({"class": names, "arrival_rate": 150, "max_rejection": [0.05, 0.005]})
    html = slaplan.solve(Reservation(classes=classes)).html()
    images = [base64.b64decode(text).decode() for text in re.findall(r'base64,([^"]+)"', html)]
    assert "<h1>Run 312 servers, and keep 3 from $x^$.</h1>" in html and len(images) == 2
    for text in (html, *images):
        assert "<script" not in text and "&lt;script&gt;" in text and "$x^$" in text


@pytest.mark.parametrize(
    ("problem", "headline"),
    [
        (generate(size=1e6, classes=22), "of them for the higher classes"),
        (build_problem([2, 6], [0.001, 0.3], exclusive=True), "for a."),
        (build_problem([2, 0], [1e-200, None], [1, 3], buffer=2), "Run"),
        (build_problem([2, 1], [0.01, 0.3], times=[1, 3]), "from b."),
        (build_problem([1], [None]), "Run no servers"),
    ],
    ids=["large", "exclusive", "buffer", "service times", "no servers"],
)
def test_every_variant_has_a_page(problem, headline):
    result = slaplan.solve(problem)
    html = result.html()
    assert headline in page.describe_result(result)[0] and len(html) < 500_000
    assert not re.search(r"\b(nan|inf)\b", re.sub(r'base64,[^"]+', "", html))


def test_curves_pass_through_the_plan_and_its_neighbours():
    problem = build_problem([5, 4, 3], [0.01, 0.1, 0.5])
    limits = np.array([16, 14, 12])
    for actual, value, other in [
        (curves.compute_server_curves(problem, limits), 18, [18, 16, 14]),
        (curves.compute_reservation_curves(problem, limits), 8, [16, 12, 8]),
    ]:
        rejection = dict(zip(actual.values, actual.miss_share, strict=True))
        assert rejection[actual.plan_value] == pytest.approx(compute_recursive_rejection([5, 4, 3], limits))
        assert rejection[value] == pytest.approx(compute_recursive_rejection([5, 4, 3], other))
