"""What a fit learns: the classes, and a term for each family's columns."""
