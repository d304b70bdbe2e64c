"""What each step adds to R² when it learns from all cars and not from the training cars."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold
from sklearn.neighbors import KNeighborsRegressor

from leakguard import auto_mpg, corrected_interval

SIZES = ["horsepower", "weight", "acceleration"]
cars = auto_mpg()
mpg = cars["mpg"].to_numpy()


# Each step learns from the `seen` cars, and makes features for all cars.
def centring(seen):
    return cars[SIZES] - seen[SIZES].mean()


def scaling(seen):
    return cars[SIZES] / seen[SIZES].std()


def one_hot(seen):
    return pd.DataFrame(
        {kind: cars["cylinders"] == kind for kind in sorted(set(seen["cylinders"]))}
    )


def mean_label(seen):
    by_engine = seen.groupby("displacement")["mpg"].mean()
    return cars["displacement"].map(by_engine).fillna(seen["mpg"].mean()).to_frame()


def r2(features, train, test):
    X = features.to_numpy(float)
    return KNeighborsRegressor(10).fit(X[train], mpg[train]).score(X[test], mpg[test])


steps = {"centring": centring, "scaling": scaling, "one-hot": one_hot, "mean label": mean_label}
folds = list(RepeatedKFold(n_splits=5, n_repeats=10, random_state=0).split(cars))
_, ax = plt.subplots(layout="constrained")
for name, step in steps.items():
    gaps = [r2(step(cars), *fold) - r2(step(cars.iloc[fold[0]]), *fold) for fold in folds]
    gap, (low, high) = np.mean(gaps), corrected_interval(gaps, test_to_train=1 / 4)
    print(f"{name:11}{gap:+z.3f}  (95% interval {low:+z.3f} to {high:+z.3f})")
    ax.bar_label(ax.bar(name, round(gap, 3), color="C1"), [f"{gap:+z.3f}"])
ax.set(xlabel="step fitted before the split", ylabel="R² that the leak adds", ymargin=0.1)
ax.set_title("Only the step that reads the label costs much")
plt.show()
