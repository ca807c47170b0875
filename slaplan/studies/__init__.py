"""Comparisons, sweeps and benchmarks, as data. Their pages and charts are in `slaplan.reports`."""
