"""A snapshot's node pools, the attribution of its cost, and the opening of its report."""

import pandas as pd
import pytest
import yaml

import slaplan
from slaplan.placement import Placement

TENANTS = ["shop/web", "shop/db", "ml/train"]


@pytest.fixture(scope="module")
def result():
    types = {"type": ["old", "new", "new@spot"], "cpu": 8, "price": [4, 3, 1], "taints": [None, None, "spot"]}
    requests = {"tenant": TENANTS, "cpu": [1, 2, 4], "tolerates": "spot", "team": ["<b>", None, "<b>"]}
    problem = Placement(
        requests=pd.DataFrame(requests | {"load": [0.5, 0.25, 0.5]}),
        vm_types=pd.DataFrame(types),
        today=pd.DataFrame({"vm": ["n1", "n1", "n2"], "type": "old", "tenant": TENANTS}),
        resources=["cpu"],
        rules={"move_fee": 10},
        currency="$",
    )
    return slaplan.solve(problem, "first-fit-decreasing")


def test_saving_is_decomposed_exactly(result):
    parts = result.problem.decompose_saving(result.plan)
    expected = {"packing": 4 * 730, "family": 730, "spot": 2 * 730, "one-time costs": -30}
    assert parts.to_dict() == pytest.approx(expected)
    assert parts.sum() == pytest.approx(result.metrics["saving"])


def test_allocation_includes_idle_capacity(result):
    assert result.problem.list_cost_columns() == ["team", "namespace"]
    table = result.problem.allocate_cost(result.plan, "namespace")
    assert table["used"].to_dict() == pytest.approx({"ml": 730 * 4 / 8, "shop": 730 * 3 / 8})
    assert table["cost"].to_dict() == pytest.approx({"ml": 760 * 4 / 7, "shop": 760 * 3 / 7})
    assert table["today"].sum() == pytest.approx(result.metrics["cost_today"])
    assert result.problem.allocate_cost(result.plan, "team")["tenants"].to_dict() == {"<b>": 2, "(none)": 1}
    with pytest.raises(slaplan.InputError, match="team"):
        result.problem.allocate_cost(result.plan, "teem")


def test_saved_files_have_pools_and_business_case(result, tmp_path):
    result.save(tmp_path)
    assert (tmp_path / "node_pools.csv").read_text().splitlines() == ["type,zone,market,count", "new@spot,,spot,1"]
    spec = yaml.safe_load((tmp_path / "karpenter.yaml").read_text())["spec"]
    assert [entry["values"] for entry in spec["template"]["spec"]["requirements"]] == [["new"], ["spot"]]
    assert spec["limits"] == {"cpu": "8"}
    page = (tmp_path / "report.html").read_text()
    assert f"saving, a year</span><b>${7 * 730 * 12 - 30:,.2f}" in page
    assert "<td>&lt;b&gt;</td>" in page
    assert "100.0% of the requested cpu is on 1 spot VM" in page


@pytest.mark.parametrize("name", ["no", "y", "1e3", "a: b"])
def test_manifest_quotes_names(name):
    types = {"type": [name], "cpu": 4, "price": 1, "labels": "disk=on kubernetes.io/os=linux"}
    problem = Placement(
        requests=pd.DataFrame({"tenant": ["web"], "cpu": 3, "replicas": 2, "max_skew": 1, "tolerates": "*"}),
        vm_types=pd.DataFrame(types | {"taints": "gpu=true:NoExecute"}),
        resources=["cpu"],
        zones=["a.1", "a-1"],
    )
    text = problem.format_karpenter_manifest(slaplan.solve(problem, "first-fit-decreasing").plan)
    assert f"- {name}\n" not in text
    first, second = yaml.safe_load_all(text)
    assert first["metadata"]["name"] != second["metadata"]["name"]
    template = first["spec"]["template"]
    assert [entry["values"] for entry in template["spec"]["requirements"]] == [[name], ["on-demand"], ["a.1"]]
    assert template["metadata"]["labels"] == {"disk": "on"}
    assert template["spec"]["taints"] == [{"key": "gpu", "value": "true", "effect": "NoExecute"}]
