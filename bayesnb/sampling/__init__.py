"""PyMC programs, NUTS, and ArviZ's containers."""
