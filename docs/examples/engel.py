"""Fit and judge models of food spending, first for a quantile and then for a custom functional.

Data: Engel's (1857) survey of 235 Belgian households, as shipped with statsmodels.
"""

import numpy as np
from statsmodels.datasets import engel

import tcal

households = engel.load_pandas().data
income, spending = households[["income"]], households["foodexp"]


def study(title, functional):
    print(f"\n===== {title} =====")
    line = tcal.fit("linear", income, spending, functional)
    predicted = line.predict(income)
    print(
        line, line.calibration_test(), tcal.decompose(spending, predicted, functional), sep="\n\n"
    )

    # The rival is the least-squares line, moved up or down to aim at the same functional.
    trend = tcal.fit("linear", income, spending, "mean").predict(income)
    rival = trend + tcal.decompose(spending, trend, functional).shift
    thresholds = np.array([400, 600, 800, 1000, 1500])
    curves = {
        name: tcal.murphy(spending, z, functional)(thresholds)
        for name, z in (("line", predicted), ("rival", rival))
    }
    print(f"\n{tcal.Table({'threshold': thresholds, **curves}, 'Murphy curves (lower is better)')}")
    print(tcal.dominance(spending, predicted, rival, functional))

    candidates = [line.params * [1, factor] for factor in (0.25, 0.5, 0.9, 1, 1.1, 2, 3)]
    print(f"\n{tcal.pareto_front('linear', income, spending, functional, candidates)}")


def cautious_budget(z, y):
    """Falling short counts three times as much as overshooting, and large errors level off."""
    return np.where(z < y, 3, 1) * np.tanh((z - y) / 100)


study("The 0.9-quantile", "quantile:0.9")
study("A custom functional", cautious_budget)
