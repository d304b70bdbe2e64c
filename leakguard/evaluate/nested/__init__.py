"""Nested cross-validation: the folds, the choice in each, and the result."""
