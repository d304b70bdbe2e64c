import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor

from leakguard import auto_mpg, nested_cv

cars = auto_mpg()
X, y = cars[["horsepower"]].to_numpy(), cars["mpg"].to_numpy()
errors = {}

for seed in range(15):
    one_split = ShuffleSplit(1, test_size=0.2, random_state=seed)
    folds = KFold(5, shuffle=True, random_state=seed)
    for name, choose, test in [
        ("validation and test", one_split, one_split),
        ("CV and test", folds, one_split),
        ("nested CV", folds, folds),
    ]:
        search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [3, 10, 30, 100]}, cv=choose)
        result = nested_cv(search, X, y, cv=test, scoring="neg_mean_squared_error")
        errors.setdefault(name, []).append(-result.mean)

_, ax = plt.subplots(layout="constrained")
for name, values in errors.items():
    print(f"{name:21}mean {np.mean(values):.1f}, SD {np.std(values, ddof=1):.1f} over shuffles")
    ax.plot([name] * len(values), values, "o", color="C0", alpha=0.5)
ax.set(xlabel="way to keep a test set apart", ylabel="mean squared error", xmargin=0.25)
ax.set_title("Nested CV depends least on the shuffle")
plt.show()
