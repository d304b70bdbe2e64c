"""Time `leakguard.nested_cv` beside scikit-learn, on the same folds and with the same job count.

python benchmarks/nested_cv.py [--jobs N] [WORKLOAD ...]
python benchmarks/nested_cv.py --memory
"""

import argparse
import contextlib
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer
from sklearn.linear_model import Lasso, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from leakguard import nested_cv

OUTER = KFold(5, shuffle=True, random_state=0)
INNER = KFold(4, shuffle=True, random_state=1)
Workload = tuple[Any, dict[str, Any], Any, Any]


def lasso() -> Workload:
    model = make_pipeline(StandardScaler(), Lasso())
    return model, {"lasso__alpha": np.logspace(-2, 1.5, 30)}, *load_diabetes(return_X_y=True)


def imputer_svc() -> Workload:
    X, y = load_breast_cancer(return_X_y=True)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    model = make_pipeline(KNNImputer(), StandardScaler(), SVC())
    return model, {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1]}, X, y


def selector() -> Workload:
    model = make_pipeline(StandardScaler(), SelectKBest(), LogisticRegression())
    grid = {"selectkbest__k": [10, 30, 100], "logisticregression__C": [0.001, 0.01, 0.1, 1]}
    return model, grid, *make_classification(400, 2000, n_informative=10, random_state=0)


def pca() -> Workload:
    model = make_pipeline(StandardScaler(), PCA(random_state=0), RidgeClassifier())
    grid = {"pca__n_components": [10, 20, 40], "ridgeclassifier__alpha": [0.1, 1, 10, 100, 1000]}
    return model, grid, *load_digits(return_X_y=True)


def text() -> Workload:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    words = rng.zipf(1.3, size=(600, 50)) % 3000 + (rng.random((600, 50)) < 0.1) * y[:, None]
    X = [" ".join(f"word{word}" for word in document) for document in words]
    grid = {
        "tfidfvectorizer__ngram_range": [(1, 1), (1, 2)],
        "multinomialnb__alpha": [0.01, 0.03, 0.1, 0.3, 1],
    }
    return make_pipeline(TfidfVectorizer(), MultinomialNB()), grid, X, y


def boosting() -> Workload:
    grid = {"n_estimators": [20, 40, 60, 80, 100], "max_depth": [1, 2]}
    return GradientBoostingRegressor(random_state=0), grid, *load_diabetes(return_X_y=True)


def forest() -> Workload:
    grid = {"n_estimators": [10, 20, 40, 60], "max_depth": [3, None]}
    return RandomForestClassifier(random_state=0), grid, *load_breast_cancer(return_X_y=True)


def bare_svc() -> Workload:
    X, y = load_digits(return_X_y=True)
    return SVC(), {"C": [1, 10, 100], "gamma": [0.0001, 0.001]}, X[:800], y[:800]


WORKLOADS = {
    each.__name__: each
    for each in (lasso, imputer_svc, selector, pca, text, boosting, forest, bare_svc)
}


def cpu_seconds() -> float:
    """CPU time so far, worker processes included."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def timed(run: Callable[[], Any]) -> tuple[Any, np.ndarray]:
    """The scores, with the wall and CPU seconds."""
    start = np.array([time.perf_counter(), cpu_seconds()])
    scores = run()
    return scores, np.array([time.perf_counter(), cpu_seconds()]) - start


def compare(name: str, jobs: int) -> np.ndarray:
    model, grid, X, y = WORKLOADS[name]()
    search = GridSearchCV(model, grid, cv=INNER)
    expected, plain = timed(lambda: cross_val_score(search, X, y, cv=OUTER, n_jobs=jobs))
    scores, ours = timed(lambda: nested_cv(search, X, y, cv=OUTER, n_jobs=jobs).scores)
    np.testing.assert_array_equal(scores, expected)
    cached = None
    if isinstance(model, Pipeline):
        with tempfile.TemporaryDirectory() as folder:
            caching = clone(search).set_params(estimator__memory=folder)
            _, cached = timed(lambda: cross_val_score(caching, X, y, cv=OUTER, n_jobs=jobs))
    print_row(name, [plain, cached, ours, plain / ours])
    return plain / ours


def print_row(name: str, pairs: list[Any]) -> None:
    cells = ("" if pair is None else "{:.2f} ({:.2f})".format(*pair) for pair in pairs)
    print(f"{name:<15}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def compare_times(names: list[str], jobs: int) -> None:
    # Start the workers, and let them import, before any clock runs.
    model, grid, X, y = lasso()
    nested_cv(GridSearchCV(model, grid), X, y, n_jobs=jobs)
    headings = ("scikit-learn", "memory=", "leakguard", "speed-up")
    print(f"{'wall (CPU), s':<15}" + "".join(f"{heading:>16}" for heading in headings))
    speed_ups = [compare(name, jobs) for name in names]
    print_row("geometric mean", [None, None, None, gmean(speed_ups)])


def compare_memory() -> None:
    X, y = make_classification(100_000, 50, random_state=0)
    model = make_pipeline(StandardScaler(), PCA(random_state=0), RidgeClassifier())
    grid = {"pca__n_components": [20, 40], "ridgeclassifier__alpha": [1, 1000]}
    search = GridSearchCV(model, grid, cv=INNER)
    for run in (cross_val_score, nested_cv):
        tracemalloc.start()
        _, (wall, cpu) = timed(lambda run=run: run(search, X, y, cv=OUTER))
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{run.__name__:<16} peak {peak:.0f} MB, {wall:.1f} s wall, {cpu:.1f} s CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--memory", action="store_true", help="peak allocations at 100,000 rows")
    options = parser.parse_args()
    if options.memory:
        compare_memory()
    else:
        compare_times(options.workloads or list(WORKLOADS), options.jobs)
