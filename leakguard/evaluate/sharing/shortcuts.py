"""Estimators whose fit for one setting yields the fit for another, to the last bit.

They are matched by exact class, since a subclass may fit differently.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.linear_model import enet_path

from leakguard.evaluate.sharing.rows import Rows, is_dense


@dataclass(frozen=True)
class Shortcut:
    """Candidates that differ only in `parameters` are taken largest first, and derived if possible.

    `adapt` gets a shallow copy of the latest fit with those parameters changed, and the training
    rows, which it must leave as they are. It returns False where it cannot serve.
    """

    parameters: tuple[str, ...]
    adapt: Callable[[Any, Rows], bool]
    applies: Callable[[Any], bool]

    def size(self, estimator: Any) -> tuple[float, ...]:
        values = (getattr(estimator, name) for name in self.parameters)
        return tuple(float(value) if isinstance(value, Real) else np.inf for value in values)

    def derive(self, fitted: Any, wanted: Any, train: Rows) -> Any | None:
        # Other fit parameters, such as an evaluation set or a monitor, may steer the fit.
        if not train.params.keys() <= {"sample_weight"}:
            return None
        model = copy.copy(fitted)
        for name in self.parameters:
            setattr(model, name, getattr(wanted, name))
        return model if self.adapt(model, train) else None


def shortcut_for(estimator: Any) -> Shortcut | None:
    kind = type(estimator)
    shortcut = _SHORTCUTS.get(kind.__module__.partition(".")[0], {}).get(kind.__name__)
    return shortcut if shortcut and shortcut.applies(estimator) else None


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0


def _first_trees(model: Any, train: Rows) -> bool:
    model.estimators_ = model.estimators_[: model.n_estimators]
    return True


def _first_shallow_trees(model: Any, train: Rows) -> bool:
    """A limit on depth that no tree reached has changed nothing."""
    trees = model.estimators_ = model.estimators_[: model.n_estimators]
    if len(trees) < model.n_estimators:
        return False
    if trees[0].max_depth == model.max_depth:
        return True
    shows_depth = model.ccp_alpha == 0 and model.max_leaf_nodes is None
    return shows_depth and all(tree.tree_.max_depth < model.max_depth for tree in trees)


def _first_weighted_trees(model: Any, train: Rows) -> bool:
    model.estimator_weights_ = model.estimator_weights_[: model.n_estimators]
    return _first_trees(model, train)


def _first_histogram_stages(model: Any, train: Rows) -> bool:
    if not hasattr(model, "_predictors"):
        return False
    model._predictors = model._predictors[: model.max_iter]
    return True


def _first_xgboost_rounds(model: Any, train: Rows) -> bool:
    model._Booster = model.get_booster()[: model.n_estimators]
    return True


def _first_lightgbm_rounds(model: Any, train: Rows) -> bool:
    model._Booster = copy.copy(model.booster_)
    model.booster_.best_iteration = model.n_estimators
    return True


def _is_plain_booster(model: Any) -> bool:
    """Dart rescales earlier trees, and free keywords may be aliases for the number of rounds."""
    settings = model.get_params()
    keywords = getattr(model, "kwargs", None) or getattr(model, "_other_params", None) or {}
    return (
        _is_count(model.n_estimators)
        and settings.get("booster") in (None, "gbtree")
        and settings.get("boosting_type") in (None, "gbdt")
        and not any(map(settings.get, ("callbacks", "early_stopping_rounds", "process_type")))
        and not callable(model.objective)
        and keywords.keys() <= _HARMLESS_KEYWORDS
    )


def _same_fit(model: Any, train: Rows) -> bool:
    """A selector applies its cut only in `transform`, and a linear kernel has no use for gamma."""
    return True


def _descend_again(model: Any, train: Rows) -> bool:
    """Checking and centring the rows is most of a Lasso's fit. The descent starts from zero."""
    is_plain = is_dense(train.X) and model.coef_.dtype == np.float64
    if train.params or not is_plain or np.ndim(train.y) != 1 or not model.fit_intercept:
        return False
    (X, X_mean), (y, y_mean) = train.centred
    settings = {name: getattr(model, name) for name in ("l1_ratio", "positive", "tol", "max_iter")}
    path = enet_path(X, y, alphas=[model.alpha], precompute=False, check_input=False, **settings)
    model.coef_ = path[1][:, 0]
    model.intercept_ = y_mean - X_mean @ model.coef_
    return True


def _is_plain_net(model: Any) -> bool:
    is_cyclic = model.precompute is False and model.selection == "cyclic"
    return is_cyclic and isinstance(model.alpha, Real) and 0 < float(model.alpha) < np.inf


def _counted(parameter: str, adapt: Callable[[Any, Rows], bool]) -> Shortcut:
    return Shortcut((parameter,), adapt, lambda model: _is_count(getattr(model, parameter)))


def _both(prefix: str, shortcut: Shortcut) -> dict[str, Shortcut]:
    return {f"{prefix}Classifier": shortcut, f"{prefix}Regressor": shortcut}


_HARMLESS_KEYWORDS = {
    *("verbose", "verbosity", "deterministic", "force_row_wise", "force_col_wise"),
    *("n_estimators", "learning_rate", "max_depth", "num_leaves", "min_child_samples"),
    *("subsample", "subsample_freq", "colsample_bytree", "reg_alpha", "reg_lambda"),
}
_FOREST = Shortcut(("max_depth", "n_estimators"), _first_shallow_trees, lambda model: True)
_LINEAR_KERNEL = Shortcut(("gamma", "degree"), _same_fit, lambda model: model.kernel == "linear")
_NET = Shortcut(("alpha",), _descend_again, _is_plain_net)
_SHORTCUTS = {
    "sklearn": {
        **_both("RandomForest", _FOREST),
        **_both("ExtraTrees", _FOREST),
        **_both("GradientBoosting", _counted("n_estimators", _first_trees)),
        **_both("AdaBoost", _counted("n_estimators", _first_weighted_trees)),
        **_both("HistGradientBoosting", _counted("max_iter", _first_histogram_stages)),
        "SelectKBest": _counted("k", _same_fit),
        "SelectPercentile": _counted("percentile", _same_fit),
        "Lasso": _NET,
        "ElasticNet": _NET,
        "SVC": _LINEAR_KERNEL,
        "SVR": _LINEAR_KERNEL,
    },
    "xgboost": _both("XGB", Shortcut(("n_estimators",), _first_xgboost_rounds, _is_plain_booster)),
    "lightgbm": _both(
        "LGBM", Shortcut(("n_estimators",), _first_lightgbm_rounds, _is_plain_booster)
    ),
}
