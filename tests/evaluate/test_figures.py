"""Published figures, reproduced through the public API."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from pytest import approx
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedShuffleSplit,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import leakguard


@pytest.mark.parametrize(
    ("coefficients", "formula_errors", "bootstrap_errors", "mse"),
    [
        ([39.936, -0.1578], [0.717, 0.00645], [0.86, 0.0075], 24.2315),
        ([56.900, -0.4662, 0.001231], [1.800, 0.0311, 0.000122], [2.09, 0.0333, 0.000121], 19.2482),
    ],
    ids=["linear", "quadratic"],
)
def test_auto_mpg(coefficients, formula_errors, bootstrap_errors, mse):
    cars = leakguard.auto_mpg()
    design = np.vander(cars.horsepower, len(coefficients), increasing=True)
    X, y = design[:, 1:], cars.mpg.to_numpy()

    result = leakguard.bootstrap_coefficients(LinearRegression(), X, y)
    assert result.estimate == approx(coefficients, rel=5e-4)
    assert result.standard_error == approx(bootstrap_errors, rel=0.07)

    variance = np.sum((y - design @ result.estimate) ** 2) / (len(y) - len(coefficients))
    errors = np.sqrt(variance * np.diag(np.linalg.inv(design.T @ design)))
    assert errors == approx(formula_errors, rel=5e-3)

    scoring = "neg_mean_squared_error"
    left_out = leakguard.nested_cv(LinearRegression(), X, y, cv=LeaveOneOut(), scoring=scoring)
    assert -left_out.mean == approx(mse, abs=5e-5)


def test_auto_mpg_rows():
    assert len(leakguard.auto_mpg()) == 392
    assert leakguard.auto_mpg(complete=False).horsepower.isna().sum() == 6


def test_scikit_learns_nested_example():
    X, y = load_iris(return_X_y=True)
    gaps = []
    for seed in range(30):
        folds = KFold(4, shuffle=True, random_state=seed)
        search = GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [0.01, 0.1]}, cv=folds)
        gaps.append(leakguard.nested_cv(search, X, y, cv=folds).optimism)
    assert np.mean(gaps) == approx(0.007581, abs=5e-7)


def test_scikit_learns_pitfalls_page():
    rng = np.random.RandomState(42)
    X, y = rng.standard_normal((200, 10_000)), rng.choice(2, 200)
    selector, model = SelectKBest(k=25), HistGradientBoostingClassifier(random_state=1)
    split = ShuffleSplit(1, test_size=0.25, random_state=42)
    assert leakguard.nested_cv(model, selector.fit_transform(X, y), y, cv=split).mean == 0.76
    assert leakguard.nested_cv(make_pipeline(selector, model), X, y, cv=split).mean == 0.5


def test_elements_of_statistical_learning_7_10_2():
    selector, model = SelectKBest(k=100), KNeighborsClassifier(1)
    y, leaky, honest = np.arange(50) % 2, [], []
    for X in np.random.default_rng(0).normal(size=(10, 50, 5000)):
        leaky.append(leakguard.nested_cv(model, selector.fit_transform(X, y), y).mean)
        honest.append(leakguard.nested_cv(make_pipeline(selector, model), X, y).mean)
    assert 1 - np.mean(leaky) < 0.05
    assert 1 - np.mean(honest) == approx(0.5, abs=0.07)


def test_vandewiele_oversampling():
    X, y = np.random.default_rng(0).random((10_000, 5)), np.arange(10_000) % 10 == 0
    smote, forest = SMOTE(random_state=0), RandomForestClassifier(40, random_state=0)
    options = {"cv": StratifiedShuffleSplit(1, test_size=0.2, random_state=0), "scoring": "roc_auc"}
    leaky = leakguard.nested_cv(forest, *smote.fit_resample(X, y), **options)
    honest = leakguard.nested_cv(make_pipeline(smote, forest), X, y, **options)
    assert leaky.mean == approx(0.955, abs=0.015)
    assert honest.mean == approx(0.49, abs=0.04)
