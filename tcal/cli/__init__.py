"""The command line, and the files that it reads."""

from tcal.cli._commands import run

__all__ = ["run"]
