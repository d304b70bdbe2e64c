import json
import textwrap

IMPORTS = """\
import numpy as np, pandas as pd
from sklearn.datasets import load_iris, make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
"""
LEAKY = """\
X, y = make_classification(100, 500, n_informative=2, flip_y=1, random_state=0)
X = SelectKBest(k=20).fit_transform(X, y)
print(cross_val_score(GaussianNB(), X, y).mean())
"""


def notebook(*sources):
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": textwrap.dedent(source)}
        for source in sources
    ]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
