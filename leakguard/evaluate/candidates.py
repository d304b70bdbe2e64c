"""The candidates of a search: which they are, how they score, and which one wins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler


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
) -> NDArray[np.float64]:
    """Fit each candidate on the training rows, and score it as the search would."""
    scorer = check_scoring(search.estimator, search.scoring)
    models = (clone(search.estimator).set_params(**clone(each, safe=False)) for each in candidates)
    fitted = (model.fit(X_train, y_train, **(fit_params or {})) for model in models)
    return np.array([scorer(model, X_test, y_test) for model in fitted])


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
