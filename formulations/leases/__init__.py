"""Exact models of leases: one on intervals for CP-SAT, and a MILP to export and extend."""
