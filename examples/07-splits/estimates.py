from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

from leakguard import auto_mpg, nested_cv

cars = auto_mpg()
X, y = cars["horsepower"].to_numpy()[:, None] ** [1, 2], cars["mpg"].to_numpy()

for name, splitter in {
    "one split": ShuffleSplit(1, test_size=0.5, random_state=0),
    "ten splits": ShuffleSplit(10, test_size=0.5, random_state=0),
    "10-fold": KFold(10, shuffle=True, random_state=0),
    "leave-one-out": LeaveOneOut(),
}.items():
    result = nested_cv(LinearRegression(), X, y, cv=splitter, scoring="neg_mean_squared_error")
    errors = -result.scores
    spread = f"  (from {errors.min():.1f} to {errors.max():.1f})" if len(errors) > 1 else ""
    print(f"{name:15}{errors.mean():.4f}{spread}")
