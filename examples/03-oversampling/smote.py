"""SMOTE before and after the split, on 10,000 rows of noise."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

rng = np.random.default_rng(0)
X, y = rng.random((10_000, 5)), rng.random(10_000) < 0.1


def smote(X, y):
    """Balance the classes with points between a rare row and one of its five rare neighbours."""
    rare, needed = X[y], (~y).sum() - y.sum()
    neighbours = NearestNeighbors(n_neighbors=5).fit(rare).kneighbors(return_distance=False)
    start = rng.integers(len(rare), size=needed)
    end = neighbours[start, rng.integers(5, size=needed)]
    made = rare[start] + rng.random((needed, 1)) * (rare[end] - rare[start])
    return np.vstack([X, made]), np.append(y, np.ones(needed, bool))


def evaluate(name, colour, X_train, y_train, X_test, y_test):
    forest = RandomForestClassifier(30, random_state=0).fit(X_train, y_train)
    risk = forest.predict_proba(X_test)[:, 1]
    label = f"SMOTE {name} the split: AUC {roc_auc_score(y_test, risk):.3f}"
    print(label)
    ax.plot(*roc_curve(y_test, risk)[:2], color=colour, label=label)


_, ax = plt.subplots(layout="constrained")
X_train, X_test, y_train, y_test = train_test_split(*smote(X, y), random_state=0)
evaluate("before", "C1", X_train, y_train, X_test, y_test)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
evaluate("after", "C0", *smote(X_train, y_train), X_test, y_test)

ax.set(xlabel="share of the healthy who are flagged", ylabel="share of the sick who are found")
ax.set_title("Synthetic rows turn noise into a fine ROC curve")
ax.legend(loc="lower right")
plt.show()
