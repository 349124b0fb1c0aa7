"""Priors as values, and the arithmetic of their conjugate updates."""
