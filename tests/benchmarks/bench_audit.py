"""The audit. The peer is optional: `pip install --no-deps mcgrad`, given LightGBM."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from harness import Case
from scipy.special import expit

import tcal


def cases(n):
    if n not in (10_000, 100_000):
        return
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{k}": rng.normal(size=n) for k in range(6)})
    for name, levels in (("region", 5), ("product", 12)):
        frame[name] = pd.Categorical(rng.integers(levels, size=n)).rename_categories(str)
    logit, chance = (frame.x0 + frame.x1) / 2**0.5 - 1, rng.random(n)
    features, inside = list(frame), (frame.x2 > 0) & (frame.region == "1")
    for name, shift in (("calibrated", 0), ("one wrong segment", 0.5)):
        table = frame.assign(z=expit(logit), y=1.0 * (chance < expit(logit + shift * inside)))
        peers = {}
        with suppress(ImportError):
            from mcgrad.metrics import MulticalibrationError

            # It cannot take pandas' categories, and is faster on integers than on text.
            coded = table.astype(dict.fromkeys(features[6:], int))
            peers["mcgrad"] = partial(_mcgrad, MulticalibrationError, coded, features)
        call = partial(tcal.audit, table.y, table.z, table[features], "mean")
        yield Case(f"audit, {name}", call, peers, 20 if peers else None)


def _mcgrad(metric, table, features):
    columns = {"categorical_segment_columns": features[6:]}
    return metric(table, "y", "z", numerical_segment_columns=features[:6], **columns).mce_pvalue
