import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_validate, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import resample
from tables import noise, noise_table

FEATURES = ["x0", "x1", "x2", "x3"]


def score(X, y):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y)
    predicted = DecisionTreeClassifier().fit(X_train, y_train).predict(X_test)
    return balanced_accuracy_score(y_test, predicted)  # chance


def copies_by_sample():
    df = noise_table(positives=0.15)
    rare = df[df.y == 1].sample((df.y == 0).sum(), replace=True)  # LG301
    balanced = pd.concat([df[df.y == 0], rare])
    print(score(balanced[FEATURES], balanced.y))


def copies_group_by_group():
    df = noise_table(positives=0.15)
    parts = [group.sample(250, replace=True) for _, group in df.groupby("y")]  # LG301
    balanced = pd.concat(parts)
    print(score(balanced[FEATURES], balanced.y))


def copies_by_resample():
    X, y = noise(300, 4, 0.15)
    X_rare, y_rare = resample(X[y == 1], y[y == 1], n_samples=255)  # LG301
    print(score(np.vstack([X[y == 0], X_rare]), np.concatenate([y[y == 0], y_rare])))


def jittered_copies():
    X, y = noise(100, 4)
    rng = np.random.default_rng(0)
    X = np.vstack([X, X + rng.normal(0, 0.01, X.shape)])  # LG301
    print(score(X, np.tile(y, 2)))


def jittered_repeats():
    X, y = noise(100, 4)
    X = np.repeat(X, 3, axis=0)  # LG301
    print(score(X + np.random.normal(0, 0.01, X.shape), np.repeat(y, 3)))


def smote_before_a_fold_loop():
    X, y = SMOTE().fit_resample(*noise(300, 8, 0.15))  # LG302
    scores = []
    for train, test in StratifiedKFold(5, shuffle=True).split(X, y):
        model = KNeighborsClassifier(1).fit(X[train], y[train])
        scores.append(roc_auc_score(y[test], model.predict_proba(X[test])[:, 1]))  # chance
    print(np.mean(scores))


def oversampled_training_rows_then_cv():
    X_train, _, y_train, _ = train_test_split(*noise(400, 4, 0.15), random_state=0)
    X, y = RandomOverSampler().fit_resample(X_train, y_train)  # LG302
    print(cross_validate(DecisionTreeClassifier(), X, y, scoring="roc_auc"))  # chance


def training_rows_alone():
    X_train, X_test, y_train, y_test = train_test_split(*noise(300, 4, 0.15))
    model = DecisionTreeClassifier().fit(*SMOTE().fit_resample(X_train, y_train))
    print(model.score(X_test, y_test))  # clean


def sampler_used_aside_and_in_a_pipeline():
    (X, y), smote = noise(200, 4, 0.2), SMOTE(random_state=0)
    smote.fit_resample(X, y)
    print(cross_validate(make_pipeline(smote, KNeighborsClassifier()), X, y))  # clean


def table_spread_by_a_key():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(12, 3))
    y = rng.integers(12, size=240)
    X = centres[y] + rng.normal(size=(240, 3))
    print(cross_validate(DecisionTreeClassifier(), X, y))  # clean


copies_by_sample()
copies_group_by_group()
copies_by_resample()
jittered_copies()
jittered_repeats()
smote_before_a_fold_loop()
oversampled_training_rows_then_cv()
training_rows_alone()
sampler_used_aside_and_in_a_pipeline()
table_spread_by_a_key()
