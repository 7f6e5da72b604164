"""A model on fixed rows: the map from coordinates θ to each row's predictor t.

The prediction is link(t). For a linear model θ are coordinates in which the design is
orthonormal, so that no solver meets the units, origins or collinearity of X.
"""

from typing import TypeAlias

import attrs
import numpy as np

from tcal._engine import jacobian, predictions
from tcal._numerics import DenseDesign, chunks, gram
from tcal.core import (
    EPSILON,
    Array,
    Bounds,
    Design,
    HasDesign,
    Indices,
    InverseLink,
    Mask,
    Matrix,
    Model,
)

_BLOCK = 4096


@attrs.frozen(eq=False)
class LinearPredictor:
    """t = design·θ + offset, with β = to_params @ θ. `unseen` directions of β change nothing."""

    design: Design
    link: InverseLink | None
    bounds: Bounds
    to_params: Matrix
    from_params: Matrix
    unseen: Array
    scale: Array | None = None
    """The change of each coordinate that moves t by one unit, if that is known."""
    offset: Array | None = None

    def at(self, theta: Array) -> Array:
        predictors = self.design.times(theta)
        return predictors if self.offset is None else np.add(predictors, self.offset, predictors)

    def rates(self, theta: Array) -> Array:
        """∂t/∂θ, one row a coordinate."""
        return self.design.dense().T

    def take(self, rows: Indices) -> "LinearPredictor":
        offset = None if self.offset is None else self.offset[rows]
        return attrs.evolve(self, design=self.design.take(rows), offset=offset)


@attrs.frozen(eq=False)
class GeneralPredictor:
    """t = m(X; θ) + offset, in the model's own parameters."""

    model: Model
    X: Array
    bounds: Bounds
    offset: Array | None = None
    link = None
    scale = None

    @property
    def to_params(self) -> Array:
        return np.eye(len(self.bounds[0]))

    from_params = to_params

    @property
    def unseen(self) -> Array:
        return self.to_params[:0]

    def at(self, theta: Array) -> Array:
        predicted = predictions(self.model, theta, self.X)
        return predicted if self.offset is None else predicted + self.offset

    def rates(self, theta: Array) -> Array:
        return jacobian(self.model, theta, self.X, self.bounds).T

    def take(self, rows: Indices) -> "GeneralPredictor":
        offset = None if self.offset is None else self.offset[rows]
        return attrs.evolve(self, X=self.X[rows], offset=offset)


Predictor: TypeAlias = LinearPredictor | GeneralPredictor


def standardised(
    design: Array, link: InverseLink | None, bounds: Bounds, shares: Array | None, unit: float
) -> LinearPredictor:
    """Make the free columns orthonormal, in units of `unit`, and drop those that repeat others.

    Bounded columns are only rescaled and cleared of the free ones, which keeps the bounds a box.
    """
    free = np.isinf(bounds[0]) & np.isinf(bounds[1])
    columns, centring, uncentring, noise = _centred(design, free, shares)
    mixing, unmixing, unseen, live = _orthonormalise(_triangle(columns, shares), free, noise)
    unit = float(power_of_two(np.float64(unit)))
    mixing *= unit
    applied = np.ascontiguousarray((mixing * live).T)
    for part in chunks(len(design), _BLOCK):
        columns[: len(applied), part] = applied @ columns[:, part]
    to_params, from_params = centring @ mixing, unmixing @ uncentring / unit

    lower, upper = np.full(len(applied), -np.inf), np.full(len(applied), np.inf)
    for index, parameter in enumerate(np.flatnonzero(~free), len(applied) - int((~free).sum())):
        lower[index], upper[index] = (
            end[parameter] / to_params[parameter, index] for end in bounds
        )
    return LinearPredictor(
        DenseDesign(columns[: len(applied)]),
        link,
        (lower, upper),
        to_params,
        from_params,
        unseen @ centring.T,
    )


def standardised_by_sample(
    model: HasDesign, X: Array, bounds: Bounds, shares: Array | None, unit: float
) -> LinearPredictor | None:
    """The same in one pass, where a sample of the rows shows a well-behaved design.

    Nearly orthonormal columns serve as well, and the model's design is never held whole.
    """
    lopsided = shares is not None and shares.max() > 1e6 * shares.min()
    if np.isfinite(bounds).any() or lopsided or len(X) < len(bounds[0]):
        return None
    stride = 1 + min(len(X) // (512 + 32 * len(bounds[0])), max(len(X) // _BLOCK, 8))
    sample = np.asarray(model.design(X[::stride]), dtype=float)
    if sample.shape != (len(X[::stride]), len(bounds[0])):
        return None
    with np.errstate(all="ignore"):
        products = sample.T @ sample / len(sample)
        try:
            triangle = np.linalg.cholesky(products).T
            inverse = np.linalg.inv(triangle)
        except np.linalg.LinAlgError:
            return None
        sizes = np.sqrt(products.diagonal())
        if not ((sizes @ np.abs(inverse)).max() < 100 and sizes.min() > 1e-100):
            return None
    to_params = inverse * unit
    columns = to_params.T @ sample.T if stride == 1 else np.empty((len(triangle), len(X)))
    for part in chunks(len(X), _BLOCK) if stride > 1 else ():
        design = np.asarray(model.design(X[part]), dtype=float)
        # A design whose rows depend on one another cannot be built in parts.
        if not part.start and (design[::stride] != sample[: len(design[::stride])]).any():
            return None
        block = np.matmul(to_params.T, design.T, out=columns[:, part])
        del design  # or the next one would need fresh memory, which is slow
        if not max(block.max(), -block.min()) < 1e4 * unit:  # the sample missed an outlier
            return None
    unseen, scale = to_params[:0], np.ones(len(columns))
    return LinearPredictor(
        DenseDesign(columns), model.inverse_link, bounds, to_params, triangle / unit, unseen, scale
    )


def _centred(design: Array, free: Mask, shares: Array | None) -> tuple[Array, Array, Array, Array]:
    """Columns of size about one, the map from their coefficients to β and back, and their noise."""
    columns = np.array(design.T, order="C")
    lowest, highest = columns.min(axis=1), columns.max(axis=1)
    magnitudes = np.maximum(-lowest, highest)
    centres = np.zeros(len(columns))
    shifts = np.zeros((len(columns), len(columns)))
    if (constant := free & (lowest == highest) & (highest != 0)).any():
        first = np.argmax(constant)
        means = columns.mean(axis=1) if shares is None else columns @ shares
        centres = np.where(lowest == highest, highest, means)
        centres[first] = 0
        shifts[first] = centres / highest[first]
    sizes = power_of_two(np.maximum(centres - lowest, highest - centres))
    columns -= centres[:, None]
    columns *= 1 / sizes[:, None]
    identity = np.eye(len(columns))
    noise = EPSILON * np.where(lowest == highest, 1, np.maximum(magnitudes / sizes, 1))
    return columns, (identity - shifts) / sizes, sizes[:, None] * (identity + shifts), noise


def _triangle(columns: Array, shares: Array | None) -> Array:
    """A small matrix whose columns have the same inner products as the design's."""
    if len(columns) <= columns.shape[1]:
        products = gram(columns, shares) / (columns.shape[1] if shares is None else 1)
        sizes = np.sqrt(products.diagonal())
        if sizes.all() and np.linalg.eigvalsh(products / sizes / sizes[:, None])[0] > 1e-7:
            return np.asarray(np.linalg.cholesky(products).T, dtype=float)
    # Inner products have lost half the digits, which cannot tell collinear from nearly so.
    roots = np.sqrt(np.full(columns.shape[1], 1 / columns.shape[1]) if shares is None else shares)
    blocks = [
        np.linalg.qr((columns[:, part] * roots[part]).T, mode="r")
        for part in chunks(len(roots), _BLOCK)
    ]
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"), dtype=float)


def _orthonormalise(triangle: Array, free: Mask, noise: Array) -> tuple[Array, Array, Array, Mask]:
    """Gram–Schmidt: the new columns in terms of the old, the converse, and the null directions.

    The mask is false for a bounded column that the free ones reproduce.
    """
    size = len(free)
    most = min(len(triangle) + int((~free).sum()), size)
    basis, mixing = np.zeros((len(triangle), most)), np.zeros((size, most))
    unmixing, live = np.zeros((most, size)), np.ones(most, dtype=bool)
    noise = 2 * noise + 200 * EPSILON * np.linalg.norm(triangle, axis=0)
    unseen, count = [], 0
    for column in np.argsort(~free, kind="stable"):
        along = triangle[:, column] @ basis
        along += (triangle[:, column] - basis @ along) @ basis
        rest, recipe = triangle[:, column] - basis @ along, -mixing @ along
        recipe[column] += 1
        unmixing[:, column] = along
        length = float(np.sqrt(rest @ rest))
        repeats = length <= np.abs(recipe) @ noise or (free[column] and count == len(triangle))
        if repeats and free[column]:
            unseen.append(recipe)
            continue
        if free[column]:
            basis[:, count] = rest / length
        else:
            length = 1.0 if repeats else float(power_of_two(np.float64(length)))
        mixing[:, count], unmixing[count, column], live[count] = (
            recipe / length,
            length,
            not repeats,
        )
        count += 1
    return mixing[:, :count], unmixing[:count], np.reshape(unseen, (-1, size)), live[:count]


def power_of_two(sizes: "Array | np.float64") -> Array:
    """Scaling by these loses no digits."""
    return np.asarray(np.ldexp(1.0, np.frexp(sizes)[1] - 1))
