"""Simulated tables with factors, and their dummies built without tcal."""

import numpy as np
import pandas as pd


def table(rows, levels=(30, 4), numbers=2, seed=0, uneven=False):
    """A frame of numbers x0, x1, … and text f0, f1, …, and a linear predictor in them."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, numbers))
    frame, signal = pd.DataFrame(values).add_prefix("x"), values @ rng.normal(0, 0.2, numbers)
    for index, count in enumerate(levels):
        shares = 1 / (3 + np.arange(count)) if uneven else np.ones(count)
        codes = rng.choice(count, rows, p=shares / shares.sum())
        frame[f"f{index}"] = np.array([f"l{level:04}" for level in range(count)])[codes]
        signal += rng.normal(0, 0.3, count)[codes]
    return frame, signal


def dummies(frame):
    """With an intercept first, and each factor against its first level."""
    coded = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    return np.column_stack([np.ones(len(frame)), coded])
