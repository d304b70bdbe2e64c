"""Auto MPG, with blanks made on purpose."""

import numpy as np

from leakguard import auto_mpg


def load_cars():
    """`weight` goes missing by chance. `horsepower` goes missing more often in large engines."""
    rng = np.random.default_rng(0)
    cars = auto_mpg()[["mpg", "weight", "horsepower", "displacement", "acceleration"]]
    by_chance = rng.random(len(cars)) < 0.3
    by_engine = rng.random(len(cars)) < np.where(cars["displacement"] > 200, 0.7, 0.1)
    return cars.assign(
        weight=cars["weight"].mask(by_chance), horsepower=cars["horsepower"].mask(by_engine)
    )
