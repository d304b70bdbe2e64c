"""Made-up data whose rows depend on each other."""

import numpy as np
import pandas as pd


def load_visits(patients=60, visits=8):
    """Each patient has their own usual readings. The diagnosis is a coin toss."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(patients), visits)
    usual = rng.normal(size=(patients, 4))
    readings = usual[patient] + rng.normal(0, 0.2, (len(patient), 4))
    table = pd.DataFrame(readings, columns=["pulse", "pressure", "glucose", "weight"])
    return table.assign(patient=patient, sick=(rng.permutation(patients) % 2)[patient])


def load_prices(days=2000):
    """A random walk: each day's change is a fresh draw that nothing can predict."""
    rng = np.random.default_rng(0)
    return pd.DataFrame({"day": np.arange(days), "price": 100 + rng.normal(size=days).cumsum()})
