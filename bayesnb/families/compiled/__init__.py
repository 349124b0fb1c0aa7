"""The families' tables, laid out as their kernels read them."""
