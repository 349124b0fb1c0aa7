"""Models with no closed form, fitted by PyMC."""
