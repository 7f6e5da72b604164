"""A functional that may be given as a spec or as an object."""

from tcal.core._capability import has
from tcal.core._catalogue import default_catalogue
from tcal.core._functional import FunctionalLike, IdentificationFunction
from tcal.core._loss import LossParts
from tcal.core._types import InputError


def as_functional(functional: FunctionalLike) -> IdentificationFunction:
    if isinstance(functional, str):
        return default_catalogue().functional(functional)
    if has(functional, LossParts):
        raise InputError(
            "A functional is needed, but this is a Loss, whose measure would be ignored. "
            "Pass its .functional."
        )
    require_kind(
        functional, callable(functional), "functional", "'quantile:0.9' or a function V(z, y)"
    )
    return functional


def require_kind(value: object, fits: bool, name: str, example: str) -> None:
    if isinstance(value, type):
        raise InputError(f"{name} is the class {value.__name__}. Call it: {value.__name__}(...).")
    if not fits:
        raise InputError(f"A {name} is a spec such as {example}, but this is {value!r:.80}.")
