"""Held-out losses under tcal's objectives, over those under the libraries' own."""

import numpy as np
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

import tcal

ROWS, SETTINGS = 8000, {"n_estimators": 100, "learning_rate": 0.1, "n_jobs": 1}


def ratios(X, y, w, loss):
    name, _, level = loss.partition(":")
    link, light, other = (
        "log",
        {},
        {"objective": "count:poisson" if name == "poisson" else "reg:gamma"},
    )
    if level:
        link, light = "identity", {"alpha": float(level)}
        other = {"objective": "reg:quantileerror", "quantile_alpha": float(level)}
    objective, seen, new = tcal.objective(loss, link), slice(ROWS), slice(ROWS, None)
    start = objective.start(y[seen], w[seen])

    def predicted(model, **options):
        return model.fit(X[seen], y[seen], sample_weight=w[seen], **options).predict(X[new])

    ours = LGBMRegressor(objective=objective, verbose=-1, **SETTINGS)
    pairs = [
        (
            start + predicted(ours, init_score=np.full(ROWS, start)),
            predicted(LGBMRegressor(objective=name, verbose=-1, **light, **SETTINGS)),
        ),
        (
            predicted(XGBRegressor(objective=objective, base_score=start, max_depth=4, **SETTINGS)),
            predicted(XGBRegressor(max_depth=4, **other, **SETTINGS)),
        ),
    ]
    return [
        tcal.score(y[new], objective.inverse_link(raw), loss, weights=w[new])
        / tcal.score(y[new], theirs, loss, weights=w[new])
        for raw, theirs in pairs
    ]


def main():
    rng = np.random.default_rng(1)
    X, w = rng.normal(size=(2 * ROWS, 5)), rng.uniform(0.2, 2, 2 * ROWS)
    signal = 0.5 * X[:, 0] + 0.4 * np.sin(2 * X[:, 1]) + 0.3 * X[:, 2] * (X[:, 3] > 0)
    normal = 2 * signal + (1 + 0.5 * abs(X[:, 0])) * rng.normal(size=2 * ROWS)
    costs = rng.gamma(2, 500 * np.exp(signal))
    print("| Outcomes | Loss | LightGBM | XGBoost |\n|---|---|--:|--:|")
    for law, y, losses in (
        ("counts", rng.poisson(np.exp(signal)), ["poisson"]),
        ("rare counts", rng.poisson(np.exp(signal - 2.5)), ["poisson"]),
        ("gamma", costs, ["gamma", "quantile:0.1", "quantile:0.9"]),
        ("normal", normal, ["quantile:0.5", "quantile:0.9", "quantile:0.99"]),
        ("normal, strong signal", normal + 10 * signal, ["quantile:0.9"]),
    ):
        for loss in losses:
            light, other = ratios(X, y, w, loss)
            print(f"| {law} | `{loss}` | {light:.3f} | {other:.3f} |")


if __name__ == "__main__":
    main()
