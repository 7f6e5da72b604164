"""`save` and `load`, and the kinds that they know."""

from typing import Any

from tcal._engine import LossLike
from tcal._results import printable
from tcal._storage import FilePath, Storable, read_document, write_document
from tcal.core import InputError
from tcal.monitoring import Monitor, Watchlist
from tcal.repairing import Repair

KINDS: list[type[Storable]] = [Repair, Monitor, Watchlist]


def save(thing: Storable, path: FilePath) -> None:
    """Write a `Repair` or a `Monitor` to `path` as JSON, which every later release can `load`.

    The file holds no training rows and no code. It is replaced whole or, on an `OSError`, left
    as it was.

    Args:
        thing: The repair or the monitor.
        path: The file to write.

    Returns:
        Nothing.

    >>> import pathlib, tempfile, tcal
    >>> mended = tcal.repair([1, 0, 2, 5], [1, 1, 2, 3], "poisson")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(mended, path := pathlib.Path(folder, "repair.json"))
    ...     load(path)(2.5) == mended(2.5)
    True
    """
    if not isinstance(thing, tuple(KINDS)):
        raise InputError(
            f"save(thing, path) takes a Repair or a Monitor, but this is a {type(thing).__name__}."
        )
    write_document(path, thing._kind, thing._content())


def load(path: FilePath, functional: LossLike | None = None) -> Any:
    """The `Repair` or `Monitor` that `save` wrote to `path`. No code from the file is run.

    Another functional, a damaged file or a file from a newer release raises `InputError`.

    Args:
        path: The file to read.
        functional: The V or the loss that it was made with. It is needed only if that has no spec.

    Returns:
        The repair or the monitor, as it was saved.

    >>> import pathlib, tempfile, tcal
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(tcal.Monitor("median").update(1, 2), path := pathlib.Path(folder, "monitor.json"))
    ...     load(path).rows
    1
    """
    kind, content = read_document(path)
    for known in KINDS:
        if known._kind == kind:
            return known._restored(content, functional)
    raise InputError(
        f"{content.source} holds a '{printable(kind)}', which load does not read. It may be "
        "from a newer tcal."
    )
