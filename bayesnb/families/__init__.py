"""One file a family: its statistics, posterior, predictive, evidence and draws."""
