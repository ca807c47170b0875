"""The Markdown and LaTeX tables of studies, and the fonts of their charts."""

import io
import re

import pytest
from studies.synthetic_studies import build_study

import slaplan
from slaplan.studies.benchmarks.benchmark import Benchmark
from slaplan.studies.sweeps.sweep import Sweep


def parse_rows(markdown):
    header, _, *rows = ([cell.strip() for cell in line[1:-1].split(" | ")] for line in markdown.splitlines())
    return [header, *rows]


@pytest.fixture
def study():
    costs = {"a": [100, 200], "b": [90, 180], "tied": [90, 180], "stopped": [95, 1], "dp": [50, 100], "x": [60, 90]}
    flags = {("stopped", 1): {"cut_off": True}, "dp": {"sees_future": True}, "x": {"sees_future": True}}
    return build_study(Benchmark, costs, flags=flags)


def test_best_values_are_bold_by_direction_and_kind(study):
    assert parse_rows(study.markdown(columns="cost,saving,seconds")) == [
        ["method", "cost", "saving", "seconds"],
        ["a", "150.00", "-", "**1.000**"],
        ["b", "**135.00**", "**10.00%**", "**1.000**"],
        ["tied", "**135.00**", "**10.00%**", "**1.000**"],
        ["stopped", "-", "5.00%", "1.000"],
        ["dp (sees the future)", "**75.00**", "**50.00%**", "**1.000**"],
        ["x (sees the future)", "**75.00**", "47.50%", "**1.000**"],
    ]
    assert re.search(r"b +& \\textbf\{10.00\\%\} \\\\", study.latex(columns=["saving"]))
    assert "textbf" not in study.latex(bold=False)


def test_costs_table_has_the_best_of_each_instance_in_bold(study):
    assert parse_rows(study.markdown("costs"))[1:] == [
        ["generate.seed=0", "100.00", "**90.00**", "**90.00**", "95.00", "**50.00**", "60.00"],
        ["generate.seed=1", "200.00", "**180.00**", "**180.00**", "-", "100.00", "**90.00**"],
    ]


def test_negative_saving_is_not_better_than_the_baseline():
    assert "**" not in build_study(Benchmark, {"a": [1, 1], "b": [2, 2]}).markdown(columns="saving")


def test_sweep_ranks_the_methods_of_each_setting():
    sweep = build_study(Sweep, {"a": [1, 40], "b": [2, 30]}, axis="price")
    assert [row[-1] for row in parse_rows(sweep.markdown(columns="cost"))[1:]] == [
        "**1.00**",
        "40.00",
        "2.00",
        "**30.00**",
    ]


def test_method_names_stay_text_in_headers():
    study = build_study(Benchmark, {"gap": [1], "instance": [2], "my_rule:a=1,b=2": [3], r"\x{5%}--|": [4]})
    assert parse_rows(study.markdown("costs"))[1][1:] == ["**1.00**", "2.00", "3.00", "4.00"]
    assert r"my\_rule:a=1,b=2 & \textbackslash{}x\{5\%\}-{}-\ensuremath{|} \\" in study.latex("costs")
    assert parse_rows(study.markdown("costs", columns="my_rule:a=1,b=2"))[1][1:] == ["3.00"]


def test_command_prints_only_the_selected_table(cli, tmp_path, skip_charts):
    arguments = "compare", "placement", "--method", "dedicated", "--method", "best-fit", "--out", tmp_path
    output = cli(*arguments, "--format", "latex", "--columns", "cost,method_seconds", "--test", "wilcoxon").stdout
    stored = slaplan.open_study(tmp_path)
    assert output == stored.latex(columns=["cost", "method_seconds"]) and stored.tests["test"].tolist() == ["wilcoxon"]
    outcome = cli(*arguments, "--columns", "cots")
    assert outcome.exit_code == 2 and "Did you mean 'cost'" in outcome.stderr and "best-fit" in outcome.stdout
    assert "Did you mean 'tests'" in cli(*arguments, "--table", "test").stderr


def test_pdf_has_no_type_3_font():
    sweep = build_study(Sweep, {"a": [1], "b": [2]})
    stream = io.BytesIO()
    sweep.plot().savefig(stream, format="pdf")
    for content in (stream.getvalue(), sweep._create_report().render_files()["cost.pdf"]):
        assert b"/FontFile2" in content and b"/Type3" not in content
