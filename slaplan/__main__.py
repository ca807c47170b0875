"""Runs the command line as `python -m slaplan`."""

from slaplan.cli import app

app(prog_name="slaplan")
