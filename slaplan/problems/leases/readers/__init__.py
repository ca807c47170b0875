"""Readers of the input formats of a leases scenario."""
