"""Which units the models of a group share, and the count of all that is left out.

A unit is a target at one level. A model that predicts nothing in a group takes no part in it.
"""

from collections.abc import Mapping, Sequence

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


def shared_units(
    names: Sequence[str], has: Mask, unobserved: Mask, labelled: Mask, groups: Indices
) -> tuple[Mask, Omissions]:
    """The units to compare on. `has` says which model, one a row, predicts which unit."""
    if has.all() and not unobserved.any():
        none = dict.fromkeys(names, 0)
        return labelled, Omissions(0, none, none, 0, 0)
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
            f"{', '.join(who)}. Compare fewer models, or check the target's columns."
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
