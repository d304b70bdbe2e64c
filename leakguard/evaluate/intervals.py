"""Intervals for a mean over folds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def check_level(level: object) -> None:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, got {level!r}.")


def corrected_interval(
    values: ArrayLike, test_to_train: float, level: float = 0.95
) -> tuple[float, float]:
    """The Nadeau–Bengio t interval for the mean of fold scores, or of their paired differences.

    Folds share training rows, so the plain t interval is too narrow. `test_to_train` is a fold's
    test rows over its training rows. One fold has no spread, and gives `(nan, nan)`.
    """
    check_level(level)
    scores = np.asarray(values, dtype=float).ravel()
    if scores.size < 2:
        return np.nan, np.nan
    variance = (1 / scores.size + test_to_train) * scores.var(ddof=1)
    margin = stats.t.ppf((1 + level) / 2, scores.size - 1) * np.sqrt(variance)
    return float(scores.mean() - margin), float(scores.mean() + margin)
