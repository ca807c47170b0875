"""Catalogue rows whose size or price is misleading. All prices are made up."""

import pandas as pd
import pytest

import slaplan
from slaplan import InputError
from slaplan.placement import Placement
from slaplan.reports.placement import page

DEFAULT_ROW = {"vCPUs": 4, "MemoryGiB": 16, "Region": "east", "Price": 1.0}


def make_row(name, **values):
    return DEFAULT_ROW | {"InstanceType": name} | values


def make_gpu_row(model, count, price, **values):
    return {"AcceleratorName": model, "AcceleratorCount": count, "Region": "east", "Price": price} | values


def build_problem(rows, edits=None, today_type=None, gpu=0, **keys):
    return Placement(
        requests=pd.DataFrame([{"tenant": "a", "cpu": 1, "gpu": gpu}]),
        today=pd.DataFrame([{"vm": "old", "type": today_type, "tenant": "a"}]) if today_type else None,
        resources=["cpu", "gpu"],
        catalogue={"file": pd.DataFrame([make_row("plain", Price=9.0), *rows]), "region": "east", **keys},
        edits=edits or {},
    )


def get_type(problem, name):
    return problem.vm_types.set_index("type").loc[name]


@pytest.mark.parametrize(
    ("name", "vcpus", "expected"),
    [
        ("Standard_NV4as_v4", 4, 1 / 8),
        ("Standard_NV32as_v4", 32, 1),
        ("Standard_NG8ads_V620_v1", 8, 1 / 4),
        ("Standard_NV4ads_V710_v5", 4, 1 / 6),
        ("Standard_NV28adms_V710_v5", 28, 1),
        ("Standard_NC8ads_A10_v4", 8, 1 / 2),
        ("Standard_NC4as_T4_v3", 4, 1),
        ("g6f.large", 2, 1 / 8),
        ("gr6f.4xlarge", 16, 1 / 2),
    ],
)
def test_gpu_partition_counts_as_a_fraction(name, vcpus, expected):
    problem = build_problem([make_row(name, vCPUs=vcpus, AcceleratorCount=1)])
    assert get_type(problem, name)["gpu"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (make_row("Standard_NP10s", AcceleratorCount=1), "non-gpu"),
        (make_row("inf2.xlarge", AcceleratorCount=1), "non-gpu"),
        (make_row("new.xlarge", AcceleratorCount=1, AcceleratorName="Trainium"), "non-gpu"),
        (make_row("m7i-flex.xlarge"), "shared-core"),
        (make_row("Standard_D11_v2_Promo"), "promo"),
        (make_row("mac2-m2.metal"), "arm"),
    ],
)
def test_misleading_type_is_excluded_until_allowed(row, reason):
    assert build_problem([row]).offer.types.loc[row["InstanceType"], "reason"] == reason
    assert row["InstanceType"] in build_problem([row], allow=[reason]).instance.types.name


def test_google_machine_includes_the_gpus_of_its_zone():
    rows = [
        make_row("g2-standard-24", AvailabilityZone="a", SpotPrice=0.5),
        make_row("g2-standard-24", AvailabilityZone="b", SpotPrice=0.5),
        make_gpu_row("L4", 1, 2.0, AvailabilityZone="a", SpotPrice=0.7),
        make_gpu_row("L4", 2, 4.0, AvailabilityZone="a", SpotPrice=1.4),
    ]
    assert slaplan.solve(build_problem(rows, gpu=2), "best-fit").cost == pytest.approx(730 * 5)
    assert get_type(build_problem(rows, prices="spot"), "g2-standard-24")["price"] == pytest.approx(1.9)
    rows.append(make_row("other", AvailabilityZone="b"))
    assert build_problem(rows, zone="b").offer.types.loc["g2-standard-24", "reason"] == "gpu"


def test_gpu_price_outlier_excludes_its_machine():
    rows = [make_row("a3-highgpu-1g"), make_gpu_row("H100", 1, 4.0)]
    rows += [make_gpu_row("H100", 1, price, Region=region) for region, price in (("north", 4.0), ("west", 10.0))]
    assert build_problem(rows).offer.types.loc["a3-highgpu-1g", "reason"] == "price-outlier"


def test_price_outlier_is_named_and_needs_a_price():
    rows = [make_row("odd", Price=0.1), make_row("odd", Region="west"), make_row("odd", Region="north")]
    problem = build_problem(rows)
    assert list(problem.instance.types.name) == ["plain"]
    assert any("far below" in note and "odd" in note for note in problem.notes)
    with pytest.raises(InputError, match=r"no reliable price.*vm_types\.odd\.price"):
        build_problem(rows, today_type="odd")
    assert get_type(build_problem(rows, {"vm_types.odd.price": 0.9}, today_type="odd"), "odd")["price"] == 0.9
    assert "odd" in build_problem([make_row("odd", Price=0.55), *rows[1:]]).instance.types.name


def test_conflicting_duplicate_is_refused():
    rows = [make_row("twin"), make_row("TWIN", Price=2.0)]
    with pytest.raises(InputError, match="'twin' is duplicated in east, with Price 1 and 2"):
        build_problem(rows)
    assert list(build_problem(rows, exclude="twin").instance.types.name) == ["plain"]
    assert list(build_problem([rows[0], rows[0]]).instance.types.name) == ["plain", "twin"]


def test_absolute_price_edit_includes_an_unpriced_type():
    rows = [make_row("p5e.48xlarge", AcceleratorCount=8, Price=None)]
    assert "set vm_types.p5e.48xlarge.price" in slaplan.solve(build_problem(rows, gpu=8)).faults[-1]
    problem = build_problem(rows, {"vm_types.p5e.48xlarge.price": 40}, gpu=8)
    assert slaplan.solve(problem.replace(), "best-fit").cost == pytest.approx(29_200)
    with pytest.raises(InputError, match="is left out"):
        build_problem(rows, {"vm_types.p5e.48xlarge.price": "+10%"})


def test_spot_answer_states_that_interruptions_are_ignored():
    result = slaplan.solve(build_problem([make_row("cheap", SpotPrice=0.3)], prices="spot"), "best-fit")
    assert "interruptions are ignored" in page.describe_result(result)[-1]


@pytest.mark.parametrize(("column", "values"), [("Currency", ["USD", "GBP"]), ("TermType", ["OnDemand", "Reserved"])])
def test_extra_column_is_refused_if_it_makes_prices_incomparable(column, values):
    rows = [make_row(name, **{column: value}) for name, value in zip("xy", values, strict=True)]
    with pytest.raises(InputError, match=f"{column!r} is not used.*catalogue.{column}"):
        build_problem(rows)
    problem = build_problem(rows[:1])
    assert f"catalogue: the column {column!r} is not used." in problem.notes
    ignoring = problem.replace(catalogue={"file": pd.DataFrame(rows)}, ignore_columns=[f"catalogue.{column}"])
    assert list(ignoring.vm_types["type"]) == ["x", "y"]


@pytest.mark.parametrize(
    ("spot_price", "prices", "reason"), [(0.001, "spot", "price-outlier"), (0.1, "spot", ""), (0.001, "on-demand", "")]
)
def test_spot_price_outlier_is_excluded(spot_price, prices, reason):
    rows = [make_row("odd", Region=region, SpotPrice=0.4) for region in ("west", "north")]
    rows += [make_row("odd", SpotPrice=spot_price), make_row("other", SpotPrice=0.5)]
    assert build_problem(rows, prices=prices).offer.types.loc["odd", "reason"] == reason


def test_requests_in_another_region_than_the_catalogue_are_refused():
    problem = build_problem([])
    assert len(problem.replace(requests=problem.requests.assign(zone="east-a")).tenants) == 1
    with pytest.raises(InputError, match="'region' is not used"):
        problem.replace(requests=problem.requests.assign(region="west"))
