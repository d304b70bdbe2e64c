"""Find data leakage in machine-learning code, and measure what it is worth."""

__version__ = "0.1.0"
