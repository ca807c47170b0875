"""Scenario files, tables, edits and output files. Nothing here is specific to one problem."""
