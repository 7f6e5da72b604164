"""The Bayesian plug-in: the mean ReLU of each posterior draw of the regression function."""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import as_floats
from tcal._numerics import as_generator, chunks
from tcal.core import Array, InputError, Seed, as_number
from tcal.plotting import draw_posterior
from tcal.semiparametric._exceptional import crowds_zero
from tcal.semiparametric._summary import ASSUMPTIONS, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False)
class PosteriorMeanRelu:
    """The posterior of the mean ReLU, with equal-tailed credible intervals.

    `sample_draws` average over the given rows, and `estimate` is their mean. `draws` also carry the
    uncertainty about the law of X, by the Bayesian bootstrap, and so speak of the population.
    """

    estimate: float
    interval: tuple[float, float]
    sample_interval: tuple[float, float]
    confidence: float
    exceptional: bool
    draws: Array
    sample_draws: Array
    assumptions = f"{ASSUMPTIONS}, and the draws come from a model that fits"

    @property
    def is_confidence_interval(self) -> bool:
        """False where the law looks exceptional. True still presumes a model that fits."""
        return not self.exceptional

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A histogram of `draws`, with the interval."""
        return draw_posterior(ax, self.draws, self.estimate, self.interval)

    def __repr__(self) -> str:
        note = (
            "The law looks exceptional, so this credible interval is no confidence interval. "
            "mean_relu gives one."
            if self.exceptional
            else "A credible interval; in large samples a confidence interval, if the model fits."
        )
        return summary("Posterior mean ReLU", self, [note])


def posterior_mean_relu(
    draws: ArrayLike, *, confidence: float = 0.95, rng: Seed = None
) -> PosteriorMeanRelu:
    """The posterior of E[max(0, f(X))], where `draws[j, i]` is the j-th draw of f at row i.

    Rows are taken to be independent and unweighted.

    Args:
        draws: One row a draw, of at least two, and one column an observation.
        confidence: The level of the interval.
        rng: A seed for the Bayesian bootstrap of the rows.

    Returns:
        The `.estimate`, and the `.draws` with their credible `.interval`.

    >>> posterior_mean_relu([[2, -1], [4, -3]]).estimate
    1.5
    """
    confidence = as_number("confidence", confidence, 0, 1)
    f = as_floats("draws", draws)
    if f.ndim != 2 or len(f) < 2 or not f.size:
        raise InputError(
            "draws must have a row for each of at least two draws and a column for each "
            f"observation, but has shape {f.shape}."
        )
    generator = as_generator(rng)
    sample, population = np.empty((2, len(f)))
    mean, squares = f.mean(axis=0), np.zeros(f.shape[1])
    for part in chunks(len(f), 2**16 // f.shape[1]):
        relu = np.maximum(f[part], 0)
        weights = generator.standard_exponential(relu.shape)
        sample[part] = relu.mean(axis=1)
        population[part] = np.vecdot(relu, weights) / weights.sum(axis=1)
        squares += ((f[part] - mean) ** 2).sum(axis=0)
    tails = [(1 - confidence) / 2, (1 + confidence) / 2]
    return PosteriorMeanRelu(
        estimate=float(sample.mean()),
        interval=tuple(np.quantile(population, tails).tolist()),
        sample_interval=tuple(np.quantile(sample, tails).tolist()),
        confidence=confidence,
        exceptional=crowds_zero(mean, 2.5 * np.sqrt(squares / (len(f) - 1))),
        draws=population,
        sample_draws=sample,
    )
