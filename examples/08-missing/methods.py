"""Ways to deal with blanks, fitted outside and inside the folds, all for the same model."""

import matplotlib.pyplot as plt
import numpy as np
from data import load_cars
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


class RegressionImputer(TransformerMixin, BaseEstimator):
    """Predicts each blank from the other columns, as one round of `IterativeImputer` does."""

    def fit(self, X, y=None):
        self.models_ = {}
        for column in np.flatnonzero(np.isnan(X).any(axis=0)):
            known = X[~np.isnan(X[:, column])]
            model = make_pipeline(SimpleImputer(), LinearRegression())
            self.models_[column] = model.fit(np.delete(known, column, axis=1), known[:, column])
        return self

    def transform(self, X):
        filled = X.copy()
        for column, model in self.models_.items():
            blanks = np.isnan(X[:, column])
            filled[blanks, column] = model.predict(np.delete(X, column, axis=1))[blanks]
        return filled


cars = load_cars()
X, y = cars.drop(columns="mpg").to_numpy(), cars["mpg"].to_numpy()
complete = ~np.isnan(X).any(axis=1)
trees = HistGradientBoostingRegressor(max_iter=15, learning_rate=0.25, max_depth=3, max_bins=64)
folds = RepeatedKFold(n_splits=5, n_repeats=3, random_state=0)
imputers = {
    "mean": SimpleImputer(),
    "neighbours": make_pipeline(StandardScaler(), KNNImputer()),
    "regression": RegressionImputer(),
}


def r2(model, X, y, cv=folds):
    return cross_val_score(model, X, y, cv=cv).mean()


complete_folds = [(train[complete[train]], test) for train, test in folds.split(X)]
scores = {"deletion": (r2(trees, X[complete], y[complete]), r2(trees, X, y, complete_folds))}
for name, imputer in imputers.items():
    scores[name] = r2(trees, imputer.fit_transform(X), y), r2(make_pipeline(imputer, trees), X, y)
as_they_are = r2(trees, X, y)
# The whole table, label and all, is easily handed to an imputer.
with_label = r2(trees, imputers["regression"].fit_transform(np.column_stack([X, y]))[:, :-1], y)

print(f"{'R²':22}outside  inside")
for name, (outside, inside) in scores.items():
    print(f"{name:22}{outside:7.3f}{inside:8.3f}")
print(f"{'blanks left in':22}{'':7}{as_they_are:8.3f}")
print(f"{'regression with mpg':22}{with_label:7.3f}")
print(f"Deletion keeps {complete.sum()} of {len(y)} cars.")

_, ax = plt.subplots(layout="constrained")
outside, inside = zip(*scores.values(), strict=True)
inside, places = (*inside, as_they_are), np.arange(len(scores) + 1)
ax.bar_label(
    ax.bar(places[:-1] - 0.2, outside, 0.4, color="C1", label="outside the folds"), fmt="%.2f"
)
ax.bar_label(ax.bar(places + 0.2, inside, 0.4, color="C0", label="inside the folds"), fmt="%.2f")
ax.set_xticks(places, [*scores, "blanks left in"])
ax.set(xlabel="way to deal with the blanks", ylabel="R²", ylim=(0, 1))
ax.set_title("Deletion costs far more than the leak")
ax.legend(loc="upper center", ncols=2)
plt.show()
