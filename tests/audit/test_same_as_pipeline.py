"""Honest fold scores equal those of the same steps in a pipeline, nested by scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import leakguard

GRID = {"C": [0.1, 1, 10], "gamma": [0.01, 0.3]}
SETUP = f"""\
    import pandas as pd
    from imblearn.over_sampling import SMOTE
    from sklearn.feature_selection import SelectKBest
    from sklearn.metrics import f1_score
    from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
    from sklearn.svm import SVC

    X = pd.read_pickle("rows.pickle")
    y = X.pop("y")
    search = GridSearchCV(SVC(), {GRID}, cv=3, scoring="f1")
"""
PREPARE = """\
    X = X.fillna(X.median())
    X = (X - X.mean()) / X.std(ddof=0)
    X = SelectKBest(k=5).fit_transform(X, y)
"""
RESAMPLE = "X, y = SMOTE(random_state=0, k_neighbors=3).fit_resample(X, y)\n"
HOLD_OUT = """\
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y)
    print(f1_score(y_test, search.fit(X_train, y_train).predict(X_test)))
"""
BEST_SCORE = "print(search.fit(X, y).best_score_)\n"
SCORED_AGAIN = """\
    winner = SVC(**search.fit(X, y).best_params_)
    print(cross_val_score(winner, X, y, cv=3, scoring="f1").mean())
"""
PREPARATION = [SimpleImputer(strategy="median"), StandardScaler(), SelectKBest(k=5)]
SAMPLER = SMOTE(random_state=0, k_neighbors=3)


@pytest.mark.parametrize(
    ("code", "steps"),
    [
        pytest.param([PREPARE, HOLD_OUT], PREPARATION, id="preprocessing"),
        pytest.param([RESAMPLE, HOLD_OUT], [SAMPLER], id="resampling"),
        pytest.param([SCORED_AGAIN], [], id="selection"),
        pytest.param([PREPARE, RESAMPLE, BEST_SCORE], [*PREPARATION, SAMPLER], id="all"),
    ],
)
def test_honest_scores(write, code, steps):
    X, y = make_classification(120, 12, weights=[0.7], random_state=0)
    if PREPARE in code:
        X[::7, :3] = np.nan
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_pickle("rows.pickle")

    (found,) = leakguard.audit(write(SETUP, *code), repeats=2, seed=3, jobs=1).evaluations

    pipeline = Pipeline([*((str(n), step) for n, step in enumerate(steps)), ("svc", SVC())])
    grid = {f"svc__{name}": values for name, values in GRID.items()}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="f1")
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=3)
    assert found.honest_scores == pytest.approx(cross_val_score(search, X, y, cv=folds), abs=1e-12)
    assert sum(found.choices.values()) == 6
