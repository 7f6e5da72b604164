"""Judge and fit models of any identifiable functional.

Each subpackage lists its share of the public names. They load on first use, which keeps
`import tcal` and the command line quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tcal import distributional as distributional
    from tcal import semiparametric as semiparametric
    from tcal import testing as testing
    from tcal.calibration import *  # noqa: F403
    from tcal.core import *  # noqa: F403
    from tcal.fitting import *  # noqa: F403
    from tcal.losses import *  # noqa: F403
    from tcal.pareto import *  # noqa: F403
    from tcal.reporting import *  # noqa: F403
else:
    _FLATTENED = ("core", "losses", "calibration", "fitting", "pareto", "reporting")
    _NAMESPACES = ("builtin", "distributional", "semiparametric", "testing")

    def __getattr__(name):
        if name == "__all__":
            return __dir__()
        if name in _NAMESPACES + _FLATTENED:
            return import_module(f"tcal.{name}")
        for package in () if name.startswith("_") else _FLATTENED:
            module = import_module(f"tcal.{package}")
            if name in module.__all__:
                globals()[name] = getattr(module, name)
                return globals()[name]
        raise AttributeError(f"module 'tcal' has no attribute {name!r}")

    def __dir__():
        packages = (import_module(f"tcal.{package}") for package in _FLATTENED)
        return [*(name for package in packages for name in package.__all__), *_NAMESPACES]
