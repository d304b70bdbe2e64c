"""Data for the sample scripts. With labels that are noise, no honest score beats chance."""

import numpy as np
import pandas as pd


def noise(rows=200, columns=300, positives=0.5):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(rows) < positives * rows).astype(int)
    return rng.normal(size=(rows, columns)), labels


def noise_table(rows=300, columns=4, positives=0.5):
    X, y = noise(rows, columns, positives)
    table = pd.DataFrame(X).add_prefix("x")
    table["town"] = np.random.default_rng(1).integers(rows // 2, size=rows)
    table["y"] = y
    return table


def signal_table(rows=300):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(10, 3, size=(rows, 3)), columns=["a", "b", "c"])
    table["amount"] = table.a - table.b + rng.normal(size=rows)
    table["y"] = (table.amount > 0).astype(int)
    table["kind"] = rng.choice(["red", "green", "blue"], rows)
    table["c"] = table.c.mask(rng.random(rows) < 0.2)
    return table
