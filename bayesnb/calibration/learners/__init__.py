"""The members of `AutoBayes` that look at all the columns at once."""
