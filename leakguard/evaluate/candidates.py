"""The candidates of a search: which they are, how they score, and which one wins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler

from leakguard.evaluate.sharing.contest import Contest, warn_of_failures
from leakguard.evaluate.sharing.rows import Rows


def candidates_of(search: Any) -> list[dict[str, Any]]:
    """The settings that a grid or randomized search tries, in its own order."""
    if isinstance(search, GridSearchCV):
        return list(ParameterGrid(search.param_grid))
    seed = clone(search.random_state, safe=False)
    return list(ParameterSampler(search.param_distributions, search.n_iter, random_state=seed))


def score_candidates(
    search: Any,
    candidates: list[dict[str, Any]],
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    fit_params: dict[str, Any] | None = None,
    score_params: dict[str, Any] | None = None,
) -> NDArray[np.float64]:
    """One score a candidate on one fold, by the search's deciding scorer and `error_score`.

    `fit_params` go with the training rows, and `score_params` with the test rows. For many folds,
    keep one `Contest`, which plans only once.
    """
    contest = Contest(search, candidates, fit_params or ())
    train = Rows(X_train, y_train, fit_params or {})
    outcome = contest.run(train, [Rows(X_test, y_test, score_params or {})])
    warn_of_failures([outcome], search.error_score)
    return outcome.scores.ravel()


def mean_scores(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each candidate's mean over folds. The order of summing is scikit-learn's, as ties need."""
    means: NDArray[np.float64] = np.ascontiguousarray(np.transpose(scores), float).mean(axis=1)
    return means


def winner(scores: NDArray[np.float64]) -> int:
    """The first candidate with the best mean in a folds × candidates table. NaN comes last."""
    means = mean_scores(scores)
    if np.isnan(means).all():
        return 0
    return int(np.argmax(np.nan_to_num(means, nan=np.nanmin(means) - 1)))
