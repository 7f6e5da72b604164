"""Maps that mend predictions on new data, with or without features."""

from tcal.repairing._repair import repair
from tcal.repairing._result import Repair

__all__ = ["Repair", "repair"]
