"""Tables of a column given its class and its parents, and how the parents are chosen."""
