"""Packs whole contracts whose sizes vary over time, as vectors with one dimension for each resource and time slice."""
