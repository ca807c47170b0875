"""Readers of the input formats of a reservation scenario."""
