"""Who a test row's nearest training row is, after a shuffled split."""

import matplotlib.pyplot as plt
import numpy as np
from data import load_prices, load_visits
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import train_test_split


def split(table, columns):
    train, test = train_test_split(table, test_size=0.2, random_state=0)
    return train, test, train.iloc[pairwise_distances_argmin(test[columns], train[columns])]


train, test, nearest = split(load_visits(), ["pulse", "pressure", "glucose", "weight"])
same = np.mean(test["patient"].to_numpy() == nearest["patient"].to_numpy())
print(f"For {same:.0%} of test visits, the nearest training visit is by the same patient.")

_, ax = plt.subplots(layout="constrained")
# Sixty patients would hide each other, so show those with the lowest and highest readings.
usual = load_visits().groupby("patient")[["pulse", "pressure"]].mean()
tested = usual[usual.index.isin(test["patient"])]
patients = sorted({*tested.idxmin(), *tested.idxmax()})
for patient in patients:
    pulse, pressure = usual.loc[patient]
    ax.annotate(f"patient {patient}", (pulse, pressure + 0.5), ha="center")
for rows, marks, name in ((train, "C0o", "training visit"), (test, "C1^", "test visit")):
    shown = rows[rows["patient"].isin(patients)]
    ax.plot(shown["pulse"], shown["pressure"], marks, alpha=0.8, label=name)
ax.set(xlabel="pulse (standardised)", ylabel="pressure (standardised)", xmargin=0.1, ymargin=0.25)
ax.set_title("A test visit lies among its own patient's visits")
ax.legend()

train, test, nearest = split(load_prices(), ["day", "price"])
adjacent = np.mean(abs(test["day"].to_numpy() - nearest["day"].to_numpy()) == 1)
print(f"For {adjacent:.0%} of test days, the nearest training day is yesterday or tomorrow.")

_, ax = plt.subplots(layout="constrained")
for rows, marks, name in ((train, "C0o", "training day"), (test, "C1^", "test day")):
    shown = rows[rows["day"] < 60]
    ax.plot(shown["day"], shown["price"], marks, label=name)
ax.set(xlabel="day", ylabel="price", title="The model has seen each test day's future")
ax.legend()
plt.show()
