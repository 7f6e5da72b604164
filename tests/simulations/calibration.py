"""Size, power and coverage of the tests and bands, as Markdown tables in percent."""

import argparse
import sys
import zlib
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import inference_studies as studies
from inference_studies import Setting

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
            yield law, n, design, *(run(studies.calibration_size, s, 400) for s in settings)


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
        yield label(settings[1]), *(run(studies.calibration_size, s, 600) for s in settings)


def power(run):
    yield "Alternative", "Power"
    for alternative in studies.ALTERNATIVES:
        yield alternative, run(studies.calibration_power, alternative, 1000)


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
            run(studies.fitted_rate, setting, 50, 2.0),
        )


def others(run):
    yield "Setting", "`score_test`", "`dominance_test`", "`calibration_by`", "Its limits"
    for setting in COMMON:
        yield (
            label(setting),
            *run(studies.comparison_sizes, setting, 300),
            *run(studies.feature_rates, setting, 300),
        )


def label(setting):
    size = "" if setting.n == 1000 else f"n = {setting.n}"
    return ", ".join(filter(None, [setting.name, setting.law, size, setting.design]))


def main():
    tables = {table.__name__: table for table in (size, hard, power, fitted, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=tables, help=f"any of: {', '.join(tables)}")
    parser.add_argument("--seed", type=int, default=0)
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
