"""How numbers and lists read in a sentence."""

from collections.abc import Iterable

import numpy as np

from tcal.core import proviso_of


def percent(share: float) -> str:
    return f"{100 * share:g}%"


NOTABLE = 0.05
_MOST_LISTED = 8


def listed(items: Iterable[str]) -> str:
    words = list(items)
    if len(words) > _MOST_LISTED:
        words[_MOST_LISTED - 1 :] = [f"{len(words) - _MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def about_the_proviso(functional: object) -> list[str]:
    """The note, if any, for a result that states no other assumptions."""
    return [f"Assumes that {proviso}."] if (proviso := proviso_of(functional)) else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def p_text(pvalue: float) -> str:
    """Two digits. Far out, the approximations behind a p-value do not support any."""
    return "< 0.0001" if pvalue < 1e-4 else f"{pvalue:.2g}"


def p_is(pvalue: float) -> str:
    return f"p {'' if pvalue < 1e-4 else '= '}{p_text(pvalue)}"


def rounded(value: float, resolution: float = 0.0) -> str:
    """Three digits, or as many more as show a change of `resolution`."""
    digits = 3
    if 0 < resolution < abs(value) < np.inf:
        digits = int(np.clip(2 + np.log10(abs(value) / resolution), 3, 15))
    return f"{float(f'{value:.{digits}g}'):,.15g}"
