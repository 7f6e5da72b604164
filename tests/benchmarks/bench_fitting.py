"""Fitting at p = 10, at an objective no worse than the peer's."""

import shutil

import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from harness import Case, waiting_r
from sklearn.linear_model import LinearRegression, PoissonRegressor

import tcal
from tcal.builtin import Linear, Parametric

P = 10
PFN = """
suppressMessages(library(quantreg))
data <- matrix(readBin("{path}", "double", {n} * {width}), {n}, byrow = TRUE)
design <- cbind(1, data[, -1]); y <- data[, 1]
set.seed(1)
requests <- file("stdin", "r")
cat("ready", fill = TRUE)
while (length(readLines(requests, 1))) {{
  cat(format(rq.fit.pfn(design, y, 0.9)$coefficients, digits = 17), fill = 9999)
  flush(stdout())
}}
"""


def coefficients(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


def cases(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, P))
    signal = X @ rng.normal(scale=0.2, size=P)
    y = signal + (1 + 0.3 * abs(X[:, 0])) * rng.standard_t(3, n)
    counts, design = rng.poisson(np.exp(signal)) * 1.0, sm.add_constant(X)

    def versus(name, loss, peers, goal=None, model="linear", y=y):
        def check(ours, params):
            theirs = tcal.score(y, ours.model.predict(params, X), loss)
            assert ours.objective <= theirs * (1 + 1e-12)

        return Case(name, lambda: tcal.fit(model, X, y, loss), peers, goal, check)

    def huber():
        model = sm.RLM(y, design, sm.robust.norms.HuberT(1.345))
        return model.fit(update_scale=False, start_scale=1.0).params

    if n in (100_000, 100):
        yield versus("fit, Huber", "huber:1.345", {"statsmodels": huber}, 10 if n > 100 else None)
    if n == 100_000:
        return
    large = n >= 1_000_000
    statsmodels = {"statsmodels": lambda: sm.QuantReg(y, design).fit(0.9).params}
    yield versus("fit, 0.9-quantile", "quantile:0.9", statsmodels, 30 if large else None)
    if large and shutil.which("Rscript"):
        with waiting_r(PFN, np.column_stack([y, X])) as pfn:
            if pfn:
                yield versus(
                    "fit, 0.9-quantile, beside R", "quantile:0.9", {"quantreg pfn": pfn}, 3
                )
    regressors = {
        "scikit-learn": PoissonRegressor(alpha=0, solver="newton-cholesky"),
        "glum": GeneralizedLinearRegressor(alpha=0, family="poisson"),
    }
    peers = {name: lambda r=r: coefficients(r.fit(X, counts)) for name, r in regressors.items()}
    yield versus(
        "fit, Poisson", "poisson", peers, 1.5 if large else None, Linear(link="log"), counts
    )
    squares = {"scikit-learn": lambda: coefficients(LinearRegression().fit(X, y))}
    yield versus("fit, mean", "mean", squares)

    frame, weights = pd.DataFrame(X).add_prefix("x"), rng.lognormal(size=n)
    curve = Parametric(lambda b, x: b[0] * np.exp(b[1] * x), [1, 0])
    untuned = {
        "median, a data frame with weights": lambda: tcal.fit(
            "linear", frame, y, "median", weights=weights
        ),
        "median, ties": lambda: tcal.fit("linear", X > 0, counts, "median"),
        "median with standard errors": lambda: tcal.fit("linear", X, y, "median").standard_errors,
        "bare step V": lambda: tcal.fit("linear", X, y, lambda z, y: (y < z) - 0.9),
        "bare smooth V": lambda: tcal.fit("linear", X, y, lambda z, y: np.arctan(z - y)),
        "nonlinear model, p = 2": lambda: tcal.fit(curve, X[:, 0], counts, "mean"),
        "elementary loss, p = 2": lambda: tcal.fit(
            "linear", signal, y, tcal.Loss("mean", tcal.PointMass(0.5))
        ),
    }
    for name, call in untuned.items():
        yield Case(f"fit, {name}", call)
    yield Case("select, 10 predictors", lambda: tcal.select(y, frame, "median"))
