"""The rule `survive`: the evaluator's checks, the proofs of infeasibility, and the inequalities for bounds."""
