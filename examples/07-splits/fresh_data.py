"""Each estimate against the true error, over many data sets from one known source."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

DATA_SETS, ROWS, COLUMNS = 2000, 40, 5
rng = np.random.default_rng(0)
slopes = np.ones((COLUMNS, 1))
X = rng.normal(size=(DATA_SETS, ROWS, COLUMNS))
y = X @ slopes + rng.normal(size=(DATA_SETS, ROWS, 1))


def fit(rows):
    """Least squares, in all data sets at once."""
    transposed = X[:, rows].swapaxes(1, 2)
    return np.linalg.solve(transposed @ X[:, rows], transposed @ y[:, rows])


def estimate(splitter):
    squares = [(X[:, test] @ fit(train) - y[:, test]) ** 2 for train, test in splitter.split(X[0])]
    return np.concatenate(squares, axis=1).mean(axis=(1, 2))


# On new rows, a fit's squared error is the noise's variance plus that of its wrong slopes.
truth = 1 + ((fit(np.arange(ROWS)) - slopes) ** 2).sum(axis=(1, 2)).mean()
estimates = {
    "one split": estimate(ShuffleSplit(1, test_size=0.5, random_state=0)),
    "ten splits": estimate(ShuffleSplit(10, test_size=0.5, random_state=0)),
    "5-fold": estimate(KFold(5)),
    "10-fold": estimate(KFold(10)),
    "leave-one-out": estimate(LeaveOneOut()),
}

print(f"{DATA_SETS:,} data sets of {ROWS} rows. The true error averages {truth:.3f}.")
print(f"{'':15}{'bias':>6}{'variance':>10}")
_, ax = plt.subplots(layout="constrained")
for name, values in estimates.items():
    print(f"{name:15}{values.mean() - truth:+6.3f}{values.var():10.3f}")
    ax.errorbar(name, values.mean(), values.std(), fmt="o", color="C0", capsize=8)
ax.axhline(truth, color="C2", linestyle=":", label="true error")
ax.set(xlabel="way to split", ylabel="estimated error, mean ± SD", xmargin=0.1)
ax.set_title("One split is both too gloomy and too noisy")
ax.legend()
plt.show()
