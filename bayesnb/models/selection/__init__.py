"""`features="auto"`: the data choose the families, by evidence and exact leave-one-out."""
