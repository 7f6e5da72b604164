"""Writing a file so that it holds either all of the old content or all of the new."""

import errno
import os
import stat
from contextlib import suppress


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file at `path` by `text` in UTF-8, or raise `OSError` and leave it as it was.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    content = text.encode()
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    try:
        if old is None or stat.S_ISREG(old.st_mode):
            _replace(os.path.realpath(path), content, old)
        else:
            with open(path, "wb") as stream:  # a pipe or a device must stay one
                stream.write(content)
    except OSError as error:
        # The user knows nothing of the temporary file.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _replace(target: str, content: bytes, old: os.stat_result | None) -> None:
    if old is not None and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    folder = os.path.dirname(target)
    draft = os.path.join(folder, f".tcal-{os.urandom(8).hex()}.tmp")
    # The umask decides for a new file. The draft of an old one is private until it has its rights.
    mode = 0o666 if old is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                _copy_rights(old, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    with suppress(OSError):  # not every system can sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_rights(old: os.stat_result, draft: str) -> None:
    if hasattr(os, "chown"):
        # Apart, since a member may pass a file to the group, but only root to another owner.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(OSError):  # some shared drives have no permissions
        os.chmod(draft, stat.S_IMODE(old.st_mode))
