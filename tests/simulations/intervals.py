"""Coverage of the intervals and bands, as Markdown tables in percent."""

import argparse
import sys
import zlib
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import inference_studies as studies
import interval_studies as hard
from inference_studies import Setting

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


def label(setting):
    size = "" if setting.n == 1000 else f"n = {setting.n}"
    return ", ".join(filter(None, [setting.name, setting.law, size, setting.design]))


def main():
    tables = {table.__name__: table for table in (small, rare, bands, others, parts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=tables, help=f"any of: {', '.join(tables)}")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of runs")
    arguments = parser.parse_args()

    def run(study, setting, runs, *options):
        rng = np.random.default_rng([arguments.seed, zlib.crc32(repr((setting, options)).encode())])
        return study(setting, round(runs * arguments.scale), rng, *options)

    for name in arguments.tables:
        print(f"\n{name}\n")
        for number, row in enumerate(tables[name](run)):
            cells = (f"{100 * cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
            print(f"| {' | '.join(cells)} |", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
