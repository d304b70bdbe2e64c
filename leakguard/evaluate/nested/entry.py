"""`nested_cv`: choose inside each outer fold, and score on rows that had no say in the choice."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import indexable

from leakguard.evaluate.nested.folds import Table, fold_numbers
from leakguard.evaluate.nested.procedures import Run
from leakguard.evaluate.nested.result import NestedResult, Procedure
from leakguard.evaluate.nested.study import Study, is_pairwise, is_search
from leakguard.evaluate.pools import open_pool


def nested_cv(
    search: Any,
    X: Any,
    y: Any = None,
    *,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    procedure: Procedure = "per-fold",
    params: dict[str, Any] | None = None,
    reuse_folds: bool = False,
    error_score: float | Literal["raise"] = np.nan,
    level: float = 0.95,
    scheduler: Any = None,
) -> NestedResult:
    """Evaluate a search by nested cross-validation, with the scores of `cross_val_score`.

    Parameters
    ----------
    search : estimator
        A `GridSearchCV` or `RandomizedSearchCV`, whose own `cv` is the inner loop. Another kind of
        search runs as it is, and a plain estimator is simply cross-validated.
    X, y : array-like, DataFrame or sparse matrix
    cv : int, splitter or iterable of (train, test), default 5
        The outer folds.
    scoring : str or callable, optional
        The outer metric. By default, the one that decides the search.
    groups : array-like, optional
        Reaches the outer and the inner splitter, and makes an integer `cv` group-aware in both.
    n_jobs : int, optional
        Worker processes for all folds, inner and outer. By default, the search's own.
    procedure : {"per-fold", "pooled", "ensemble"}
        Score each fold's own winner, one winner over all inner folds, or all the folds' winners
        combined. In the last two the test rows help to choose, so they keep some optimism.
    params : dict, optional
        Passed to `fit`, such as `{"model__sample_weight": weights}`.
    reuse_folds : bool
        Use the other outer folds as inner folds, in place of `search.cv`. That halves the fits.
    error_score : float or "raise"
        The score of an outer fold whose search or refit fails.
    level : float
        The coverage of the result's interval.
    scheduler : str or `distributed.Client`, optional
        Run on this Dask cluster, in place of local processes.
    """
    _check_arguments(search, scoring, procedure, error_score, level)
    X, y, groups = indexable(X, y, groups)
    table = Table(X, y, groups, is_classifier(search), is_pairwise(search))
    folds = table.folds(cv)
    study = Study(search, table, scoring, params or {}, error_score)
    if study.contest is None and procedure == "pooled":
        raise ValueError("'pooled' needs a grid or randomized search that picks the best mean.")
    run = Run(study, folds, fold_numbers(folds, len(table)) if reuse_folds else None)
    n_jobs = getattr(search, "n_jobs", None) if n_jobs is None and study.is_search else n_jobs
    with open_pool(study, n_jobs, scheduler) as pool:
        result = run.result(pool, procedure, level)
        if not study.is_search:
            return result
        if scheduler is not None:  # The cluster may be gone by the time that it is asked for.
            return replace(result, _non_nested=run.non_nested(pool))
    return replace(result, _non_nested=partial(run.detached().non_nested_later, n_jobs))


def _check_arguments(
    search: Any, scoring: Any, procedure: str, error_score: Any, level: float
) -> None:
    if isinstance(search, type) or not hasattr(search, "fit"):
        raise TypeError(f"search must be an estimator such as GridSearchCV(...), got {search!r}.")
    if is_search(search) and not search.refit:
        raise ValueError("The search must refit its winner to be scored: set refit.")
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one metric's name or a scorer, got {scoring!r}.")
    if procedure not in get_args(Procedure):
        raise ValueError(f"procedure must be one of {get_args(Procedure)}, got {procedure!r}.")
    if procedure == "ensemble" and not (is_classifier(search) or is_regressor(search)):
        raise ValueError("'ensemble' needs a classifier or a regressor.")
    if procedure == "ensemble" and is_pairwise(search):
        raise ValueError("'ensemble' does not take a precomputed kernel.")
    if error_score != "raise" and not isinstance(error_score, Real):
        raise ValueError(f"error_score must be a number or 'raise', got {error_score!r}.")
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, got {level!r}.")
