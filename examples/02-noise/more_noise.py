"""Both scripts on fresh noise, with more and more genes to choose from."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

STUDIES, WIDTHS = 12, (100, 300, 1000, 5000)
rng = np.random.default_rng(0)


def study(width):
    genes, has_cancer = rng.normal(size=(50, width)), rng.permutation(50) < 25
    select, classify = SelectKBest(k=100), KNeighborsClassifier(1)
    leaky = cross_val_score(classify, select.fit_transform(genes, has_cancer), has_cancer)
    honest = cross_val_score(make_pipeline(select, classify), genes, has_cancer)
    return 100 * leaky.mean(), 100 * honest.mean()


leaky, honest = np.mean([[study(width) for width in WIDTHS] for _ in range(STUDIES)], axis=0).T
print(f"Mean accuracy of {STUDIES} studies\ngenes  leaky  honest")
for row in zip(WIDTHS, leaky, honest, strict=True):
    print("{:5}  {:4.0f}%  {:5.0f}%".format(*row))

_, ax = plt.subplots(layout="constrained")
ax.semilogx(WIDTHS, leaky, "^-", color="C1", label="chosen before the folds")
ax.semilogx(WIDTHS, honest, "o-", color="C0", label="chosen inside the folds")
ax.axhline(50, color="C2", linestyle=":", label="a coin toss")
ax.set_xticks(WIDTHS, [f"{width:,}" for width in WIDTHS])
ax.minorticks_off()
ax.set(xlabel="columns of noise to choose from", ylabel="accuracy (%)", ylim=(40, 103))
ax.set_title("The more noise, the better the leaky score")
ax.legend()
plt.show()
