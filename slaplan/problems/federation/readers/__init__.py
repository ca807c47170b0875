"""Readers of the scenario's tables and of published traces."""
