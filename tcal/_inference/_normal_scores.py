"""From a sum of skewed scores to a standard normal score.

Let the sum S have variance v under the null, and let κ be its third cumulant over v. Were its mean
S, its variance would be about v + κS. The signed root of the likelihood ratio is then S over the
root of v + κS/3, which removes the first error term of the normal limit. A sandwich estimates
v + κS, and so loses two thirds of κS to give the same.
"""

import numpy as np

from tcal._numerics import ratio
from tcal.core import Array, PerRow


def variance_on_the_way(
    sums: Array,
    variance: Array,
    size: Array,
    own: Array | None,
    lacking: Array,
    own_noise: PerRow = 0.0,
) -> Array:
    """The variance by which to standardise `sums` ≥ 0. `size` is κ, with the sums' sign.

    The working `variance` serves a set of rows without events. The sandwich `own` raises it for
    a set that the model does not fit, as far as the excess stands out of the sandwich's variance
    `own_noise`. `lacking` is κ if the sample lacks a value on the other side.
    """
    gain = np.maximum(ratio(size * sums, variance), -1)
    # Far up, the line is only a bound. This is the Poisson deviance, which starts out the same.
    far = np.maximum(gain, 1e-3)
    factor = np.where(gain > 1e-3, far**2 / 2 / ((1 + far) * np.log1p(far) - far), 1 + gain / 3)
    working: Array = variance * factor
    if own is None:
        return working
    excess = np.maximum(own - 2 / 3 * np.minimum(size, lacking) * sums - working, 0)
    return working + excess * ratio(excess, np.hypot(excess, np.sqrt(own_noise))) ** 2


def from_student(values: Array, freedom: PerRow, dimensions: int = 1) -> Array:
    """The normal scores with the tail areas that `values` ≥ 0 have under Student's t.

    In two `dimensions`, both are the lengths of pairs.
    """
    from scipy.special import ndtri, stdtr

    if np.all(np.isinf(freedom)):
        return values
    freedom, values = np.maximum(freedom, 1e-3), np.minimum(values, 1e150)
    lengths = np.sqrt(freedom * np.log1p(values**2 / freedom))
    if dimensions == 2:
        return np.asarray(lengths)
    # Where the area underflows, the exponents in one and in two dimensions hardly differ.
    tails = stdtr(freedom, -values)
    return np.where(tails > 1e-300, -ndtri(tails), lengths)
