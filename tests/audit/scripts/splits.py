import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from tables import noise

raw, y = noise(160, 600)
X = SelectKBest(k=30).fit_transform(raw, y)  # LG103


def by_permutation():
    order = np.random.permutation(len(X))
    train, test = order[:120], order[120:]
    print(GaussianNB().fit(X[train], y[train]).score(X[test], y[test]))  # chance


def by_mask():
    seen = np.random.rand(len(X)) < 0.75
    predicted = GaussianNB().fit(X[seen], y[seen]).predict(X[~seen])
    print((predicted == y[~seen]).mean())  # chance


def by_slice():
    print(GaussianNB().fit(X[:80], y[:80]).score(X[80:], y[80:]))  # chance


def by_sample_and_drop():
    df = pd.DataFrame(X).assign(y=y)
    train = df.sample(frac=0.75)
    test = df.drop(train.index)
    model = GaussianNB().fit(train.drop(columns="y"), train.y)
    print(model.score(test.drop(columns="y"), test.y))  # chance


def pooled_out_of_fold():
    chances = np.zeros(len(X))
    for train, test in KFold(4, shuffle=True).split(X):
        chances[test] = GaussianNB().fit(X[train], y[train]).predict_proba(X[test])[:, 1]
    print(roc_auc_score(y, chances))  # chance


def predicted_by_cv():
    print(accuracy_score(y, cross_val_predict(GaussianNB(), X, y)))  # chance


by_permutation()
by_mask()
by_slice()
by_sample_and_drop()
pooled_out_of_fold()
predicted_by_cv()
