"""Controllers, their forecasts, and baselines."""
