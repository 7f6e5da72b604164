"""Fits from a data frame with five numbers and factors of 200 and 20 levels."""

import shutil
import sys
from pathlib import Path

import numpy as np
from glum import GeneralizedLinearRegressor
from harness import Case, waiting_r

import tcal
from tcal.builtin import Linear

sys.path.append(str(Path(__file__).parent.parent / "support"))
from rating_tables import table

SIZES = (50_000, 1_000_000)
SFN = """
suppressMessages(library(quantreg))
data <- as.data.frame(matrix(readBin("{path}", "double", {n} * 8), {n}, byrow = TRUE))
data$V7 <- factor(data$V7); data$V8 <- factor(data$V8)
design <- as(Matrix::sparse.model.matrix(V1 ~ ., data), "RsparseMatrix")
design <- new("matrix.csr", ra = design@x, ja = design@j + 1L, ia = design@p + 1L,
              dimension = dim(design))
requests <- file("stdin", "r")
cat("ready", fill = TRUE)
while (length(readLines(requests, 1))) {{
  cat(format(c(rq.fit.sfn(design, data$V1, 0.9)$coefficients), digits = 17), fill = 999999)
  flush(stdout())
}}
"""


def cases(n):
    frame, signal = table(n, levels=(200, 20), numbers=5)
    frame = frame.astype({"f0": "category", "f1": "category"})
    rng = np.random.default_rng(1)
    counts = rng.poisson(np.exp(signal - 1)) * 1.0
    y = signal + (1 + 0.3 * abs(frame["x0"].to_numpy())) * rng.standard_t(3, n)
    codes = [frame[name].cat.codes.to_numpy() for name in ("f0", "f1")]

    def glum(**penalty):
        model = GeneralizedLinearRegressor(family="poisson", drop_first=True, **penalty)
        model.fit(frame, counts)
        return np.append(model.intercept_, model.coef_)

    def no_worse(outcomes, loss, l1=0):
        def check(ours, params):
            predictions = ours.predict(frame)
            own = tcal.score(outcomes, predictions, loss) + l1 * abs(ours.params[1:]).sum()
            t = params[0] + frame.iloc[:, :5].to_numpy() @ params[1:6]
            t += np.append(0, params[6:205])[codes[0]] + np.append(0, params[205:])[codes[1]]
            theirs = tcal.score(outcomes, np.exp(t) if loss == "poisson" else t, loss)
            assert own <= (theirs + l1 * abs(params[1:]).sum()) * (1 + 1e-12)

        return check

    def poisson(**options):
        return tcal.fit(Linear(link="log"), frame, counts, "poisson", **options)

    def quantile():
        return tcal.fit("linear", frame, y, "quantile:0.9")

    peer = {"glum": lambda: glum(alpha=0)}
    yield Case("factors, Poisson", poisson, peer, 2, no_worse(counts, "poisson"))
    yield Case(
        "factors, Poisson with a lasso",
        lambda: poisson(penalty=tcal.Penalty(l1=4e-4)),
        {"glum": lambda: glum(alpha=2e-4, l1_ratio=1)},
        2,
        no_worse(counts, "poisson", 4e-4),
    )
    yield Case("factors, Poisson with standard errors", lambda: poisson().standard_errors)
    if not shutil.which("Rscript"):
        yield Case("factors, 0.9-quantile", quantile)
        return
    with waiting_r(SFN, np.column_stack([y, frame.iloc[:, :5], *codes])) as sfn:
        peers, check = {"quantreg sfn": sfn} if sfn else {}, no_worse(y, "quantile:0.9")
        yield Case("factors, 0.9-quantile", quantile, peers, 2 if sfn else None, check)
