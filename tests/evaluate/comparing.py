"""Small data sets, and comparisons with scikit-learn's own loops."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression

from leakguard import nested_cv
from leakguard.evaluate.candidates import candidates_of, score_candidates

CLASSES = make_classification(90, 7, n_informative=4, flip_y=0.2, weights=[0.6], random_state=0)
NUMBERS = make_regression(90, 7, noise=30, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 90)
FORMS = [np.asarray, np.asfortranarray, np.float32, pd.DataFrame, sparse.csr_matrix]


def assert_same(search, X, y, cv=2, n_jobs=None, **options):
    expected = ms.cross_validate(search, X, y, cv=cv, return_estimator=True, **options)
    result = nested_cv(search, X, y, cv=cv, n_jobs=n_jobs, **options)
    np.testing.assert_array_equal(result.scores, expected["test_score"])
    for fitted, params, inner in zip(
        expected["estimator"], result.best_params, result.inner_scores, strict=True
    ):
        assert repr(params) == repr(getattr(fitted, "best_params_", {}))
        np.testing.assert_equal(inner, getattr(fitted, "best_score_", np.nan))
    return result


def assert_each_candidate_same(model, grid, X, y, scoring=None, params=None):
    """Losers' scores too, which the outer scores would hide."""
    train, test = np.arange(60), np.arange(60, 90)
    search = ms.GridSearchCV(model, grid, scoring=scoring, cv=[(train, test)], refit=False)
    expected = clone(search).fit(X, y, **(params or {})).cv_results_["mean_test_score"]
    (scores,) = score_candidates(search, candidates_of(search), X, y, search.cv, params or {})
    np.testing.assert_array_equal(scores, expected)
    assert np.isfinite(scores).any()
