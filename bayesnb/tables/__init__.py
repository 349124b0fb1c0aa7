"""A frame, an array or texts as one encoded table."""
