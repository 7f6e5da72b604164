"""The registry: what a spec stands for."""

from collections.abc import Sequence
from functools import cache

from tcal._engine._loss import Loss, default_loss
from tcal._results import Table
from tcal.core import (
    Catalogue,
    Entry,
    IdentificationFunction,
    Model,
    Optimizer,
    PluginFailure,
    default_catalogue,
)


class Registry:
    """Names and their providers. A new one holds every installed plugin, unless told not to."""

    def __init__(self, *, discover: bool = True) -> None:
        self._catalogue = Catalogue(discover=discover)
        self._latest: tuple[object, Loss] | None = None

    @property
    def entries(self) -> Sequence[Entry]:
        return self._catalogue.entries

    @property
    def failures(self) -> Sequence[PluginFailure]:
        """What failed to load or lost its name, and why."""
        return self._catalogue.failures

    def register(self, plugin: object, name: str | None = None) -> None:
        """Add a module or object with hooks. `name/…` then picks its entries in a spec."""
        self._catalogue.register(plugin, name)

    def functional(self, spec: str) -> IdentificationFunction:
        return self._catalogue.functional(spec)

    def loss(self, spec: str) -> Loss:
        kind, built = self._catalogue.shared(spec)
        if isinstance(built, Loss):
            return built
        if kind == "loss":
            return Loss(built.functional, built.measure)
        # Building a loss takes as long as scoring 10,000 rows, and loops ask for the same one.
        if (latest := self._latest) is None or latest[0] is not built:
            latest = self._latest = built, default_loss(built)
        return latest[1]

    def model(self, spec: str) -> Model:
        return self._catalogue.build(spec, ("model",))[1]  # type: ignore[no-any-return]

    def optimizer(self, spec: str) -> Optimizer:
        return self._catalogue.build(spec, ("optimizer",))[1]  # type: ignore[no-any-return]

    def automatic_optimizers(self) -> list[Optimizer]:
        """What `optimizer="auto"` tries, in order: tcal's own, so installs change no result."""
        return [entry.factory() for entry in self._catalogue.own("optimizer")]

    def __repr__(self) -> str:
        fields = ("kind", "name", "provider")
        table = Table({field: [getattr(e, field) for e in self.entries] for field in fields})
        return "\n".join([table.text(most_rows=None), *map(str, self.failures)])


@cache
def registry() -> Registry:
    """The default registry, loaded on first use.

    Returns:
        The built-in and installed functionals, losses, models and optimizers.

    >>> registry() is registry()
    True
    """
    default = Registry(discover=False)
    default._catalogue = default_catalogue()
    return default
