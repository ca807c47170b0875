"""No command loses a result or replaces a file that it did not write."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import slaplan
from slaplan.core.problem_registry import PROBLEM_NAMES
from slaplan.core.result import Result
from slaplan.io.file_names import MANIFEST_FILE
from slaplan.reports.sweep_report import SweepReport

RELEASES = Path(__file__).parent / "releases"
FAST_METHODS = dict(zip(PROBLEM_NAMES, ["best-fit", "threshold", "auto", "fifo", "listed"], strict=True))
SOLVE = ("solve", "placement", "--method", "best-fit", "--out", "out")
SWEEP = ("sweep", "placement", "--method", "best-fit", "--jobs", 1, "--out", "out")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Also leaves out the charts, which take most of the time of a save."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Result, "html", lambda self: '<main class="slaplan">')
    monkeypatch.setattr(SweepReport, "build_charts", lambda self: [])


def read_files(directory="out"):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def append_line(path):
    with open(path, "a") as stream:
        stream.write("\n")


@pytest.mark.parametrize("kind", PROBLEM_NAMES)
def test_result_replaces_only_unmodified_files(kind):
    result = slaplan.solve(slaplan.load(kind), FAST_METHODS[kind])
    result.save("out")
    result.save("out")
    for path, content in read_files().items():
        if path.name != MANIFEST_FILE:
            append_line(path)
            with pytest.raises(slaplan.InputError, match=f"holds {path.name}, which changed"):
                result.save("out")
            assert path.read_bytes() == content + b"\n"
            path.write_bytes(content)


def test_catalogue_with_the_name_of_a_plan_table_is_kept(cli):
    slaplan.new("placement", "out")
    assert cli("solve", "out", "--method", "best-fit", "--out", "out").exit_code == 0
    shutil.copy("out/vm_types.csv", "out/vms.csv")
    expected = read_files()
    outcome = cli("solve", "out", "--set", "vm_types=vms.csv", "--method", "best-fit", "--out", "out")
    assert outcome.exit_code == 2 and "vms.csv, which a scenario reads" in outcome.stderr
    assert read_files() == expected


def test_unmodified_output_that_a_variant_reads_is_kept(cli):
    cli(*SOLVE)
    Path("next.toml").write_text('problem = "placement"\n[variants.later]\ntoday = "out/vms.csv"\n')
    assert "vms.csv, which a scenario reads" in cli(*SOLVE).stderr


def test_run_without_a_plan_keeps_the_stored_plan(cli):
    cli(*SOLVE)
    expected = read_files()
    outcome = cli(*SOLVE, "--set", "rules.headroom=0.9")
    assert outcome.exit_code == 1 and "keeps its earlier plan" in outcome.stderr
    with pytest.warns(UserWarning, match="keeps its earlier plan"):
        slaplan.solve(slaplan.load("placement"), lambda problem: None).save("out")
    assert read_files() == expected


def test_front_keeps_stored_and_edited_plans(cli):
    arguments = ("front", "placement", "--iterations", 1, "--points", 1, "--threads", 1, "--out", "out")
    assert cli(*arguments).exit_code == 0
    expected = read_files()
    assert cli(*arguments, "--set", "rules.headroom=0.9").exit_code == 1
    assert read_files() == expected
    append_line(next(Path("out").glob("violations-*/vms.csv")))
    assert "vms.csv, which changed" in cli(*arguments).stderr


def test_closed_pipes_lose_no_result():
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = subprocess.run([sys.executable, "-m", "slaplan", *SOLVE], stdout=write_end, stderr=write_end)
    os.close(write_end)
    assert process.returncode == 0 and slaplan.check(slaplan.load("placement"), "out").valid


@pytest.mark.parametrize("command", ["solve", "sweep", "compare", "front", "reproduce"])
def test_read_only_directory_is_refused_before_the_work(cli, monkeypatch, command):
    def deny_access(*arguments, **keywords):  # permission bits do not bind the superuser
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", deny_access)
    outcome = cli(command, "placement", "--out", "out")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert "cannot write there" in outcome.stderr and not Path("out").exists()


def test_study_can_be_extended_but_not_replaced(cli):
    first = ("--vary", "rules.move_fee=0,50")
    assert cli(*SWEEP, *first).exit_code == 0
    expected = read_files()
    for arguments in (
        (*SWEEP, "--vary", "rules.headroom=0,0.1"),
        (*SWEEP, "--vary", "rules.move_fee=0,70"),
        (*SWEEP, *first, "--set", "rules.headroom=0.1"),
        (*SWEEP, *first, "--seeds", "1..2"),
        ("sweep", "placement", "--method", "dedicated", *SWEEP[4:], *first),
        ("sweep", "placement-snapshot", *SWEEP[2:], *first),
        ("sweep", "reservation", *SWEEP[4:]),
    ):
        outcome = cli(*arguments)
        assert outcome.exit_code == 2 and "holds another study" in outcome.stderr, arguments
    assert cli("compare", *SWEEP[1:]).exit_code == cli(*SOLVE).exit_code == 2
    assert read_files() == expected
    assert "Took 2 finished runs" in cli(*SWEEP, "--vary", "rules.move_fee=0,50,70", "--method", "dedicated").stderr
    append_line("out/summary.csv")
    assert "summary.csv, which changed" in cli(*SWEEP, *first).stderr


@pytest.mark.parametrize("arguments", [["--quick"], ["--seed", 1]])
def test_full_reproduction_is_not_replaced_by_another(cli, arguments):
    summary = {"format_version": 1, "problem": "reservation", "quick": False, "seed": 0}
    Path("reproduction.json").write_text(json.dumps(summary))
    assert "holds another study" in cli("reproduce", "reservation", "--out", ".", *arguments).stderr


def test_directory_of_an_unfinished_study_is_refused(cli):
    cli(*SWEEP)
    Path("out/report.html").unlink()
    assert "study.json" in cli(*SOLVE).stderr and not Path("out/result.json").exists()


@pytest.mark.parametrize("name", ["model.lp", "model.mps"])
def test_export_replaces_only_an_unmodified_export(cli, name):
    assert cli("export", "placement-snapshot", name).exit_code == 0
    assert cli("export", "placement-snapshot", name, "--set", "rules.headroom=0.01").exit_code == 0
    for content in (Path(name).read_text() + "\n", "a file of the user's"):
        Path(name).write_text(content)
        assert cli("export", "placement-snapshot", name).exit_code == 2
        assert Path(name).read_text() == content


def test_edited_or_missing_plan_of_a_run_is_computed_again():
    def run_sweep(**keywords):
        return slaplan.sweep("placement", methods="best-fit", jobs=1, out="out", **keywords)

    assert [run_sweep(plans=False).reused for _ in range(2)] == [0, 1]
    plan_path = Path("out/runs", run_sweep().runs["key"][0], "vms.csv")
    plan_path.write_text("edited")
    assert [run_sweep().reused for _ in range(2)] == [0, 1]
    assert plan_path.read_text() == "edited"


def test_saving_a_study_keeps_stored_plans():
    stored = slaplan.sweep("placement", methods="best-fit", jobs=1, out="out")
    expected = read_files(Path("out/runs", stored.runs["key"][0]))
    repeated = slaplan.sweep("placement", methods="best-fit", jobs=1)
    repeated.save("out")
    assert expected.items() <= read_files().items()
    assert slaplan.open_study("out").runs["seconds"].equals(repeated.runs["seconds"])


def test_study_without_a_manifest_resumes_with_a_backup(cli):
    shutil.copytree(RELEASES / "0.2.0/sweep", "out", copy_function=shutil.copyfile)
    expected = read_files("out/runs")
    assert cli(*SWEEP, "--vary", "rules.headroom=0").exit_code == 2
    for _ in range(2):
        assert cli(*SWEEP, "--vary", "rules.move_fee=0,50").exit_code == 0
    assert expected.items() <= read_files().items()
    assert Path("out/backup-1/summary.csv").read_bytes() == (RELEASES / "0.2.0/sweep/summary.csv").read_bytes()
    assert not Path("out/backup-2").exists()


def test_result_without_a_manifest_is_backed_up_unless_edited_later(cli):
    shutil.copytree(RELEASES / "0.1.0/placement/result", "out", copy_function=shutil.copyfile)
    saved_at = os.path.getmtime("out/result.json")
    os.utime("out/vms.csv", (saved_at + 60, saved_at + 60))
    assert "vms.csv, which changed" in cli(*SOLVE).stderr
    os.utime("out/vms.csv", (saved_at, saved_at))
    expected = Path("out/vms.csv").read_bytes()
    assert cli(*SOLVE).exit_code == 0 and Path("out/backup-1/vms.csv").read_bytes() == expected
    assert json.loads(Path("out/result.json").read_text())["method"] == "best-fit"


def test_sweep_past_the_run_limit_is_refused_before_any_scenario_is_read(cli):
    outcome = cli("sweep", "missing.toml", "--vary", "rules.move_fee=1..1000", "--seeds", "1..1000")
    assert outcome.exit_code == 2 and "over 100,000 runs" in outcome.stderr
