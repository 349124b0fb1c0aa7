"""What rows add up to. Statistics add, subtract and scale, and know no prior."""
