"""The CRPS and the confidence set. The peers run on numba, which is their fastest way."""

import numpy as np
from harness import Case
from inputs import sample
from scipy import stats

import tcal
from tcal.distributional import crps


def same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)


def ensemble_cases(n):
    import scoringrules
    import xarray
    import xskillscore

    y, z, _ = sample(n)
    members = z[:, None] + np.random.default_rng(1).normal(size=(n, 50))
    fields = xarray.DataArray(y, dims="row"), xarray.DataArray(members, dims=["row", "member"])
    yield Case(
        "crps, 50 members, DataArrays",
        lambda: crps(*fields).score,
        {"xskillscore": lambda: float(xskillscore.crps_ensemble(*fields))},
        goal=1,
        check=same,
    )
    yield Case(
        "crps, 50 members",
        lambda: crps(y, members).score,
        {"scoringrules": lambda: scoringrules.crps_ensemble(y, members, backend="numba").mean()},
        check=same,
    )
    yield Case(
        "crps, 50 members, thresholds above 1",
        lambda: crps(y, members, tcal.Uniform(1, np.inf)).score,
        {
            "scoringrules": lambda: scoringrules.twcrps_ensemble(
                y, members, a=1.0, backend="numba"
            ).mean()
        },
        check=same,
    )


def distribution_cases(n):
    import scoringrules

    y, z, _ = sample(n)
    sizes, shapes, counts = (
        np.exp(y / 4),
        np.exp(z / 4),
        np.random.default_rng(2).poisson(np.exp(z)),
    )
    for name, outcomes, forecast, peer in (
        ("normal", y, stats.norm(z), lambda: scoringrules.crps_normal(y, z, 1.0)),
        ("gamma", sizes, stats.gamma(shapes), lambda: scoringrules.crps_gamma(sizes, shapes, 1.0)),
        (
            "Poisson",
            counts,
            stats.poisson(shapes),
            lambda: scoringrules.crps_poisson(counts, shapes),
        ),
    ):
        yield Case(
            f"crps, {name}",
            lambda outcomes=outcomes, forecast=forecast: crps(outcomes, forecast).per_row,
            {"scoringrules": peer},
            check=same,
        )


def confidence_set_case(n):
    from arch.bootstrap import MCS

    y, z, _ = sample(n)
    models = z[:, None] + np.random.default_rng(1).normal(size=(n, 50)) * np.linspace(0.5, 1, 50)

    def by_arch():
        procedure = MCS((models - y[:, None]) ** 2, size=0.1, seed=0)
        procedure.compute()
        return procedure.included

    return Case(
        "compare and confidence_set, 50 models",
        lambda: tcal.compare(
            y, models, "mean", dependence=tcal.Serial(), tests=False
        ).confidence_set(),
        {"arch": by_arch},
        goal=2,
    )


def cases(n):
    if n <= 200_000:
        yield from ensemble_cases(n)
    yield from distribution_cases(n)
    if n <= 10_000:
        yield confidence_set_case(n)
