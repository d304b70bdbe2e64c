"""The scorer that decides a search, and quick forms of the commonest metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.metrics import get_scorer

from leakguard.evaluate.sharing.rows import Rows, is_dense, private_copy

Metric = Callable[[NDArray[Any], NDArray[Any]], Any]

# Each name's sign, scikit-learn's function, and the same arithmetic without its checks.
_METRICS: dict[str, tuple[int, Metric, Metric]] = {
    "accuracy": (1, metrics.accuracy_score, lambda y, p: np.mean(y == p)),
    "neg_mean_absolute_error": (-1, metrics.mean_absolute_error, lambda y, p: np.mean(abs(y - p))),
    "neg_mean_squared_error": (-1, metrics.mean_squared_error, lambda y, p: np.mean((y - p) ** 2)),
    "neg_root_mean_squared_error": (
        -1,
        metrics.root_mean_squared_error,
        lambda y, p: np.sqrt(np.mean((y - p) ** 2)),
    ),
    "r2": (1, metrics.r2_score, lambda y, p: 1 - np.sum((y - p) ** 2) / _spread(y)),
}
_LINEAR = {ElasticNet, Lasso, LinearRegression, Ridge}
_DEFAULT_METRICS: dict[Any, str] = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}


@dataclass(frozen=True)
class Scorer:
    """A `scoring` argument as a callable. `key` picks from a callable's several metrics."""

    scoring: Any
    key: Any = None

    @classmethod
    def deciding(cls, search: Any) -> "Scorer":
        """The one scorer by which `search` picks its winner."""
        scoring, key = search.scoring, search.refit
        if not isinstance(scoring, dict | list | tuple | set):
            return cls(scoring, key)
        if not isinstance(key, str) or key not in scoring:
            raise ValueError(f"With several metrics, refit must name one of {list(scoring)}.")
        return cls(scoring[key] if isinstance(scoring, dict) else key)

    def __post_init__(self) -> None:
        if isinstance(self.scoring, str):
            get_scorer(self.scoring)  # Raises for an unknown name.

    @property
    def argument(self) -> Any:
        """This scorer as scikit-learn's `scoring`, unwrapped where possible to keep its routing."""
        return self if isinstance(self.key, str) and callable(self.scoring) else self.scoring

    @property
    def sees_only_predictions(self) -> bool:
        """False for a user's `f(estimator, X, y)`, which may look at anything."""
        return not callable(self.scoring) or type(self.scoring) is type(get_scorer("accuracy"))

    def name(self, model: Any) -> str:
        if self.scoring is None:
            return _DEFAULT_METRICS.get(getattr(type(model), "score", None), "score")
        if isinstance(self.scoring, str):
            return self.scoring
        function = getattr(self.scoring, "_score_func", self.scoring)
        sign = "neg_" if getattr(self.scoring, "_sign", 1) < 0 else ""
        return sign + getattr(function, "__name__", "score")

    def __call__(self, model: Any, *rows: Any, **params: Any) -> float:
        if self.scoring is None:
            return float(model.score(*rows, **params))
        score = get_scorer(self.scoring)(model, *rows, **params)
        return float(score[self.key] if isinstance(score, dict) else score)


class Judge:
    """Scores models against one set of test labels.

    Checking the labels is most of a metric's cost, so it is done once. After the bare arithmetic
    has given the very same score as scikit-learn's function, it serves for the other models.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._agrees: dict[str, bool] = {}

    def score(self, model: Any, test: Rows) -> float:
        name = self._scorer.name(model)
        is_kind = isinstance(model, ClassifierMixin if name == "accuracy" else RegressorMixin)
        is_named = name in _METRICS and not callable(self._scorer.scoring)
        if is_kind and is_named and is_sklearn(model) and np.ndim(test.y) == 1 and not test.params:
            return self._measure(name, test.y, _predict(model, test.X))
        own = test.copy()
        return self._scorer(model, *own.args, **own.params)

    def _measure(self, name: str, y: Any, guess: Any) -> float:
        sign, checked, _ = _METRICS[name]
        score = _unchecked(name, np.asarray(y), np.asarray(guess))
        if score is None or not self._agrees.get(name):
            exact = float(checked(y, guess))
            self._agrees.setdefault(name, score == exact)
            return sign * exact
        return sign * score


def is_sklearn(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.")


def _predict(model: Any, X: Any) -> Any:
    """A linear model's prediction is one product, and a NaN in it still reaches the metric."""
    if type(model) in _LINEAR and is_dense(X) and _has_fitted_columns(model, X):
        array = np.asarray(X)
        if array.dtype == np.float64 and array.flags.forc and array.shape[1:] == model.coef_.shape:
            return array @ model.coef_ + model.intercept_
    return model.predict(private_copy(X))


def _has_fitted_columns(model: Any, X: Any) -> bool:
    fitted = getattr(model, "feature_names_in_", range(X.shape[-1]))
    return type(X) is np.ndarray or X.columns.tolist() == list(fitted)


def _unchecked(name: str, y: NDArray[Any], guess: NDArray[Any]) -> float | None:
    """None where scikit-learn has a special case: other shapes, lower precision, or no number."""
    if name != "accuracy" and y.dtype.kind == "i":
        y = y.astype(float)
    if guess.shape != y.shape or not (name == "accuracy" or y.dtype == guess.dtype == np.float64):
        return None
    with np.errstate(all="ignore"):
        score = float(_METRICS[name][2](y, guess))
    return score if np.isfinite(score) else None


def _spread(y: NDArray[Any]) -> Any:
    return np.sum((y - np.mean(y)) ** 2)
