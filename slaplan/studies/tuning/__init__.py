"""Tuning of the scaling controllers, with a report on held-out data."""
