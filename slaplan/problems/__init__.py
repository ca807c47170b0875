"""Problem data, plans, evaluators, simple bounds, readers and generators."""
