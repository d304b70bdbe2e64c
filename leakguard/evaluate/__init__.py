"""Nested cross-validation, intervals and data checks. It knows no source code."""
