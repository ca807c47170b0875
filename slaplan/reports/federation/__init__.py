"""The report page and charts of a federation result."""
