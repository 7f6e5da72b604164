"""The envelope of every stored file: its format, version, kind and checksum."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self, TypeAlias

from tcal._engine import LossLike
from tcal._results import printable, write_text
from tcal._storage._record import Record, plain
from tcal.core import InputError

FilePath: TypeAlias = str | os.PathLike[str]
VERSION = 1
"""Raise it whenever an older release would misread a new file, and keep reading the old ones."""


class Storable(Protocol):
    """What `save` and `load` ask of a kind. Its fields are the format, not its private layout."""

    _kind: ClassVar[str]

    def _content(self) -> Mapping[str, object]:
        """Numbers, text, arrays, lists and mappings with text as keys. No rows and no code."""

    @classmethod
    def _restored(cls, content: Record, functional: LossLike | None) -> Self:
        """The inverse of `_content`. `functional` is what the user passed to `load`."""


def write_document(path: FilePath, kind: str, content: Mapping[str, object]) -> None:
    body = {"format": "tcal", "version": VERSION, "kind": kind, "content": plain(content)}
    write_text(_checked(path), _laid_out(body | {"sha256": _checksum(body)}) + "\n")


def read_document(path: FilePath) -> tuple[str, Record]:
    """The kind and the content of a file that is whole, and not from a newer release."""
    source = printable(os.fsdecode(_checked(path)))
    with open(path, "rb") as file:
        stored = file.read()
    try:
        body = json.loads(stored)
        ours = isinstance(body, dict) and body.get("format") == "tcal"
        intact = ours and body.pop("sha256", None) == _checksum(body)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{source} is damaged, cut short or not from tcal.save: it is not JSON ({error})."
        ) from None
    if not ours:
        raise InputError(f'{source} is damaged or not from tcal.save: it lacks "format": "tcal".')
    envelope = Record(body, source)
    if (version := envelope.integer("version", 1)) > VERSION:
        raise InputError(
            f"{source} is from a newer tcal: its format has version {version}, and this release "
            f"reads up to version {VERSION}. Upgrade tcal."
        )
    if not intact:
        raise InputError(
            f"{source} is damaged or was edited: it does not match its checksum. Restore a copy."
        )
    return envelope.text("kind"), envelope.record("content")


def _checked(path: FilePath) -> FilePath:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, but is a {type(path).__name__}.")
    return path


def _checksum(body: Mapping[str, Any]) -> str:
    """Of the values alone, so that other line ends, indents or 1 for 1.0 do no harm."""
    values = json.loads(json.dumps(body), parse_float=_whole_as_integer)
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _whole_as_integer(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def _laid_out(value: Any, indent: str = "") -> str:
    """One field a line, with each array on the line of its name."""
    deeper = indent + " "
    if isinstance(value, dict) and value:
        lines = (f"{deeper}{json.dumps(key)}: {_laid_out(value[key], deeper)}" for key in value)
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(deeper + json.dumps(each) for each in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)
