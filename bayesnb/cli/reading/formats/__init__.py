"""One parser a format. Each gives cells as text, so that all are judged by the same rules."""
