"""Which units the models of a group share, and the count of all that is left out.

A unit is a target at one level. A model that predicts nothing in a group takes no part in it.
"""

from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from tcal.core import Indices, InputError, Mask


@attrs.frozen
class Omissions:
    """The first five count units. One that is left out may have several reasons."""

    left_out: int
    lacking: Mapping[str, int]
    lacking_where_compared: Mapping[str, int]
    """Of `lacking`, those in the groups in which the model takes part."""
    without_outcome: int
    without_label: int
    lost_groups: int = 0
    """The groups in which no unit is shared."""
    unlabelled_rows: int = 0
    zero_weights: int = 0


@attrs.frozen(eq=False)
class Coverage:
    """`has` says which model, one a row, predicts which unit. The last two count rows."""

    has: Mask
    unobserved: Mask
    labelled: Mask
    unlabelled_rows: int
    zero_weights: int

    def offered(self) -> Mask:
        if not (units := np.asarray(self.has.any(axis=0) & ~self.unobserved)).any():
            raise InputError("No target has both an outcome and a prediction.")
        return units

    def shared(self, names: Sequence[str], groups: Callable[[], Indices]) -> tuple[Mask, Omissions]:
        """The units to compare on. `groups` gives each unit's."""
        none = dict.fromkeys(names, 0)
        units, omissions = self.labelled, Omissions(0, none, none, 0, 0)
        if not self.has.all() or self.unobserved.any():
            units, omissions = _shared(names, self.has, self.unobserved, self.labelled, groups())
        return units, attrs.evolve(
            omissions, unlabelled_rows=self.unlabelled_rows, zero_weights=self.zero_weights
        )


def _shared(
    names: Sequence[str], has: Mask, unobserved: Mask, labelled: Mask, groups: Indices
) -> tuple[Mask, Omissions]:
    usable, count = has & ~unobserved, int(groups.max()) + 1
    part = np.array([np.bincount(groups[own], minlength=count) > 0 for own in usable])
    missed = part[:, groups] & ~has & labelled
    shared = np.asarray(usable.any(axis=0) & ~missed.any(axis=0))
    lacking = dict(zip(names, (~has & labelled).sum(axis=1).tolist(), strict=True))
    if not (has & shared).any(axis=1).all():
        who = [f"{name!r} lacks {number}" for name, number in lacking.items()]
        who += [f"{unobserved.sum()} lack an outcome or a weight"] * bool(unobserved.any())
        raise InputError(
            f"No target has an outcome and a prediction from every model: of {len(shared)}, "
            f"{', '.join(who)}. Check the target's columns, compare fewer models, or rank them "
            "by tcal.relative_scores, which uses what each pair shares."
        )
    before, after = (np.count_nonzero(np.bincount(groups[own])) for own in (labelled, shared))
    # Where nobody takes part, every model's lack is a reason.
    missed |= (part.sum(axis=0) == 0)[groups] & ~has & labelled
    return shared, Omissions(
        int(np.count_nonzero(~shared)),
        lacking,
        dict(zip(names, missed.sum(axis=1).tolist(), strict=True)),
        int(np.count_nonzero(unobserved)),
        int(np.count_nonzero(~labelled)),
        int(before - after),
    )
