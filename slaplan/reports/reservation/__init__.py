"""The report page and charts of a reservation result."""
