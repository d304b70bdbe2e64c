"""Small public data sets. Each one's credit and licence are in the page beside its table."""

from pathlib import Path

import pandas as pd

__all__ = ["auto_mpg"]


def auto_mpg(*, complete: bool = True) -> pd.DataFrame:
    """The 392 complete rows of Auto MPG. `complete=False` adds the six without `horsepower`.

    The columns are mpg, cylinders, displacement, horsepower, weight, acceleration and origin.
    Credit: R. Quinlan (1993), UCI Machine Learning Repository, from StatLib. Licence: CC BY 4.0.
    """
    cars = pd.read_csv(Path(__file__).with_name("auto_mpg.csv"))
    return cars.dropna(ignore_index=True) if complete else cars
