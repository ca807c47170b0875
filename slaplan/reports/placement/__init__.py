"""The report page and charts of a placement result."""
