"""The gap between the nested and the quoted error, by the numbers of cars and of candidates."""

import matplotlib.pyplot as plt
import numpy as np

from leakguard import auto_mpg

SAMPLES, FOLDS, DEGREES = 300, 5, np.arange(1, 9)
rng = np.random.default_rng(0)
cars = auto_mpg()
power = cars["horsepower"].to_numpy()
# Legendre polynomials give the same fits as plain powers, with less rounding error.
terms = np.polynomial.legendre.legvander(np.interp(power, [46, 230], [-1, 1]), DEGREES[-1])
mpg = cars["mpg"].to_numpy()[:, None]


def errors(train, test):
    """Least squares for all samples at once. The result has a row a degree, a column a sample."""
    X, y, X_test, y_test = terms[train], mpg[train], terms[test], mpg[test]
    XX, Xy = X.swapaxes(1, 2) @ X + 1e-9 * np.eye(len(DEGREES) + 1), X.swapaxes(1, 2) @ y
    fits = [X_test[..., :n] @ np.linalg.solve(XX[:, :n, :n], Xy[:, :n]) for n in DEGREES + 1]
    # A wild curve may predict a million miles a gallon, and one such car would decide the mean.
    return ((np.clip(fits, mpg.min(), mpg.max()) - y_test) ** 2).mean(axis=(2, 3))


def splits(samples):
    for fold in np.array_split(np.arange(samples.shape[1]), FOLDS):
        yield np.delete(samples, fold, axis=1), samples[:, fold]


def cross_validate(samples):
    return np.array([errors(train, test) for train, test in splits(samples)])


def gaps(rows):
    """How far the nested error lies above the quoted one, as the candidates are added."""
    samples = np.array([rng.permutation(len(cars))[:rows] for _ in range(SAMPLES)])
    outer = cross_validate(samples)
    inner = np.array([cross_validate(train).mean(axis=0) for train, _ in splits(samples)])
    for tried in DEGREES:
        quoted = outer[:, :tried].mean(axis=0).min(axis=0)
        nested = np.take_along_axis(outer, inner[:, :tried].argmin(axis=1, keepdims=True), axis=1)
        yield 100 * (nested.mean() / quoted.mean() - 1)


_, ax = plt.subplots(layout="constrained")
print("degrees tried" + "".join(f"{tried:7}" for tried in DEGREES))
for rows, colour in ((25, "C1"), (100, "C2"), (len(cars), "C0")):
    gap = list(gaps(rows))
    print(f"{rows:8} cars" + "".join(f"{each:z6.1f}%" for each in gap))
    ax.plot(DEGREES, gap, "o-", color=colour, label=f"{rows} cars")
ax.set(xlabel="degrees tried", ylabel="nested error above quoted (%)")
ax.set_title("More candidates and fewer rows widen the gap")
ax.legend()
plt.show()
