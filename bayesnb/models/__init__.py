"""The closed-form estimators."""
