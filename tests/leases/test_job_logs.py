"""Job logs in the Standard Workload Format."""

import pandas as pd
import pytest

import slaplan
from slaplan.leases import Leases

NODES = pd.DataFrame({"node": ["n1", "n2"], "site": ["a", "b"], "speed": 1000, "memory": 64, "slots": 1})


def format_job(job, submit_time=0, run_time=3600, processors=1, status=1, queue=-1, memory=-1, extra=""):
    fields = [job, submit_time, 0, run_time, processors, -1, memory, -1, -1, -1, status, 1, 1, -1, queue, -1, -1, -1]
    return f"{' '.join(map(str, fields))} {extra}\n"


@pytest.fixture
def read_log(tmp_path):
    def read_lines(*lines, nodes=NODES, **settings):
        (tmp_path / "jobs.swf").write_text("".join(lines))
        return Leases(nodes=nodes, leases=tmp_path / "jobs.swf", **settings)

    return read_lines


def test_queue_zero_is_a_queue(read_log):
    problem = read_log(format_job(1, queue=0), format_job(2, queue=1), swf={"site_by": "queue"}, rules={"max_hops": 0})
    assert problem.leases["site"].tolist() == ["b", "a"]
    assert slaplan.solve(problem, "fifo").cost == 0
    assert not any("state no queue" in note for note in problem.notes)


def test_extra_fields_are_ignored(read_log):
    problem = read_log(format_job(1, extra="{11,11} short 1:ppn=2"), format_job(2, extra="7"), format_job(3))
    assert problem.leases["duration"].tolist() == [3600] * 3


def test_two_jobs_on_one_line_are_refused(read_log):
    with pytest.raises(slaplan.InputError, match="row 2: 36 fields"):
        read_log(format_job(1), format_job(2, extra=format_job(3).strip()))


@pytest.mark.parametrize("summary", ["", format_job(1, 50, 300, 2)])
@pytest.mark.parametrize("last_status", [3, 4])
def test_partial_executions_are_one_job(read_log, summary, last_status):
    parts = format_job(1, 50, 100, 2, status=2), format_job(1, -1, 200, 2, status=last_status)
    leases = read_log(summary, *parts, format_job(2, 60, 10)).leases
    assert leases[["lease", "arrival", "duration", "machines"]].values.tolist() == [["1", 50, 300, 2], ["2", 60, 10, 1]]


def test_a_repeated_job_number_is_refused(read_log):
    with pytest.raises(slaplan.InputError, match="row 2: job is '1'"):
        read_log(format_job(1), format_job(1))


def test_job_cancelled_before_it_ran_is_skipped(read_log):
    problem = read_log(format_job(1, run_time=0, status=5), format_job(2, status=5), format_job(3, run_time=0))
    assert problem.leases[["lease", "duration"]].values.tolist() == [["2", 3600], ["3", 1]]
    assert "1 of 3 jobs lack" in problem.notes[0]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig", "utf-16"])
def test_comments_in_any_encoding_are_ignored(tmp_path, encoding):
    (tmp_path / "jobs.swf").write_text(f"; Åke Sandgren, Umeå\x0cUniversité\r\n{format_job(1)}", encoding=encoding)
    assert Leases(nodes=NODES, leases=tmp_path / "jobs.swf").leases["duration"].tolist() == [3600]


@pytest.mark.parametrize("edits", [{"nodes.slots": "x4"}, {"nodes.slots": 4, "nodes.speed": "x0.25"}])
def test_an_inferred_size_does_not_limit_edited_nodes(read_log, edits):
    base = read_log(format_job(1, processors=4))
    assert slaplan.solve(base, "fifo").cost == 4
    edited = read_log(format_job(1, processors=4), edits=edits)
    for problem in (edited, base.replace(edits=edits), base.replace(arrival_rate=2).replace(nodes=edited.nodes)):
        assert slaplan.solve(problem, "fifo").cost == 0


def test_a_stated_size_does_not_follow_the_nodes(read_log):
    problem = read_log(format_job(1, memory=32 * 2**20), format_job(2), format_job(3), edits={"leases.3.memory": 40})
    assert problem.replace(edits={"nodes.slots": 4}).leases["memory"].tolist() == [32, 16, 40]
