"""The calls that show why a prediction came out as it did."""


class Explains:
    """Mixed into every estimator."""
