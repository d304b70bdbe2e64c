"""Both estimates under ten shuffles of the same rows, and the penalty that each fold chose."""

from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_regression
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, KFold

from leakguard import nested_cv

SHUFFLES, PENALTIES = range(1, 11), [3, 4, 6, 8, 12, 16, 24, 32, 48]
X, y = make_regression(60, 100, n_informative=10, noise=100, random_state=0)


def evaluate(seed):
    folds = KFold(5, shuffle=True, random_state=seed)
    search = GridSearchCV(
        Lasso(), {"alpha": PENALTIES}, cv=folds, scoring="neg_mean_absolute_error"
    )
    return nested_cv(search, X, y, cv=folds)


results = [evaluate(seed) for seed in SHUFFLES]
quoted, nested = -np.array([(result.non_nested, result.mean) for result in results]).T
wins = Counter(winner["alpha"] for result in results for winner in result.best_params)
favourite, count = wins.most_common(1)[0]
print(f"Mean absolute error: {quoted.mean():.1f} non-nested, {nested.mean():.1f} nested.")
print(f"Non-nested looks better in {(quoted < nested).sum()} of {len(SHUFFLES)} shuffles.")
print(f"The favourite penalty, {favourite}, wins {count} of {wins.total()} outer folds.")
print(f"The winners run from {min(wins)} to {max(wins)}.")

_, ax = plt.subplots(layout="constrained")
ax.vlines(SHUFFLES, quoted, nested, color="C2", linewidth=1)
ax.plot(SHUFFLES, nested, "o", color="C0", label="nested")
ax.plot(SHUFFLES, quoted, "^", color="C1", label="non-nested")
ax.set(xlabel="shuffle of the rows", ylabel="mean absolute error", xticks=SHUFFLES, ymargin=0.2)
ax.set_title("The search's own error is too low")
ax.legend(loc="upper left", ncols=2)

_, ax = plt.subplots(layout="constrained")
ax.bar_label(ax.bar([str(each) for each in PENALTIES], [wins[each] for each in PENALTIES]))
ax.set(xlabel="penalty", ylabel="outer folds won", ymargin=0.1)
ax.yaxis.get_major_locator().set_params(integer=True)
ax.set_title("The folds do not agree on a penalty")
plt.show()
