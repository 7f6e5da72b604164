"""From the options that commands share to the arguments of tcal's functions."""

from argparse import Namespace

from tcal._data import Clustered, Dependence, Outcomes, Serial, as_outcomes
from tcal.cli._reading import FileColumns
from tcal.core import InputError


def declared_dependence(options: Namespace, columns: FileColumns) -> Dependence | None:
    if len(options.cluster) > 2:
        raise InputError("--cluster can be given once or twice. Clusters go two ways at most.")
    if options.cluster:
        return Clustered(*(columns.labels[name] for name in options.cluster))
    if options.horizon is not None:
        return Serial(horizon=options.horizon)
    if options.serial is not None:
        return Serial(None if options.serial is True else options.serial)
    return None


def declared_outcomes(options: Namespace) -> Outcomes | None:
    if (text := options.outcomes) is None:
        return None
    try:
        if ":" in text:
            return as_outcomes([float(end) if end else None for end in text.split(":")])
        return as_outcomes(text)
    except ValueError:
        raise InputError(
            f"--outcomes must be binary, non-negative, real or LOW:HIGH, but is {text!r}."
        ) from None
