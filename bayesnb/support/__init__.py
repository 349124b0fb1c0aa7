"""Checks, numerics, blocks and formatting, which know nothing of the rest."""
