"""From the options that commands share to the arguments of tcal's functions."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import numpy as np

from tcal._data import Clustered, Dependence, Outcomes, Serial, as_outcomes
from tcal.cli._output import check_page
from tcal.cli._reading import FileColumns
from tcal.core import Array, InputError, as_number


def check_outputs(options: Namespace) -> None:
    """Find mistakes in --fail-below and --html before a long read."""
    if options.fail_below not in (None, 0, 1):
        as_number("--fail-below", options.fail_below, 0, 1)
    if options.html is not None:
        check_page(options.html)
        with suppress(FileNotFoundError):
            if Path(options.html).samefile(options.file):
                raise InputError("--html names the file that is being read. Choose another path.")


def observed_in(options: Namespace, columns: FileColumns) -> Array:
    """The outcomes, with their further columns if there are any."""
    own = [columns.numbers[name] for name in (options.observed, *options.further)]
    return np.column_stack(own) if options.further else own[0]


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
