"""A table with a column of each type, on each of which a forecast is wrong."""

import numpy as np
import pandas as pd


def policies(n, seed=0):
    """Outcomes, predictions, features and the true means."""
    rng = np.random.default_rng(seed)
    grades = ["low", "middle", "high"]
    X = pd.DataFrame(
        {
            "region": rng.choice(["north", "south", "east", "west"], n),
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.integers(18, 80, n)),
            "start": np.datetime64("2020-01-01") + rng.integers(0, 1000, n),
            "grade": pd.Categorical(rng.choice(grades, n), grades, ordered=True),
        }
    )
    z = rng.normal(size=n)
    errors = [X.region == "north", X.age.isna(), X.start > "2022-01-01", X.grade == "high"]
    truth = z + np.sum(errors, axis=0)
    return truth + 0.5 * rng.normal(size=n), z, X, truth
