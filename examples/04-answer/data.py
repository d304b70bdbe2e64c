"""Made-up flights. Storms and busy evenings delay them, but most of a delay is chance."""

import numpy as np
import pandas as pd


def load_flights(rows=2000):
    rng = np.random.default_rng(0)
    hour = rng.integers(6, 23, rows)
    wind = rng.gamma(4, 4, rows).round(1)
    distance = rng.integers(200, 3000, rows)
    delay = 1.2 * (hour - 14) + 0.9 * (wind - 16) + rng.normal(12, 16, rows)
    return pd.DataFrame(
        {"hour": hour, "wind": wind, "distance": distance, "minutes_late": delay.round()}
    )
