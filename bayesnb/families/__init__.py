"""One file a family: from statistics and a prior to posterior, predictive and draws."""
