"""The links that have names."""

import attrs
import numpy as np

from tcal.core._types import Array, InputError, Interval

_TINY = 1e-300


@attrs.frozen
class _Exponential:
    name = "log"
    range = Interval(0, np.inf)

    def __call__(self, predictor: Array, /) -> Array:
        predicted: Array = np.exp(predictor)
        return predicted if predicted.min(initial=1) >= _TINY else np.maximum(predicted, _TINY)

    def slope(self, prediction: Array, /) -> Array:
        return prediction

    def predictor(self, prediction: Array, /) -> Array:
        return np.log(prediction)


@attrs.frozen
class _Logistic:
    name = "logit"
    range = Interval(0, 1)

    def __call__(self, predictor: Array, /) -> Array:
        # Rounding must not turn a probability into a certainty, whose loss may be infinite.
        odds_against: Array = np.exp(np.minimum(-predictor, 690))
        return np.minimum(1 / (1 + odds_against), 1 - 2.0**-53)

    def slope(self, prediction: Array, /) -> Array:
        return prediction * (1 - prediction)

    def predictor(self, prediction: Array, /) -> Array:
        return np.log(prediction / (1 - prediction))


NamedLink = _Exponential | _Logistic
_LINKS: dict[str, NamedLink | None] = {
    "identity": None,
    "log": _Exponential(),
    "logit": _Logistic(),
}


def inverse_link(name: str) -> NamedLink | None:
    """The `InverseLink` of "log" or "logit", which has `predictor` too, or None for "identity".

    Args:
        name: "identity", "log" or "logit".

    Returns:
        The map from the linear predictor to the prediction, or None.

    >>> inverse_link("logit")(np.zeros(1))
    array([0.5])
    """
    if not isinstance(name, str) or name not in _LINKS:
        raise InputError(f"link must be one of {', '.join(_LINKS)}, but is {name!r}.")
    return _LINKS[name]
