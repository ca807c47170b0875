import pytest

from slaplan.reports.benchmark_report import BenchmarkReport
from slaplan.reports.sweep_report import SweepReport


@pytest.fixture
def skip_charts(monkeypatch):
    """Omit the charts, which take most of the time of saving a study."""
    for report_class in (SweepReport, BenchmarkReport):
        monkeypatch.setattr(report_class, "build_charts", lambda self: [])
