"""The bootstrap beside the textbook formula, for the line and for the parabola."""

import matplotlib.pyplot as plt
import numpy as np
from numpy.polynomial.polynomial import polyfit, polyvander
from scipy import stats

from leakguard import auto_mpg, bootstrap

TERMS = "intercept", "horsepower", "horsepower²"
cars = auto_mpg()
power, mpg = cars["horsepower"].to_numpy(), cars["mpg"].to_numpy()


def compare(name, degree):
    drawn = bootstrap(lambda x, y: polyfit(x, y, degree), power, mpg, n_resamples=1000)
    X, freedom = polyvander(power, degree), len(mpg) - degree - 1
    noise = ((mpg - X @ drawn.estimate) ** 2).sum() / freedom
    formula = np.sqrt(noise * np.diag(np.linalg.inv(X.T @ X)))
    ways = {
        "formula": (formula, *stats.t.interval(0.95, freedom, drawn.estimate, formula)),
        "bootstrap": (drawn.standard_error, *drawn.interval),
    }
    print(f"{name:14}{'estimate':>10}{'SE':>22}   95% interval")
    for i, estimate in enumerate(drawn.estimate):
        starts = f"  {TERMS[i]:12}{estimate:#10.5g}", ""
        for start, (way, (error, low, high)) in zip(starts, ways.items(), strict=True):
            print(f"{start:26}{way:10}{error[i]:#10.3g}   {low[i]:#.4g} to {high[i]:#.4g}")
    return drawn, ways


line, ways = compare("line", 1)
compare("parabola", 2)

_, ax = plt.subplots(layout="constrained")
counts, _, _ = ax.hist(line.samples[:, 1], bins=25, color="C0", alpha=0.6)
for (way, (_, low, high)), colour, height in zip(
    ways.items(), ("C1", "C0"), (1.35, 1.1), strict=True
):
    ax.plot([low[1], high[1]], [height * counts.max()] * 2, "|-", color=colour, markersize=18)
    ax.text(line.estimate[1], (height + 0.05) * counts.max(), f"95% by the {way}", ha="center")
ax.set(xlabel="slope of the line (mpg per horsepower)", ylabel="resamples", ymargin=0.15)
ax.set_title("The slope is less certain than the formula says")
plt.show()
