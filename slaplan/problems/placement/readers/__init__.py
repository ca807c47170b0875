"""Readers of placement's tables, cloud catalogues and public benchmark formats."""
