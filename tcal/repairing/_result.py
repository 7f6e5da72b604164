"""The repair: applying it, telling what it does, and storing it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from tcal._data import as_floats, as_vector, is_partitioned, paired
from tcal._engine import Loss, LossLike, as_loss
from tcal._maps import Link, SmoothMap
from tcal._results import Estimate, counted, percent, printable, rounded
from tcal._storage import Record, describe_target, restore_target
from tcal.core import Array, InputError, name_of
from tcal.plotting import draw_map
from tcal.repairing._changes import Changes
from tcal.repairing._features import Feature, pick_features, typed
from tcal.repairing._partitioned import by_partition
from tcal.repairing._trees import Tree, sum_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False)
class Repair:
    """What `tcal.repair` learnt. Call it on new predictions. It holds no training rows."""

    _kind: ClassVar[str] = "repair"

    gain: Estimate
    """The fall of the mean loss on held-out rows, with its interval."""
    _loss: LossLike
    _outcome_columns: int
    _map: SmoothMap
    _features: Sequence[Feature]
    _named: bool
    _trees: Sequence[Tree]
    _changes: Changes

    @property
    def loss(self) -> Loss:
        return as_loss(self._loss)

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that X must have. Without names of their own, they are x0, x1, …"""
        return tuple(feature.name for feature in self._features)

    def __call__(self, z: Any, X: Any = None) -> Any:
        """The mended predictions: an array, a number for a number, and lazy for Dask collections.

        X is needed exactly if the repair was learnt with it. Its columns are picked by name.
        """
        if (X is None) == bool(self._features):
            raise InputError(
                "This repair was learnt with features. Call it as mended(z, X)."
                if X is None
                else "This repair was learnt without features. Call it as mended(z)."
            )
        if is_partitioned(z, X):
            return by_partition(self, z, X)
        return self._map.applied(z) if X is None else self._with_features(z, X)

    def _with_features(self, z: Any, X: Any) -> Array:
        picked = pick_features(self._features, self._named, X, z)
        z, *given = paired({"z": z, **{f"X[{name!r}]": picked[name] for name in picked}}).values()
        points = as_floats("z", z)
        points = points.reshape(1) if not points.ndim else as_vector("z", points)
        columns = []
        for feature, values in zip(self._features, given, strict=True):
            if len(column := typed(feature.name, values)) != len(points):
                raise InputError(
                    f"z has {len(points)} rows but X has {len(column)}. They must match."
                )
            columns.append(feature.values(column))
        added = sum_of(self._trees, [*columns, points])
        return self._map.unless_moved(points, self._map.predictor(points) + added)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the map over the bulk of the predictions, and how far the features move it."""
        z = np.linspace(self._changes.landmarks[0], self._changes.landmarks[-1], 200)
        low, high = (
            self._map.unless_moved(z, self._map.predictor(z) + each) for each in self._changes.moves
        )
        return draw_map(ax, z, self._map(z), (low, high) if self._trees else None)

    def __repr__(self) -> str:
        changes, gain, link = self._changes, self.gain, Link(self._map.link.limits)
        name = self._loss if isinstance(self._loss, str) else name_of(self.loss.functional)
        lines = [
            f"Repair for {name}, from {counted(changes.rows, 'row')}",
            changes.of_map(self._map),
        ]
        if self._features:
            lines.append(changes.of_trees(self._map, self.features))
        if link.edges:
            sides = (f"{'above' if way > 0 else 'below'} {edge:g}" for edge, way in link.edges)
            lines.append(f"Mended predictions are {' and '.join(sides)}.")
        told = f"Gain on held-out rows: {rounded(gain.value)}"
        if gain.why_no_errors:
            lines.append(f"{told}, without limits: {gain.why_no_errors}.")
        else:
            limits = " to ".join(map(rounded, gain.interval))
            lines.append(
                f"{told} ({percent(gain.confidence)} limits {limits}) of a mean loss of "
                f"{rounded(changes.loss)}, assuming that {gain.assumptions}."
            )
        return "\n".join(map(printable, lines))

    def _content(self) -> Mapping[str, object]:
        gain = self.gain
        return {
            "loss": describe_target(self._loss, measure=True, columns=self._outcome_columns),
            "map": self._map.content(),
            "features": [feature.content() for feature in self._features],
            "named": self._named,
            "trees": [tree.content() for tree in self._trees],
            "gain": {
                "value": gain.value,
                "interval": gain.interval,
                "confidence": gain.confidence,
                "assumptions": gain.assumptions,
                "why_no_errors": gain.why_no_errors,
            },
            "changes": self._changes.content(),
        }

    @classmethod
    def _restored(cls, content: Record, functional: LossLike | None) -> Self:
        features = [Feature.restored(each) for each in content.records("features")]
        stored, loss = content.record("gain"), content.record("loss")
        lower, upper = stored.numbers("interval", (2,)).tolist()
        gain = Estimate(
            "gain",
            stored.number("value"),
            (lower, upper),
            stored.number("confidence"),
            stored.text("assumptions"),
            stored.text("why_no_errors") if stored.has("why_no_errors") else None,
        )
        return cls(
            gain,
            restore_target(loss, functional),
            loss.integer("columns"),
            SmoothMap.restored(content.record("map")),
            features,
            content.flag("named"),
            [Tree.restored(each, features) for each in content.records("trees")],
            Changes.restored(content.record("changes"), len(features)),
        )
