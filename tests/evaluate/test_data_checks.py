import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import train_test_split

from leakguard import auto_mpg, duplicate_rows, label_proxies, missing_at_random, shared_groups


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, rows=1000, columns=4):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes", "cars"])
def test_ordinary_data_is_quiet(name):
    X = auto_mpg()
    y = X.pop("mpg")
    if name != "cars":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    assert label_proxies(X, y) == []
    for seed in range(5):
        train, test, labels, _ = train_test_split(X, y, random_state=seed)
        assert label_proxies(train, labels) == []
        assert duplicate_rows(train, test) is None
        assert shared_groups(train, test) == []


def test_proxies_of_a_class(rng):
    minutes = rng.normal(10, 20, 1000)
    late = pd.Series(minutes > 15)
    X = noise(rng).assign(
        minutes=minutes,
        status=late.map({True: "sorry", False: "fine"}),
        refund=np.where(late, rng.normal(size=1000), np.nan),
        ticket=[f"T{number}" for number in rng.permutation(1000)],
        tags=[[number] for number in range(1000)],
        constant=1,
    )
    assert {proxy.column for proxy in label_proxies(X, late)} == {"minutes", "status", "refund"}


def test_names_of_rows_that_are_sorted_by_label_are_no_proxy(rng):
    X = pd.DataFrame({"name": [f"row {number}" for number in range(1000)]})
    assert label_proxies(X, np.arange(1000) > 500) == []


def test_a_rare_class_survives_the_subsample(rng):
    X = noise(rng, 100_000, 2)
    assert [proxy.column for proxy in label_proxies(X, X.x1 > 3)] == ["x1"]


def test_proxy_of_a_number(rng):
    X = noise(rng)
    (proxy,) = label_proxies(X, np.exp(3 * X.x2) + X.x0 * 1e-6)
    assert str(proxy) == "Column 'x2' alone predicts the label (rank R² 1.000)."
    assert label_proxies(X, X.x2 + 0.3 * X.x1) == []


def test_copies_across_a_split(rng):
    X = noise(rng).assign(gap=np.nan)
    train, test = X[:800], pd.concat([X[800:], X[:50]])
    found = duplicate_rows(train, test[test.columns[::-1]])
    assert (found.count, found.test_rows, found.by_chance) == (50, 250, 0)


def test_copied_texts_with_a_label(rng):
    X = pd.DataFrame({"text": [f"message {i}" for i in range(500)], "spam": rng.random(500) < 0.2})
    assert duplicate_rows(X[:400], X[370:]).count == 30


@pytest.mark.parametrize("rows", [200, 2000, 20_000])
def test_coarse_rows_that_coincide_are_no_copies(rng, rows):
    age, deck = rng.integers(18, 70, rows), rng.integers(3, size=rows)
    X = pd.DataFrame({"age": age, "band": age // 10, "deck": deck, "fare": deck * 9.5})
    X["adult"] = rng.random(rows) < age / 70
    for columns in (list(X), ["age"], ["deck", "adult"]):
        assert duplicate_rows(*train_test_split(X[columns], random_state=0)) is None


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "Subject", "customer no", "userId"])
def test_shared_groups(name):
    X = pd.DataFrame({name: np.arange(200) // 4, "patient_age": np.arange(200) % 30})
    (found,) = shared_groups(X[:102], X[94:])
    assert (found.column, found.groups, found.count, found.test_rows) == (name, 3, 10, 106)
    assert shared_groups(X[:100], X[100:]) == []
    assert shared_groups(X[:100], X[100:], ["patient_age"])[0].count == 100


def test_row_numbers_and_gaps_are_no_groups():
    assert shared_groups(pd.DataFrame({"id": range(50)}), pd.DataFrame({"id": range(20)})) == []
    train, test = (pd.DataFrame({"user": [*range(n, n + 20), None] * 2}) for n in (0, 50))
    assert shared_groups(train, test) == []


def test_missingness_that_other_columns_explain(rng):
    X = noise(rng).assign(site=rng.choice([*"abc"], 1000))
    X["x1"] = X.x1.mask(rng.random(1000) < 0.1 + 0.4 * (X.x0.abs() > 1))
    X["x2"] = X.x2.mask(rng.random(1000) < 0.1 + 0.3 * (X.site == "b"))
    X["x3"] = X.x3.mask(rng.random(1000) < 0.2)
    verdicts = {test.column: test.rejected for test in missing_at_random(X)}
    assert verdicts == {"x1": True, "x2": True, "x3": False}


def test_innocent_gaps_are_rejected_one_time_in_twenty(rng):
    def rejected():
        X = noise(rng, 120)
        X.loc[rng.random(120) < 0.2, ["x0", "x1"]] = np.nan
        X.loc[rng.random(120) < 0.2, "x2"] = np.nan
        return any(test.rejected for test in missing_at_random(X))

    assert sum(rejected() for _ in range(100)) <= 10


def test_tables_with_nothing_to_check():
    for table in (pd.DataFrame(), pd.DataFrame({"a": []}), pd.DataFrame({"a": [None, 1] * 40})):
        assert label_proxies(table, np.zeros(len(table))) == []
        assert duplicate_rows(table, table) is None
        assert shared_groups(table, table) == []
        assert missing_at_random(table) == []


def test_bad_input_names_its_cause(rng):
    X = noise(rng)
    with pytest.raises(ValueError, match="1000 rows, but y has 2"):
        label_proxies(X, [0, 1])
    with pytest.raises(ValueError, match="one column"):
        label_proxies(X, X)
    with pytest.raises(ValueError, match="not in both tables"):
        shared_groups(X, X, ["typo"])


def test_what_cannot_be_checked_does_not_pass_in_silence():
    cars = auto_mpg()
    with pytest.raises(TypeError, match="dense array, not a csr_matrix"):
        label_proxies(sparse.csr_matrix(cars[["mpg"]]), cars.mpg)
    with pytest.raises(TypeError, match="not a str"):
        label_proxies(cars, "mpg")
    with pytest.warns(UserWarning, match="no column name in common"):
        duplicate_rows(cars, cars.to_numpy())
