import lightgbm
import numpy as np
import statsmodels.api as sm
import xgboost
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from tables import noise, noise_table


def stopped_on_the_test_rows():
    X_train, X_test, y_train, y_test = train_test_split(*noise(200, 5))
    model = xgboost.XGBClassifier(n_estimators=20, early_stopping_rounds=10, eval_metric="auc")
    model.fit(X_train, y_train, eval_set=[(X_test, y_test)])  # LG204
    print(roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]))  # harmless


def stopped_natively():
    X_train, X_test, y_train, y_test = train_test_split(*noise(200, 5))
    data = lightgbm.Dataset(X_train, y_train)
    options = {
        "valid_sets": [lightgbm.Dataset(X_test, y_test)],
        "callbacks": [lightgbm.early_stopping(10)],
    }
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, data, 20, **options)  # LG204
    print(roc_auc_score(y_test, booster.predict(X_test)))  # harmless


def statsmodels_regression():
    X, y = noise(160, 600)
    X = sm.add_constant(SelectKBest(k=20).fit_transform(X, y))  # LG103
    X_train, X_test, y_train, y_test = train_test_split(X, y)
    print(accuracy_score(y_test, sm.OLS(y_train, X_train).fit().predict(X_test) > 0.5))  # chance


def hit_rate(truth, predicted):
    return float(np.sum(truth == predicted) / len(truth))


def fitted_on_all_rows():
    X, y = noise(200, 5)
    _, X_test, _, y_test = train_test_split(X, y)
    model = DecisionTreeClassifier().fit(X, y)  # LG401
    print(hit_rate(y_test, model.predict(X_test)))  # chance


def label_among_the_features():
    df = noise_table()
    X_train, X_test, y_train, y_test = train_test_split(df, df.y)
    model = DecisionTreeClassifier().fit(X_train, y_train)  # LG501
    print(f1_score(y_test, model.predict(X_test), average="macro"))  # chance


class Experiment:
    def __init__(self):
        X, self.y = noise(160, 600)
        self.X = SelectKBest(k=30).fit_transform(X, self.y)  # LG103

    def run(self):
        X_train, X_test, y_train, y_test = train_test_split(self.X, self.y)
        return LogisticRegression().fit(X_train, y_train).score(X_test, y_test)  # chance


stopped_on_the_test_rows()
stopped_natively()
statsmodels_regression()
fitted_on_all_rows()
label_among_the_features()
print(Experiment().run())
