"""Exact solvers of the horizon problem."""
