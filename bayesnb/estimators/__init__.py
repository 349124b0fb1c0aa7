"""The public estimators. Each checks its input, encodes it once, and hands it down."""
