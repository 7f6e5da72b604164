"""SciPy's two kinds of distribution behind one interface, with one distribution a row."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

from tcal._data import as_floats, paired, require_same_labels
from tcal.core import EPSILON, Array, Indices, InputError, PerRow

_FAR_TAIL = 5.5
_HUGE_COUNT = 1e6
_FAR_OUT = np.array([[1e60], [1e120]])
"""Here a tail has reached its power law, and a density of 1/y² is still a float."""


class Distributions(ABC):
    """Arguments broadcast against the rows, which lie along the last axis."""

    __slots__ = ()

    @property
    def is_discrete(self) -> bool:
        return False

    @property
    def listed_atoms(self) -> Array | None:
        """The support of a discrete family that does not advance in steps of one."""
        return None

    @abstractmethod
    def call(self, method: str, *arguments: PerRow) -> Array:
        """cdf, sf, pmf, logpdf, ppf, isf, mean or support, as frozen distributions name them."""

    @abstractmethod
    def take(self, rows: Indices | slice) -> Self: ...

    def named(self) -> tuple[str | None, Mapping[str, Array]]:
        """The name and the parameters, for one of SciPy's own families."""
        return None, {}

    def expectation(self) -> Array:
        """The mean, or NaN where a tail of the density falls no faster than 1/y².

        Some of SciPy's formulas give a finite number there.
        """
        mean = self.call("mean")
        for side, end in zip((-1, 1), self.call("support"), strict=True):
            if np.isinf(end).any() and not self.is_discrete:
                near, far = self.call("logpdf", side * _FAR_OUT)
                with np.errstate(invalid="ignore"):
                    power = (near - far) / np.log(_FAR_OUT[1] / _FAR_OUT[0])
                # A density that falls slower than 1/y is that of an angle, and repeats itself.
                mean = np.where((power > 1) & (power < 2 + 1e-9), np.nan, mean)
        return mean

    def at_score(self, scores: Array) -> Array:
        """The quantiles at the levels Φ(scores)."""
        from scipy.special import ndtr

        if scores.max(initial=0) <= _FAR_TAIL:
            return self.call("ppf", ndtr(scores))
        tail = ndtr(-np.abs(scores))
        # Levels near 1 have lost their digits. SciPy spends no time on the NaN half of each call.
        lower = self.call("ppf", np.where(scores <= 0, tail, np.nan))
        return np.where(scores <= 0, lower, self.call("isf", np.where(scores > 0, tail, np.nan)))

    def cdf_limits(self, y: Array) -> tuple[Array, Array]:
        """P(Y < y) and P(Y ≤ y)."""
        if not self.is_discrete:
            return (level := self.call("cdf", y)), level
        mass = self.call("pmf", y)
        if self.listed_atoms is None and not mass.all():
            # Between their atoms, some of SciPy's CDFs interpolate and some give NaN.
            median = self.call("ppf", 0.5)
            y = np.where(mass > 0, y, median + np.floor(y - median))
        level = self.call("cdf", y)
        return np.maximum(level - mass, 0), level


@attrs.frozen(eq=False)
class Normals(Distributions):
    mean: Array
    sd: Array

    def call(self, method: str, *arguments: PerRow) -> Array:
        from scipy.special import ndtr
        from scipy.stats import norm

        if method == "cdf":
            return np.asarray(ndtr((arguments[0] - self.mean) / self.sd))
        return np.asarray(getattr(norm, method)(*arguments, loc=self.mean, scale=self.sd))

    def named(self) -> tuple[str | None, Mapping[str, Array]]:
        return "norm", {"loc": self.mean, "scale": self.sd}

    def expectation(self) -> Array:
        return self.mean + np.zeros_like(self.sd)

    def at_score(self, scores: Array) -> Array:
        return self.mean + self.sd * scores

    def take(self, rows: Indices | slice) -> "Normals":
        return Normals(_of_rows(self.mean, rows), _of_rows(self.sd, rows))


@attrs.frozen(eq=False)
class _Frozen(Distributions):
    family: Any
    parameters: Mapping[str, Array]

    @property
    def is_discrete(self) -> bool:
        return hasattr(self.family, "pmf")

    @property
    def listed_atoms(self) -> Array | None:
        listed = getattr(self.family, "xk", None)
        return None if listed is None else np.asarray(listed, dtype=float)

    def call(self, method: str, *arguments: PerRow) -> Array:
        parameters = dict(self.parameters)
        if self.is_discrete and method in ("pmf", "cdf") and "loc" in parameters:
            arguments = (self._unshifted(arguments[0], parameters.pop("loc")),)
        with np.errstate(all="ignore"):
            values = getattr(self.family, method)(*arguments, **parameters)
        return np.asarray(np.broadcast_arrays(*values) if method == "support" else values, float)

    def named(self) -> tuple[str | None, Mapping[str, Array]]:
        from scipy import stats

        own = type(self.family) is type(getattr(stats, self.family.name, None))
        return (self.family.name if own else None), self.parameters

    def take(self, rows: Indices | slice) -> "_Frozen":
        taken = {k: _of_rows(v, rows) for k, v in self.parameters.items()}
        return attrs.evolve(self, parameters=taken)

    def _unshifted(self, y: PerRow, loc: Array) -> Array:
        """y − loc, put back on the atom that rounding makes it miss: 4.1 − 0.1 is not 4."""
        plain, slack = y - loc, 4 * EPSILON * (np.abs(y) + np.abs(loc))
        if (listed := self.listed_atoms) is None:
            atom = np.rint(plain)
        else:
            atom = listed.take(np.searchsorted(listed, plain - slack), mode="clip")
        return np.where(np.abs(plain - atom) <= slack, atom, plain)


class _Poissons(_Frozen):
    """For huge means SciPy's quantiles are slow, wrong in the tails, and at last NaN."""

    __slots__ = ()

    def at_score(self, scores: Array) -> Array:
        mean = self.parameters["mu"]
        if not (huge := mean >= _HUGE_COUNT).any():
            return super().at_score(scores)
        # Cornish and Fisher's expansion, whose next term is below 1e-4 of a count.
        sd = np.sqrt(np.maximum(mean, _HUGE_COUNT))
        counts = mean + sd * scores + (2 + scores**2) / 6 - scores * (2 + scores**2) / (72 * sd)
        small = super().at_score(np.where(huge, np.nan, scores))
        return np.where(huge, np.floor(counts) + self.parameters.get("loc", 0), small)


@attrs.frozen(eq=False)
class _RandomVariable(Distributions):
    """The kind of `scipy.stats.Normal` and `make_distribution`."""

    variable: Any

    @property
    def is_discrete(self) -> bool:
        return any(base.__name__ == "DiscreteDistribution" for base in type(self.variable).__mro__)

    def call(self, method: str, *arguments: PerRow) -> Array:
        renamed = {"ppf": "icdf", "isf": "iccdf", "sf": "ccdf"}
        function = getattr(self.variable, renamed.get(method, method))
        with np.errstate(all="ignore"):
            try:
                return np.asarray(function(*arguments), dtype=float)
            except TypeError:
                if method not in ("ppf", "isf"):
                    raise
                # The method that SciPy picks for a far tail without a formula is broken.
                return np.asarray(function(*arguments, method="complement"), dtype=float)

    def take(self, rows: Indices | slice) -> "_RandomVariable":
        parameters = parameters_of(self.variable)
        if not any(map(np.ndim, parameters.values())):
            return self
        # SciPy has no public way to index these, and `copy` turns a Normal into a StandardNormal.
        part = object.__new__(type(self.variable))
        vars(part).update(vars(self.variable))
        part._update_parameters(**{k: _of_rows(_column(v), rows) for k, v in parameters.items()})
        return _RandomVariable(part)


def is_scipy(forecast: object) -> bool:
    return hasattr(forecast, "cdf") and (hasattr(forecast, "ppf") or hasattr(forecast, "icdf"))


def from_scipy(forecast: Any) -> tuple[Distributions, int | None, dict[str, Any]]:
    """The checked distributions, their number (None if all rows share one) and raw parameters."""
    from scipy import stats

    family = getattr(forecast, "dist", forecast)
    raw = parameters_of(forecast)
    require_same_labels({f"distribution's parameter {name}": v for name, v in raw.items()})
    for name, values in raw.items():
        if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
            as_floats(f"distribution's parameter {name}", values)  # raises, and names the row
    checked: Distributions
    if isinstance(forecast, stats.Normal):
        checked = Normals(*(_column(v).astype(float) for v in (forecast.mu, forecast.sigma)))
    elif isinstance(family, type(stats.norm)):
        parts = {"mean": raw.get("loc", 0.0), "scale": raw.get("scale", 1.0)}
        checked = Normals(*(_column(as_floats(f"distribution's {k}", v)) for k, v in parts.items()))
    elif hasattr(forecast, "icdf"):
        checked = _RandomVariable(forecast).take(slice(None))
    elif family is forecast and getattr(family, "shapes", None):
        raise InputError(f"distribution is the family {family.name}. Call it with its parameters.")
    else:
        parameters = {name: _column(values) for name, values in raw.items()}
        if isinstance(family, type(stats.poisson_binom)):
            # Its parameter is a vector a row, with one chance a trial.
            parameters["p"] = np.atleast_2d(raw["p"])
        kind = _Poissons if isinstance(family, type(stats.poisson)) else _Frozen
        checked = kind(family, parameters)
    shape = _checked_shape(checked)
    if len(shape) > 1:
        raise InputError(
            f"distribution must have one set of parameters a row, but they have shape {shape}."
        )
    return checked, (shape[0] if shape and shape != (1,) else None), raw


def on_cells(forecast: Any, y: Any) -> Any:
    """The distribution with one set of parameters for each cell of a field, in its order."""
    from scipy import stats

    if hasattr(forecast, "kwds"):
        family = forecast.dist
    elif isinstance(forecast, stats.Normal):
        family = stats.Normal
    else:
        return forecast
    raw = parameters_of(forecast)
    titled = {f"distribution's parameter {name}": values for name, values in raw.items()}
    _, *arranged = paired({"y": y, **titled}).values()
    return family(**dict(zip(raw, arranged, strict=True)))


def _checked_shape(distributions: Distributions) -> tuple[int, ...]:
    try:
        if isinstance(distributions, Normals):
            invalid = np.broadcast_arrays(~(distributions.sd > 0), distributions.mean)[0]
        else:
            invalid = np.asarray(np.isnan(distributions.call("support")).any(axis=0))
    except (ValueError, TypeError) as error:
        raise InputError(f"distribution has unusable parameters: {error}") from None
    if invalid.any():
        raise InputError(
            f"distribution has a missing or invalid parameter in row {np.argmax(invalid)}, such "
            "as a scale that is not positive. Correct it, or drop such rows first."
        )
    return tuple(invalid.shape)


def parameters_of(forecast: Any) -> dict[str, Any]:
    if hasattr(forecast, "kwds"):
        names = [*(forecast.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        return dict(zip(names, forecast.args, strict=False)) | {**forecast.kwds}
    return dict(getattr(forecast, "_original_parameters", {}))


def _column(parameter: Any) -> Array:
    values = np.asarray(parameter)
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def _of_rows(values: Array, rows: Indices | slice) -> Array:
    return values[rows] if values.ndim and len(values) > 1 else values
