"""Coverage of the intervals and bands, as Markdown tables in percent."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import inference_studies as studies
import interval_studies as hard
from inference_studies import Setting
from study_tables import label, print_tables

QUANTILE, EXPECTILE = "quantile:0.9", "expectile:0.8"
COMMON = [
    Setting("normal"),
    *(
        Setting("heteroscedastic", name)
        for name in ("mean", QUANTILE, EXPECTILE, "huber:1", "bare V")
    ),
    Setting("heteroscedastic", n=200),
    Setting("heteroscedastic", QUANTILE, 200),
    *(Setting(law) for law in ("gamma(0.5)", "Poisson", "binary")),
    Setting("gamma(0.5)", EXPECTILE, 200, "weights"),
    *(Setting("normal", design=design) for design in ("weights", "AR(1)", "clusters")),
]


def small(run):
    yield "Case", "Coverage", "Width", "Plain coverage", "Plain width"
    for (name, case), plain in zip(
        hard.fits().items(), hard.fits(small_sample=False).values(), strict=True
    ):
        yield name, *_cells(run, name, case, 500), *_cells(run, name, plain, 500)


def rare(run):
    yield "Case", "Coverage", "Width"
    for name, case in hard.OTHERS.items():
        yield name, *_cells(run, name.split(", ")[-1], case, 1000)


def _cells(run, name, case, runs):
    held, width, withheld = run(lambda _, *rest: hard.coverage(case, *rest), name, runs)
    return ("withheld", "") if withheld == 1 else (held, f"{width:.3g}")


def bands(run):
    yield (
        "Setting",
        "Consistency",
        "Confidence",
        "Difference, pointwise",
        "Difference, simultaneous",
    )
    for setting in [*COMMON, Setting("gamma(0.5)", QUANTILE), Setting("normal", "quantile:0.99")]:
        kinds = ("consistency", "confidence")
        curves = (run(studies.reliability_coverage, setting, 100, kind) for kind in kinds)
        yield label(setting), *curves, *run(studies.difference_coverage, setting, 600)


def others(run):
    yield "Setting", "`score_test`", "`dominance_test`", "Limits by group"
    for setting in COMMON:
        sizes = run(studies.comparison_sizes, setting, 300)
        yield label(setting), *sizes, run(studies.feature_rates, setting, 300)[1]


def parts(run):
    yield "Setting", "Forecast", "Score", "MCB", "DSC", "UNC", "R*"
    forecasts = {"calibrated": 1, "too flat": 0.4, "reversed": -0.2}
    for setting in [
        Setting("heteroscedastic"),
        Setting("binary", n=200),
        Setting("normal", design="clusters"),
        Setting("normal", QUANTILE),
    ]:
        for name, factor in forecasts.items():
            runs = 300 if setting.name == "mean" else 100
            yield label(setting), name, *run(studies.decomposition_coverage, setting, runs, factor)


if __name__ == "__main__":
    print_tables(__doc__, (small, rare, bands, others, parts), seed=2027)
