"""What filling with the mean does to a column."""

import matplotlib.pyplot as plt
from data import load_cars

weight = load_cars()["weight"]
known, filled = weight.dropna(), weight.fillna(weight.mean())
print(f"{weight.isna().mean():.0%} of the weights are missing.")
print(f"Standard deviation: {known.std():.0f} lb known, {filled.std():.0f} lb filled.")
print(f"The variance shrinks by {1 - filled.var() / known.var():.0%}.")

_, ax = plt.subplots(layout="constrained")
parts, labels = [known, filled[weight.isna()]], ["measured", "filled with the mean"]
ax.hist(parts, bins=20, stacked=True, color=["C0", "C1"], label=labels)
ax.set(xlabel="weight (lb)", ylabel="cars", title="Filling with the mean piles cars in the middle")
ax.legend()
plt.show()
