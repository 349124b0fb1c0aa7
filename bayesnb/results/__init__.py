"""Intervals, decisions, explanations and summaries, made without an estimator."""
