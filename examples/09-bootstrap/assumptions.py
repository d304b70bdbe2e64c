"""The line's errors, which the formula takes to be alike everywhere."""

import matplotlib.pyplot as plt
import pandas as pd
from numpy.polynomial import Polynomial

from leakguard import auto_mpg

cars = auto_mpg()
power, mpg = cars["horsepower"], cars["mpg"]
residuals = mpg - Polynomial.fit(power, mpg, 1)(power)
bands = pd.cut(power, [40, 70, 100, 130, 160, 230])
summary = residuals.groupby(bands, observed=True).agg(["mean", "std"])
print(summary.round(1).to_string())

_, ax = plt.subplots(layout="constrained")
ax.scatter(power, residuals, s=20, color="C0", alpha=0.5)
middles = power.groupby(bands, observed=True).mean()
ax.errorbar(middles, summary["mean"], summary["std"], fmt="o-", color="C1", label="mean ± SD")
ax.axhline(0, color="C2", linestyle=":")
ax.set(xlabel="horsepower", ylabel="true less predicted mpg")
ax.set_title("The line's errors bend, and their spread changes")
ax.legend()
plt.show()
