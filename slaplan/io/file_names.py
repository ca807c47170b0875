"""The names of the files that several kinds of output share."""

MANIFEST_FILE = ".slaplan-manifest.json"
REPORT_FILE = "report.html"
RESULT_FILE = "result.json"
STUDY_FILE = "study.json"
