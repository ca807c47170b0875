"""The report page and charts of a leases result."""
