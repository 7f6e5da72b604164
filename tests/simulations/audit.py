"""Size, power and overlap of the audit, as Markdown tables."""

import argparse
import sys
import zlib
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import audit_studies as studies
import tcal
from audit_studies import HARD_LAWS, LAWS

DESIGNS = ("", "500 levels", "300 clusters", "30 clusters")


def size(runs):
    yield "Outcomes", "independent", *DESIGNS[1:]
    for law in LAWS:
        yield law, *(_size(law, 3000, runs, design, 20) for design in DESIGNS)


def hard(runs):
    designs = (*DESIGNS, "AR(1)")
    yield "Outcomes", "independent", *designs[1:]
    for law in HARD_LAWS:
        yield law, *(_size(law, 3000, runs, design, 6) for design in designs)


def power(runs):
    yield "Segment", *LAWS
    for shape in studies.SHAPES:
        found = (
            studies.power_and_overlap(law, 10_000, runs, _rng(law, shape), shape) for law in LAWS
        )
        yield shape, *(f"{share:.0%}, {overlap:.2f}" for share, overlap in found)


def rival(runs):
    """`calibration_by` on each feature and on z, with Bonferroni's rule."""
    yield "Segment", *LAWS
    cells = []
    for law in LAWS:
        rng, shift, found = _rng(law, "corner"), studies.shift_for(6.5, law, 10_000, "corner"), 0
        for _ in range(runs):
            s = studies.planted(law, 10_000, rng, "corner", shift)[0]
            columns = [*s.X.values(), s.z]
            tests = (
                tcal.calibration_by(s.y, s.z, s.functional, x, weights=s.weights) for x in columns
            )
            found += any(test.pvalue <= 0.05 / len(columns) for test in tests)
        cells.append(f"{found / runs:.0%}")
    yield "corner", *cells


def _size(law, n, runs, design, count):
    return f"{studies.size(law, n, runs, _rng(law, design), design, count):.1%}"


def _rng(*setting):
    return np.random.default_rng(zlib.crc32(repr(setting).encode()))


def main():
    tables = {table.__name__: table for table in (size, hard, power, rival)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*tables], help=", ".join(tables))
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    for name in options.tables:
        print(f"\n{name}")
        for row in tables[name](options.runs):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
