"""Searches over limits, for rejection costs, exclusive reservations and mixed service times."""
