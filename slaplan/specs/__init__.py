"""One `ProblemSpec` for each problem, which connects its modules in all layers."""
