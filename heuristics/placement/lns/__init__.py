"""Large neighbourhood search: ruin and recreate under simulated annealing.

`rounds` splits the plan into `regions`, which `region_search` improves in parallel. A `window` converts a few hundred
segments into the items and VM sequences of `cost_model`, and `annealing` improves their `assignment`.
"""
