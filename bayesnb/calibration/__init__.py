"""Probabilities fitted on exact leave-one-out scores."""
