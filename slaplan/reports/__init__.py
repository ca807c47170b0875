"""HTML pages, charts and tables for papers."""
