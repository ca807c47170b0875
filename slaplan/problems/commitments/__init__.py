"""Commitments: hourly spend that is paid at a discount for the whole horizon. Placement and scaling share them."""
