"""The five papers' experiments, with a verdict on each claim."""
