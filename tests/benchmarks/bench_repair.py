"""repair, beside mcgrad where that is installed: `pip install --no-deps mcgrad`, given LightGBM.

Run by itself as `bench_repair.py ROWS ERROR`, it prints one repair's CPU time and peak memory.
"""

import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case

import tcal

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from repair_laws import LAWS, with_features

LAW = LAWS["log loss"]
NAMES = list("abcdefgh")


def sample(error, n, seed=0):
    rng = np.random.default_rng(seed)
    X, e, z = with_features(LAW, error, rng, n)
    return LAW.sample(rng, e)[0], z, pd.DataFrame(X, columns=NAMES, copy=False), e


def cases(n):
    y, z, *_ = sample("none", n)
    yield Case("repair, no features", partial(tcal.repair, y, z, "log"))
    for error in ("none", "segment", "smooth") if n == 100_000 else ():
        y, z, X, _ = sample(error, n)
        peers = {}
        with suppress(ImportError):
            from mcgrad.methods import MCGrad

            peers["mcgrad"] = partial(_mcgrad, MCGrad, X.assign(y=y, z=z))
        call, check = partial(tcal.repair, y, z, "log", X), partial(_no_worse, error)
        yield Case(f"repair, 8 features, error: {error}", call, peers, 4 if peers else None, check)


def _mcgrad(method, table):
    return method().fit(table, "z", "y", numerical_feature_column_names=NAMES)


def held_out(error, ours, theirs):
    """The expected log loss on new rows above the truth's: before, and after each repair."""
    _, z, X, e = sample(error, 50_000, seed=1)
    other = theirs.predict(X.assign(z=z), "z", numerical_feature_column_names=NAMES)
    return [LAW.excess(e, each) for each in (z, ours(z, X), other)]


def _no_worse(error, ours, theirs):
    _, own, other = held_out(error, ours, theirs)
    # A calibrated model can only lose, by an amount far below the noise of any test set.
    assert own <= other + 1e-5 * (error == "none"), (own, other)


if __name__ == "__main__":
    import resource

    y, z, X, _ = sample(sys.argv[2], int(sys.argv[1]))
    start = time.process_time()
    tcal.repair(y, z, "log", X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(y):,} rows: {time.process_time() - start:.1f} s, peak {peak:.2f} GiB in all")
