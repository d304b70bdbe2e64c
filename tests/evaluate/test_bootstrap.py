import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

from leakguard import auto_mpg, bootstrap, bootstrap_coefficients

VALUES = np.random.default_rng(0).exponential(size=100)
CARS = auto_mpg()


def test_a_proportion_matches_its_formula():
    result = bootstrap(np.mean, [1] * 30 + [0] * 70)
    assert result.estimate == 0.3
    assert result.standard_error == approx(np.sqrt(0.3 * 0.7 / 100), rel=0.06)
    assert result.samples.shape == (1000,)


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_intervals_match_scipy(method):
    options = {"method": method, "n_resamples": 3000}
    expected = stats.bootstrap((VALUES,), np.mean, confidence_level=0.9, random_state=0, **options)
    result = bootstrap(np.mean, VALUES, level=0.9, **options)
    assert result.interval == approx(tuple(expected.confidence_interval), abs=0.015)


def test_rows_stay_paired_and_a_seed_repeats():
    result = bootstrap(lambda a, b: np.abs(a - b).max(), VALUES, pd.Series(VALUES), n_resamples=20)
    assert result.interval == (0, 0)
    first, second = (bootstrap(np.mean, VALUES, n_resamples=20).samples for _ in range(2))
    assert list(first) == list(second)


def test_copies_within_a_group_add_no_certainty():
    copies, groups = np.tile(VALUES, 9), np.tile(np.arange(100), 9).astype(str)
    error = stats.sem(VALUES)
    assert bootstrap(np.mean, copies, groups=groups).standard_error == approx(error, rel=0.08)
    assert bootstrap(np.mean, copies).standard_error == approx(error / 3, rel=0.08)


def test_a_series_is_aligned_by_name():
    kinds = pd.Series([*"a" * 51, *"b" * 49])
    # `value_counts` puts the commoner kind first, which changes between resamples.
    result = bootstrap(pd.Series.value_counts, kinds, n_resamples=100)
    assert result.names == ["a", "b"]
    assert (result.samples[:, 0] < result.samples[:, 1]).any()


def test_undefined_resamples_are_left_out():
    with pytest.warns(UserWarning, match="NaN on"):
        result = bootstrap(lambda x: x.mean() if VALUES[0] in x else np.nan, VALUES)
    assert 550 < len(result.samples) < 700
    assert result.interval[0] < result.estimate < result.interval[1]


def test_pandas_aligns_a_resample_row_by_row():
    def joined_rows(cars):
        return len(cars[["mpg"]].join(cars.weight))

    assert bootstrap(joined_rows, CARS, n_resamples=5).interval == (392, 392)


def test_a_resample_that_lacks_a_class_is_left_out():
    X, y = np.arange(8.0)[:, None], [0] * 7 + [1]
    with pytest.warns(UserWarning, match="NaN on"):
        result = bootstrap_coefficients(LogisticRegression(), X, y, n_resamples=20)
    assert 5 < len(result.samples) < 20


def test_coefficients_are_named():
    model = make_pipeline(PolynomialFeatures(include_bias=False), LinearRegression())
    result = bootstrap_coefficients(model, CARS[["horsepower"]], CARS.mpg, n_resamples=20)
    assert list(result.to_frame().index) == ["intercept", "horsepower", "horsepower^2"]
    result = bootstrap_coefficients(
        LogisticRegression(), CARS[["cylinders"]], CARS.origin, n_resamples=5
    )
    assert result.names[:3] == ["Europe: intercept", "Europe: cylinders", "Japan: intercept"]
    X = sparse.csr_matrix(CARS[["weight"]])
    assert bootstrap_coefficients(Ridge(), X, CARS.mpg, n_resamples=5).names == ["intercept", "x0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bootstrap(VALUES, np.mean), "statistic and then its data"),
        (lambda: bootstrap(np.mean, [1]), "at least two rows"),
        (lambda: bootstrap(np.mean, VALUES, groups=[0] * 100), "two groups"),
        (lambda: bootstrap(np.mean, VALUES, groups="site"), "values themselves"),
        (lambda: bootstrap(np.mean, VALUES, level=95), "between 0 and 1"),
        (lambda: bootstrap(np.mean, VALUES, method="best"), "method"),
        (lambda: bootstrap(np.mean, [*VALUES, np.nan]), "NaN on the data"),
        (lambda: bootstrap(np.unique, VALUES), "gave 100 numbers"),
        (lambda: bootstrap_coefficients(DecisionTreeRegressor(), [[1], [2]], [1, 2]), "no coef_"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
