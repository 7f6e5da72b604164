"""Size and power of the calibration tests, as Markdown tables in percent."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import inference_studies as studies
import power_studies as laws
from inference_studies import Setting
from study_tables import label, print_tables

FUNCTIONALS = ("mean", "quantile:0.9", "expectile:0.8", "huber:1", "bare V")
LAWS = ("normal", "heteroscedastic", "gamma(0.5)", "Poisson", "binary")
QUANTILE, EXPECTILE = FUNCTIONALS[1:3]
COMMON = [
    Setting("normal"),
    *(Setting("heteroscedastic", name) for name in FUNCTIONALS),
    Setting("heteroscedastic", n=200),
    Setting("heteroscedastic", QUANTILE, 200),
    *(Setting(law) for law in LAWS[2:]),
    Setting("gamma(0.5)", EXPECTILE, 200, "weights"),
    *(Setting("normal", design=design) for design in ("weights", "AR(1)", "clusters")),
]


def size(run):
    yield "Outcomes", "n", "Design", *FUNCTIONALS
    designs = [(200, ""), (1000, ""), (200, "weights"), (1000, "weights")]
    for n, design in [*designs, (1000, "AR(1)"), (1000, "clusters")]:
        for law in LAWS:
            settings = (Setting(law, name, n, design) for name in FUNCTIONALS)
            runs = 2500 if n == 1000 and design in ("", "weights") else 600
            yield law, n, design, *(run(studies.calibration_size, s, runs) for s in settings)


def hard(run):
    yield "Setting", "n = 200", "n = 1000"
    for law, name, design in [
        ("rare binary", "mean", ""),
        ("rare binary", "mean", "weights"),
        ("rare binary", "mean", "constant"),
        ("rare binary", "mean", "clusters"),
        ("normal", "quantile:0.99", ""),
        ("normal", "quantile:0.99", "AR(1)"),
        ("normal", "quantile:0.999", "constant"),
        ("lognormal", "expectile:0.99", ""),
        ("lognormal", "mean", "constant"),
        ("t(3)", "mean", "5 values"),
    ]:
        settings = [Setting(law, name, n, design) for n in (200, 1000)]
        yield label(settings[1]), *(run(studies.calibration_size, s, 1000) for s in settings)


def rates(run):
    yield "Outcomes", "n = 30", "n = 200", "n = 1000"
    for law in (laws.exponential, laws.weighted_t, laws.even_rate, laws.rate, laws.claim_cost):
        yield law.__name__, *(run(laws.size, law, 2000, n) for n in (30, 200, 1000))


def power(run):
    """Each cell holds the power of `calibration_test`, and of the best classical test."""
    errors = list(laws.ERRORS)[1:]
    yield "Outcomes", *errors
    found = []
    for law in (laws.binary, laws.quantile, laws.exponential, laws.rate):
        found.append(
            [run(laws.power, law, 1000 if k < 3 else 400, d) for k, d in enumerate(errors)]
        )
        yield law.__name__, *map(_beside, found[-1])
    yield "mean", *map(_beside, np.mean(found, axis=0))
    for law in (laws.claim_cost, laws.weighted_t):
        yield law.__name__, *(_beside(run(laws.power, law, 400, d)) for d in errors)


def counts(run):
    yield "Error", "As rates", "As counts"
    for error in ("shift", "slope"):
        yield error, *run(laws.rates_and_counts, error, 3000)


def groups(run):
    yield "Outcomes", "`model_pvalues`", "`calibration_by`"
    for kind in ("costs", "0 or 100"):
        yield kind, *run(laws.sizes_in_groups, kind, 400)


def horizon(run):
    yield "Functional", "Predictions", "`Serial(horizon=30)`", "`Serial()`", "No dependence"
    for level in (None, 0.9):
        for kind in ("independent", "a random walk", "constant"):
            name = "mean" if level is None else f"quantile:{level}"
            yield name, kind, *run(laws.sizes_30_steps_ahead, level, 1000, kind)


def _beside(pair):
    return f"{100 * pair[0]:.0f} ({100 * pair[1]:.0f})"


def fitted(run):
    yield "Setting", "Size", "Power"
    for setting in [
        *(Setting("normal", name) for name in FUNCTIONALS[:4]),
        Setting("gamma(0.5)", n=200),
        Setting("gamma(0.5)", QUANTILE, 200),
        Setting("binary"),
        *(Setting("normal", design=design) for design in ("weights", "AR(1)", "clusters")),
    ]:
        yield (
            label(setting),
            run(studies.fitted_rate, setting, 400),
            run(studies.fitted_rate, setting, 100, 2.0),
        )


def features(run):
    yield "Setting", "A number", "8 categories"
    for setting in COMMON:
        yield (
            label(setting),
            *(run(studies.feature_rates, setting, 400, kind)[0] for kind in (False, True)),
        )


if __name__ == "__main__":
    print_tables(
        __doc__, (size, hard, rates, power, counts, groups, horizon, fitted, features), seed=0
    )
