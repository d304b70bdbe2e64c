"""A score that cannot be replayed, or whose leak stays, gets a reason and no number."""

from audit.samples import IMPORTS

import leakguard

# Code that reaches Python as text is out of the audit's sight, so its learning stays unmasked.
HIDDEN_LEAKS = """\
    from sklearn.preprocessing import StandardScaler

    def table():
        X, y = make_classification(100, 30, random_state=0)
        return pd.DataFrame(X).mask(X > 1.5), y

    def score(X, y):
        X_train, X_test, y_train, y_test = train_test_split(X.fillna(0), y)
        print(KNeighborsClassifier().fit(X_train, y_train).score(X_test, y_test))

    X, y = table()
    X[:] = eval("StandardScaler().fit_transform(X)")
    score(X, y)

    X, y = table()
    X[:] = eval("X.fillna(X.median())")
    score(X, y)

    X, y = table()
    score(X.loc[:, eval("SelectKBest(k=5).fit(X.fillna(0), y).get_support()")], y)
"""


def test_an_unmasked_scaler_fill_and_selector_each_break_the_seal(write):
    result = leakguard.audit(write(IMPORTS, HIDDEN_LEAKS), repeats=1, jobs=1)

    assert [(each.faithful, each.sealed) for each in result.evaluations] == [(True, False)] * 3
    for each in result.evaluations:
        assert (each.status, each.honest, each.gap) == ("refused", None, None)
        assert "a leak remains" in each.reason
        assert "first at line" in each.reason
    assert result.exit_code == 2


def test_a_script_that_cannot_repeat_itself_is_not_faithful(write):
    script = """\
        import os
        X, y = load_iris(return_X_y=True)
        X = X + np.frombuffer(os.urandom(X.size), np.uint8).reshape(X.shape) / 100
        print(cross_val_score(GaussianNB(), X, y).mean())
    """
    (found,) = leakguard.audit(write(IMPORTS, script), repeats=1, jobs=1).evaluations

    assert (found.status, found.faithful, found.honest) == ("refused", False, None)
    assert "not repeatable" in found.reason


def test_a_leak_in_the_file_that_prepared_the_table_leaves_the_score_partial(write):
    prepare = """\
        import pandas as pd
        from imblearn.over_sampling import SMOTE
        df = pd.read_csv("raw.csv")
        X, y = SMOTE().fit_resample(df.drop(columns="target"), df["target"])
        pd.concat([X, y], axis=1).to_csv("balanced.csv", index=False)
    """
    train = """\
        df = pd.read_csv("balanced.csv")
        print(cross_val_score(GaussianNB(), df.drop(columns="target"), df["target"]).mean())
    """
    write(prepare, name="prepare.py")
    write("a,b,target\n", *(f"{n % 7},{n % 11},{n % 2}\n" for n in range(60)), name="balanced.csv")

    result = leakguard.audit(write(IMPORTS, train), repeats=1, jobs=1)

    (found,) = result.evaluations
    assert (found.status, found.honest, result.exit_code) == ("partial", None, 1)
    assert "prepare.py" in found.reason
