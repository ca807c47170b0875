"""The report page and charts of a scaling result."""
