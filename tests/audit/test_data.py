"""What only the data shows, and the options that measure it."""

import numpy as np
import pandas as pd
import pytest
from audit.samples import IMPORTS

import leakguard

SCRIPT = """\
    df = pd.read_csv("visits.csv")
    X_train, X_test, y_train, y_test = train_test_split(df[{features}].fillna(0), df.sick)
    print(KNeighborsClassifier(3).fit(X_train, y_train).score(X_test, y_test))
"""


@pytest.fixture
def audit(write):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 5)
    df = pd.DataFrame(rng.normal(size=(400, 2)), columns=["pulse", "spell"])
    df["patient_id"], df["day"] = patient, pd.date_range("2020-01-01", periods=400)
    df["sick"] = rng.integers(2, size=80)[patient]
    df["height"] = rng.normal(size=80)[patient] + rng.normal(scale=1e-4, size=400)
    df["clock"] = np.arange(400) + rng.normal(scale=0.1, size=400)
    df["dose"] = df.sick * 5 + rng.random(400)
    df["weight"] = df.spell.mask(df.pulse > 0.5)
    df.to_csv("visits.csv", index=False)

    def audit(*features, **options):
        path = write(IMPORTS, SCRIPT.format(features=list(features)))
        return leakguard.audit(path, repeats=3, jobs=1, **options)

    return audit


def test_suspicions_name_their_columns_and_drop_measures_one(audit):
    result = audit("dose", "pulse", "weight", drop=["dose"])

    said = {each.code: each.message for each in result.suspicions}
    assert "dose" in said["LG503"]
    assert "patient_id" in said["LG603"]
    assert "weight" in said[None]
    (found,) = result.evaluations
    assert found.leaky > 0.95
    assert found.honest < 0.6


@pytest.mark.parametrize(
    ("feature", "option", "code"),
    [("height", {"groups": "patient_id"}, "LG603"), ("clock", {"time": "day"}, "LG601")],
)
def test_ignoring_groups_or_time_has_a_gap(audit, feature, option, code):
    (found,) = audit(feature, **option).evaluations

    assert [cause.code for cause in found.causes] == [code]
    assert found.gap > 0.15
    assert found.honest < 0.62


def test_a_column_that_is_not_there_is_named(audit):
    (found,) = audit("pulse", groups="clinic").evaluations

    assert (found.status, found.honest) == ("refused", None)
    assert "'clinic'" in found.reason


def test_separate_files_keep_their_division(write):
    rng = np.random.default_rng(0)
    for name in ("train", "test"):
        table = pd.DataFrame(rng.normal(size=(100, 300))).add_prefix("x")
        table.assign(y=rng.integers(2, size=100)).to_csv(f"{name}.csv", index=False)
    script = """\
        train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
        both = pd.concat([train, test])
        kept = SelectKBest(k=20).fit(both.drop(columns="y"), both.y).get_feature_names_out()
        print(GaussianNB().fit(train[kept], train.y).score(test[kept], test.y))
        X_train, X_test = train.drop(columns="y"), test.drop(columns="y")
        models = [KNeighborsClassifier(k).fit(X_train, train.y) for k in range(1, 9)]
        print(max([model.score(X_test, test.y) for model in models]))
    """
    found, chosen = leakguard.audit(write(IMPORTS, script), jobs=1).evaluations

    assert (found.interval_method, found.leaky) == ("paired-bootstrap", found.reported)
    assert found.gap_interval[0] < found.gap < found.gap_interval[1]
    assert found.gap > 0.08
    assert chosen.leaky == pytest.approx(chosen.reported)
    assert chosen.honest <= chosen.leaky
    assert sum(chosen.choices.values()) == 5
