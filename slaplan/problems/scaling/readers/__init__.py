"""Readers of scaling scenarios: tables, monitoring exports and price histories."""
