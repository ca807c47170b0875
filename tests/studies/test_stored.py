"""Every later release opens the studies that a release stored, with all their runs."""

from pathlib import Path

import pandas as pd
import pytest

import slaplan

STUDY_DIRECTORIES = sorted(path.parent for path in Path(__file__).parents[1].glob("releases/*/*/study.json"))


@pytest.mark.parametrize(
    "directory", STUDY_DIRECTORIES, ids=lambda directory: f"{directory.parent.name}-{directory.name}"
)
def test_stored_study_reproduces_its_summary(directory):
    study = slaplan.open_study(directory)
    expected = pd.read_csv(directory / "summary.csv")
    assert study.complete and study.summary["method"].tolist() == expected["method"].tolist()
    for name, values in expected.select_dtypes("number").items():
        assert study.summary[name].astype(float).tolist() == pytest.approx(values.tolist(), nan_ok=True), name
