"""The packing engine, which combines heuristics and column generation to solve a `PackingProblem`."""
