"""Keeping a repair or a monitor in a file."""

from tcal.saving._files import load, save

__all__ = ["load", "save"]
