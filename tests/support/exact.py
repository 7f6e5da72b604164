"""Brute force in exact arithmetic, written from the definitions, for small tied samples."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction as F
from itertools import pairwise

import numpy as np

from tcal.builtin import Exceedance, Expectile, Huber, Mean, Moment, Quantile, Ratio

TINY = F(1, 10**30)


@dataclass(frozen=True)
class Twin:
    """A built-in, its V on fractions, and every place where that V bends or changes sign."""

    functional: object
    V: Callable
    marks: Callable = lambda y: [y]

    def bare(self):
        return lambda z, y: self.functional(z, y)

    def elementary(self, eta, z, y):
        value = self.V(eta, y)
        return max(value if eta <= z else -value, 0)

    def curve(self, eta, y, z, w):
        return sum(c * self.elementary(eta, b, a) for a, b, c in zip(y, z, w, strict=True)) / sum(w)

    def knots(self, y, *predictions):
        return sorted({m for each in y for m in self.marks(each)}.union(*predictions))

    def lebesgue_loss(self, y, z, w):
        """The midpoint rule is exact on each linear stretch."""
        stretches = pairwise(self.knots(y, z))
        return sum((b - a) * self.curve((a + b) / 2, y, z, w) for a, b in stretches)

    def value(self, y, w):
        """The ends of T(P), among the knots and the zeros of the linear stretches."""

        def total(eta):
            return sum(c * self.V(eta, a) for a, c in zip(y, w, strict=True))

        knots = self.knots(y)
        candidates = list(knots)
        for a, b in pairwise(knots):
            middle = (a + b) / 2
            if slope := (total(b) - total(middle)) / (b - middle):
                candidates.append(b - total(b) / slope)
        zeros = [c for c in candidates if total(c) <= 0 <= total(c + TINY)]
        return min(zeros), max(zeros)

    def isotonic(self, y, z, w):
        """The lower and upper fits by the min–max formula, in row order."""
        levels = sorted(set(z))
        pooled = {}
        for i, low in enumerate(levels):
            for j, high in enumerate(levels[i:], i):
                rows = [k for k, each in enumerate(z) if low <= each <= high]
                pooled[i, j] = self.value([y[k] for k in rows], [w[k] for k in rows])
        return [
            [
                min(max(pooled[i, j][end] for i in range(k + 1)) for j in range(k, len(levels)))
                for k in map(levels.index, z)
            ]
            for end in (0, 1)
        ]


TWINS = {
    "mean": Twin(Mean(), lambda z, y: z - y),
    "median": Twin(Quantile(0.5), lambda z, y: (y < z) - F(1, 2)),
    "quantile": Twin(Quantile(0.7), lambda z, y: (y < z) - F(7, 10)),
    "expectile": Twin(Expectile(0.8), lambda z, y: abs((y < z) - F(4, 5)) * (z - y)),
    "huber": Twin(
        Huber(0.3, 0.6),
        lambda z, y: min(max(z - y, F(-3, 10)), F(6, 10)),
        lambda y: [y - F(3, 10), y, y + F(6, 10)],
    ),
    "moment": Twin(Moment(2), lambda z, y: z - y**2, lambda y: [y**2]),
    "exceedance": Twin(Exceedance(0), lambda z, y: z - (y > 0), lambda y: [F(y > 0)]),
    "ratio": Twin(
        Ratio(lambda y: 2 * y, lambda y: 1 + y**2),
        lambda z, y: z * (1 + y**2) - 2 * y,
        lambda y: [2 * y / (1 + y**2)],
    ),
}


def samples(count, predictions=1, most_rows=9):
    """Seeded lists of fractions: y, the predictions and w, which is in tenths every other time."""
    rng = np.random.default_rng(20)
    for index in range(count):
        n = rng.integers(1, most_rows + 1)
        columns = [[F(int(v), 2) for v in rng.integers(-3, 4, n)] for _ in range(predictions + 1)]
        yield *columns, [F(int(v), 10) if index % 2 else F(1) for v in rng.integers(1, 5, n)]


def floats(*columns):
    arrays = [np.array(column, dtype=float) for column in columns]
    return arrays if len(arrays) > 1 else arrays[0]
