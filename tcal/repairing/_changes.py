"""What a repair changed on the rows that it learnt from, in a few numbers and in words."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import BoundLoss
from tcal._maps import SmoothMap
from tcal._results import listed, rounded
from tcal._storage import Record
from tcal.core import Array
from tcal.repairing._trees import Columns, Tree, sum_of

_SAMPLE = 1 << 13
_SHARES = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
_NEGLIGIBLE = 0.005
_MINOR = 0.05


@attrs.frozen(eq=False)
class Changes:
    rows: int
    loss: float
    """The mean loss before the repair."""
    landmarks: Array
    """Round predictions near the `_SHARES` of all."""
    moves: Array
    """The 1st and 99th percentile of what the trees add to the predictor."""
    shares: Array
    """Each feature's part in that, and last the prediction's."""

    @classmethod
    def of(cls, rows: Rows, loss: BoundLoss, trees: Sequence[Tree], columns: Columns) -> "Changes":
        exact = np.quantile(rows["z"], _SHARES)
        spread = float(exact[-2] - exact[1])
        landmarks = np.array([float(rounded(each, spread).replace(",", "")) for each in exact])
        sample = [each[:: len(rows) // _SAMPLE + 1].copy() for each in columns]
        added = sum_of(trees, sample)
        # What changes when one feature is taken from another row.
        parts, other = np.zeros(len(columns)), np.random.default_rng(0).permutation(len(added))
        for place in range(len(columns)):
            using = [tree for tree in trees if any(s.feature == place for s in tree.splits)]
            mixed = [each[other] if k == place else each for k, each in enumerate(sample)]
            parts[place] = np.mean((sum_of(using, mixed) - sum_of(using, sample)) ** 2)
        before = loss.mean(rows["z"], rows.weights)
        moves = np.quantile(added, [0.01, 0.99])
        return cls(len(rows), before, landmarks, moves, parts / (parts.sum() or 1))

    def of_map(self, smooth: SmoothMap) -> str:
        old = self.landmarks[1:-1]
        new, spread = smooth(old), float(np.ptp(old)) or abs(float(old[0]))
        if np.abs(new - old).max() <= _NEGLIGIBLE * spread:
            return "Typical predictions stay nearly as they are."
        pairs = dict.fromkeys(
            f"{rounded(before, spread)} becomes {rounded(after, spread)}"
            for before, after in zip(old, new, strict=True)
        )
        return f"Among low, middle and high predictions, {listed(pairs)}."

    def of_trees(self, smooth: SmoothMap, names: Sequence[str]) -> str:
        if not self.shares.any():
            return "The features showed nothing more to mend."
        order = np.argsort(-self.shares, kind="stable")
        major = order[: max(np.count_nonzero(self.shares >= _MINOR), 1)]
        labels = [*names, "the prediction"]
        causes = listed(f"{labels[place]} ({self.shares[place]:.0%})" for place in major)
        middle = smooth.predictor(self.landmarks[2:3])
        moved = smooth.link.kept(smooth.link(middle + np.insert(self.moves, 1, 0)))
        low, centre, high = (rounded(each, moved[2] - moved[0]) for each in moved)
        return (
            f"For 98% of the rows, the features then move {centre} to between {low} and {high}. "
            f"That is mostly by {causes}."
        )

    def content(self) -> Mapping[str, object]:
        return {
            "rows": self.rows,
            "loss": self.loss,
            "landmarks": self.landmarks,
            "moves": self.moves,
            "shares": self.shares,
        }

    @classmethod
    def restored(cls, stored: Record, features: int) -> "Changes":
        return cls(
            stored.integer("rows"),
            stored.number("loss"),
            stored.numbers("landmarks", (5,), finite=True),
            stored.numbers("moves", (2,), finite=True),
            stored.numbers("shares", (features + 1,), finite=True),
        )
