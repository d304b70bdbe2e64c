"""How well each column predicts the label by itself."""

import matplotlib.pyplot as plt
from data import load_flights
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from leakguard import label_proxies

X = load_flights()
y = X["minutes_late"] > 15

tree = DecisionTreeClassifier(max_depth=3, random_state=0)
alone = {column: 100 * cross_val_score(tree, X[[column]], y).mean() for column in X}
guess = 100 * max(y.mean(), 1 - y.mean())
for name, accuracy in {"no column": guess, **alone}.items():
    print(f"{name:13}{accuracy:6.1f}%")
for proxy in label_proxies(X, y):
    print(proxy)

_, ax = plt.subplots(layout="constrained")
colours = ["C1" if column == "minutes_late" else "C0" for column in alone]
ax.bar_label(ax.bar(list(alone), list(alone.values()), color=colours), fmt="%.0f%%", padding=4)
ax.axhline(guess, color="C2", linestyle=":", label='always guess "on time"')
ax.set(xlabel="the model's only column", ylabel="accuracy (%)", ylim=(0, 110))
ax.set_title("One column is too good to be true")
ax.legend(loc="upper left")
plt.show()
