"""Schedulers for leases: the paper's queue disciplines, an online booking scheduler, and simulated annealing."""
