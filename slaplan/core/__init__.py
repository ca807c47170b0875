"""Types that every layer shares: problems, results, budgets, errors, settings and processes."""
